{{- if and (or (include "sluice.observes" .) (include "sluice.scope" .)) (not (.Values.admission).enabled) }}
{{- fail "admission.mode and admission.namespaces need admission.enabled=true" }}
{{- end }}
{{- if and (include "sluice.observes" .) .Values.nodeClaims }}
{{- fail "nodeClaims cannot be used with admission.mode=observe, which changes no Node" }}
{{- end }}
{{- $flags := dict "services" .Values.services "admin-listen" (print .Values.listenAddress ":9091") }}
{{- $_ := set $flags "planner" (print "pods://" .Release.Namespace "/app.kubernetes.io/name=sluice,app.kubernetes.io/component=planner") }}
{{- if eq .Values.services "all" }}
{{- $_ := set $flags "planner-fallback" true }}
{{- end }}
{{- if .Values.nodeClaims }}
{{- $_ := set $flags "node-claims" true }}
{{- end }}
{{- if .Values.certManager }}
{{- $_ := merge $flags (dict "planner-cert" "/tls/tls.crt" "planner-key" "/tls/tls.key" "planner-ca" "/tls/ca.crt") }}
{{- end }}
{{- if (.Values.gauge).enabled }}
{{- $_ := set $flags "gauge" (print "pods://" .Values.gauge.namespace "/app.kubernetes.io/name=sluice,app.kubernetes.io/component=gauge") }}
{{- $_ := set $flags "gauge-token-file" "/gauge/token" }}
{{- end }}
{{- $ports := list (dict "name" "admin" "containerPort" 9091) }}
{{- $workload := dict "root" . "name" "actuator" "flags" $flags "ports" $ports }}
{{- if eq .Values.services "all" }}
{{- $_ := set $workload "fewestReplicas" 2 }}
{{- end }}
{{- if (.Values.admission).enabled }}
{{- $port := int (.Values.admission.port | default 10250) }}
{{- if and .Values.actuator.hostNetwork (eq $port 10250) }}{{ $port = 10260 }}{{ end }}
{{- $_ := merge $flags (dict "webhook-listen" (print .Values.listenAddress ":" $port) "planner-fallback" true) }}
{{- if eq (toString .Values.admission.stopDelay) "labelled" }}
{{- $_ := set $flags "stop-delay" "labelled" }}
{{- end }}
{{- if eq (toString .Values.admission.mode) "observe" }}
{{- $_ := set $flags "admission-mode" "observe" }}
{{- end }}
{{- with .Values.admission.namespaces }}
{{- $_ := set $flags "admission-namespaces" . }}
{{- end }}
{{- if eq (toString .Values.admission.holdUnready) "false" }}
{{- $_ := set $flags "hold-unready" "false" }}
{{- end }}
{{- $_ := set $workload "ports" (prepend $ports (dict "name" "webhook" "containerPort" $port)) }}
{{- /* A review that reached a replica which has stopped would let its eviction through. */}}
{{- $_ := merge $workload (dict "fewestReplicas" 2 "stopDelay" 5) }}
{{- end }}
{{ include "sluice.workload" $workload }}

{{- if not (has .Values.services (list "annotated" "all" "shadow" "none")) }}
{{- fail (printf "services must be annotated, all, shadow or none, not %q" (toString .Values.services)) }}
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
{{- $ports := list (dict "name" "admin" "containerPort" 9091) }}
{{ include "sluice.workload" (dict "root" . "name" "actuator" "flags" $flags "ports" $ports) }}

{{- $flags := dict "listen" (print .Values.listenAddress ":50051") "admin-listen" (print .Values.listenAddress ":9090") }}
{{- if .Values.certManager }}
{{- $_ := merge $flags (dict "tls-cert" "/tls/tls.crt" "tls-key" "/tls/tls.key" "tls-client-ca" "/tls/ca.crt" "tls-allow-client" "sluice-actuator") }}
{{- end }}
{{- $ports := list (dict "name" "grpc" "containerPort" 50051) (dict "name" "admin" "containerPort" 9090) }}
{{ include "sluice.workload" (dict "root" . "name" "planner" "flags" $flags "ports" $ports "stopDelay" 5) }}
---
apiVersion: v1
kind: Service
metadata:
  name: sluice-planner
  {{- include "sluice.metadata" . | nindent 2 }}
spec:
  selector: {{- include "sluice.pods" "planner" | nindent 4 }}
  ports:
    - {name: grpc, port: 50051, targetPort: grpc, appProtocol: grpc}
{{- if .Values.planner.autoscaling.enabled }}
---
apiVersion: autoscaling/v2
kind: HorizontalPodAutoscaler
metadata:
  name: sluice-planner
  {{- include "sluice.metadata" . | nindent 2 }}
spec:
  scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: sluice-planner}
  minReplicas: {{ .Values.planner.autoscaling.minReplicas }}
  maxReplicas: {{ .Values.planner.autoscaling.maxReplicas }}
  metrics:
    - type: Resource
      resource:
        name: cpu
        target: {type: AverageValue, averageValue: {{ quote .Values.planner.autoscaling.cpuPerReplica }}}
{{- end }}

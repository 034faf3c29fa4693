{{- with .Values.monitoring }}
{{- $labels := merge (dict "app.kubernetes.io/name" "sluice") (.labels | default dict) }}
{{- if .podMonitor }}
---
apiVersion: monitoring.coreos.com/v1
kind: PodMonitor
metadata:
  name: sluice
  namespace: {{ $.Release.Namespace }}
  labels: {{ toJson $labels }}
spec:
  selector:
    matchLabels:
      app.kubernetes.io/name: sluice
  {{- if ($.Values.gauge).enabled }}
  namespaceSelector:
    matchNames: [{{ $.Release.Namespace }}, {{ $.Values.gauge.namespace }}]
  {{- end }}
  podMetricsEndpoints:
    - port: admin
{{- end }}
{{- if .prometheusRule }}
---
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  name: sluice
  namespace: {{ $.Release.Namespace }}
  labels: {{ toJson $labels }}
spec: {{- $.Files.Get "files/alerts.yaml" | nindent 2 }}
{{- end }}
{{- end }}

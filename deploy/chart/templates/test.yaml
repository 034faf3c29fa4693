{{- if (.Values.admission).enabled }}
# For `helm test`. The webhooks fail open, so nothing else says that the API server cannot reach them.
apiVersion: v1
kind: Pod
metadata:
  name: sluice-test
  {{- include "sluice.metadata" . | nindent 2 }}
  annotations:
    helm.sh/hook: test
spec:
  serviceAccountName: sluice-actuator
  restartPolicy: Never
  {{- include "sluice.podSpec" (list . "actuator") | nindent 2 }}
  tolerations: {{ toJson .Values.actuator.tolerations }}
  containers:
    - name: probe
      {{- include "sluice.container" (list . "actuator") | nindent 6 }}
      args: [--probe-webhooks]
      resources:
        requests: {cpu: 10m, memory: 32Mi}
        limits: {memory: 128Mi}
{{- end }}

{{- if (.Values.admission).enabled }}
apiVersion: v1
kind: Service
metadata:
  name: sluice-admission
  {{- include "sluice.metadata" . | nindent 2 }}
spec:
  selector:
    app.kubernetes.io/name: sluice
    app.kubernetes.io/component: actuator
  ports:
    - {name: https, port: 443, targetPort: webhook}
---
# The actuator fills in these three. They are made here so that it needs no right to create any.
apiVersion: v1
kind: Secret
metadata:
  name: sluice-admission
  {{- include "sluice.metadata" . | nindent 2 }}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingWebhookConfiguration
metadata:
  name: sluice-admission
  labels:
    app.kubernetes.io/name: sluice
---
apiVersion: admissionregistration.k8s.io/v1
kind: MutatingWebhookConfiguration
metadata:
  name: sluice-admission
  labels:
    app.kubernetes.io/name: sluice
{{- end }}

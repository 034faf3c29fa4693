{{- if (.Values.admission).enabled }}
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: sluice-admission
  labels:
    app.kubernetes.io/name: sluice
rules:
  - apiGroups: [admissionregistration.k8s.io]
    resources: [mutatingwebhookconfigurations, validatingwebhookconfigurations]
    resourceNames: [sluice-admission]
    verbs: [get, update]
  {{- if include "sluice.observes" . }}
  # The probe's dry run, on a pod that does not exist.
  - apiGroups: [""]
    resources: [pods/eviction]
    resourceNames: [sluice-admission-probe]
    verbs: [create]
  {{- else }}
  # Sluice takes over no eviction in which another webhook has a say.
  - apiGroups: [admissionregistration.k8s.io]
    resources: [validatingwebhookconfigurations]
    verbs: [list]
  # To make a pod unready, once its room in its budget is reserved.
  - apiGroups: [""]
    resources: [pods/status]
    verbs: [patch]
  - apiGroups: [policy]
    resources: [poddisruptionbudgets]
    verbs: [get]
  - apiGroups: [policy]
    resources: [poddisruptionbudgets/status]
    verbs: [patch]
  {{- end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: sluice-admission
  labels:
    app.kubernetes.io/name: sluice
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: sluice-admission
subjects:
  - kind: ServiceAccount
    name: sluice-actuator
    namespace: {{ .Release.Namespace }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: sluice-admission
  {{- include "sluice.metadata" . | nindent 2 }}
rules:
  - apiGroups: [""]
    resources: [secrets]
    resourceNames: [sluice-admission]
    verbs: [get, update]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: sluice-admission
  {{- include "sluice.metadata" . | nindent 2 }}
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: sluice-admission
subjects:
  - kind: ServiceAccount
    name: sluice-actuator
    namespace: {{ .Release.Namespace }}
{{- end }}

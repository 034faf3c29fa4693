apiVersion: v1
kind: ServiceAccount
metadata:
  name: sluice-actuator
  {{- include "sluice.metadata" . | nindent 2 }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: sluice-actuator
  labels:
    app.kubernetes.io/name: sluice
rules:
  {{- include "sluice.rules" . | nindent 2 }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: sluice-actuator
  labels:
    app.kubernetes.io/name: sluice
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: sluice-actuator
subjects:
  - kind: ServiceAccount
    name: sluice-actuator
    namespace: {{ .Release.Namespace }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: sluice-lease
  namespace: {{ include "sluice.leaseNamespace" . }}
  labels:
    app.kubernetes.io/name: sluice
rules:
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    verbs: [create]
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    resourceNames: [{{ include "sluice.lease" . | quote }}]
    verbs: [get, update, delete]
  # What kubectl sluice reads.
  - apiGroups: [""]
    resources: [configmaps]
    resourceNames: [sluice-status, sluice-history, sluice-delays]
    verbs: [get, create, patch, delete]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: sluice-lease
  namespace: {{ include "sluice.leaseNamespace" . }}
  labels:
    app.kubernetes.io/name: sluice
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: sluice-lease
subjects:
  - kind: ServiceAccount
    name: sluice-actuator
    namespace: {{ .Release.Namespace }}
{{- if not (include "sluice.observes" .) }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: sluice-drain-writer
  labels:
    app.kubernetes.io/name: sluice
rules:
  {{- include "sluice.writeRules" . | nindent 2 }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: sluice-drain-writer
  labels:
    app.kubernetes.io/name: sluice
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: sluice-drain-writer
subjects:
  - kind: ServiceAccount
    name: sluice-actuator
    namespace: {{ .Release.Namespace }}
{{- end }}
{{- if has .Values.services (list "annotated" "all") }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: sluice-slice-writer
  labels:
    app.kubernetes.io/name: sluice
rules:
  - apiGroups: [discovery.k8s.io]
    resources: [endpointslices]
    verbs: [create, update, delete]
  # OpenShift lets only those who have this right put an address of the pod network into a slice.
  - apiGroups: [discovery.k8s.io]
    resources: [endpointslices/restricted]
    verbs: [create]
  # Where owner references are policed, making a Service the owner of a slice needs this.
  - apiGroups: [""]
    resources: [services/finalizers]
    verbs: [update]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: sluice-slice-writer
  labels:
    app.kubernetes.io/name: sluice
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: sluice-slice-writer
subjects:
  - kind: ServiceAccount
    name: sluice-actuator
    namespace: {{ .Release.Namespace }}
{{- end }}
{{- if .Values.nodeClaims }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: sluice-node-claims
  labels:
    app.kubernetes.io/name: sluice
rules:
  - apiGroups: [karpenter.sh]
    resources: [nodeclaims]
    verbs: [get, list, watch, delete]
  - apiGroups: [karpenter.sh]
    resources: [nodeclaims/status]
    verbs: [patch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: sluice-node-claims
  labels:
    app.kubernetes.io/name: sluice
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: sluice-node-claims
subjects:
  - kind: ServiceAccount
    name: sluice-actuator
    namespace: {{ .Release.Namespace }}
{{- end }}

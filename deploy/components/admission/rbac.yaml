apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: sluice-admission
rules:
  - apiGroups: [admissionregistration.k8s.io]
    resources: [mutatingwebhookconfigurations, validatingwebhookconfigurations]
    resourceNames: [sluice-admission]
    verbs: [get, update]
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
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: sluice-admission
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: sluice-admission
subjects:
  - kind: ServiceAccount
    name: sluice-actuator
    namespace: sluice-system
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: sluice-admission
  namespace: sluice-system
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
  namespace: sluice-system
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: sluice-admission
subjects:
  - kind: ServiceAccount
    name: sluice-actuator
    namespace: sluice-system

apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: sluice-node-claims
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
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: sluice-node-claims
subjects:
  - kind: ServiceAccount
    name: sluice-actuator
    namespace: sluice-system

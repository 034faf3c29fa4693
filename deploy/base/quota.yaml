# Some clusters admit critical pods outside kube-system only under a quota that names their class.
apiVersion: v1
kind: ResourceQuota
metadata:
  name: sluice-critical-pods
spec:
  hard:
    pods: "100"
  scopeSelector:
    matchExpressions:
      - scopeName: PriorityClass
        operator: In
        values: [system-cluster-critical]

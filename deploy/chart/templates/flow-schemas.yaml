# Without these, the actuator queues behind every other service account when the API server is busy.
apiVersion: flowcontrol.apiserver.k8s.io/v1
kind: FlowSchema
metadata:
  name: sluice-lease
  labels:
    app.kubernetes.io/name: sluice
spec:
  matchingPrecedence: 250
  priorityLevelConfiguration: {name: leader-election}
  distinguisherMethod: {type: ByUser}
  rules:
    - subjects:
        - kind: ServiceAccount
          serviceAccount: {name: sluice-actuator, namespace: "{{ .Release.Namespace }}"}
      resourceRules:
        - apiGroups: [coordination.k8s.io]
          resources: [leases]
          namespaces: ["{{ .Release.Namespace }}"]
          verbs: [get, create, update]
---
# The level at which kube-controller-manager writes slices.
apiVersion: flowcontrol.apiserver.k8s.io/v1
kind: FlowSchema
metadata:
  name: sluice-actuator
  labels:
    app.kubernetes.io/name: sluice
spec:
  matchingPrecedence: 950
  priorityLevelConfiguration: {name: workload-high}
  distinguisherMethod: {type: ByNamespace}
  rules:
    - subjects:
        - kind: ServiceAccount
          serviceAccount: {name: sluice-actuator, namespace: "{{ .Release.Namespace }}"}
      resourceRules:
        - apiGroups: ["*"]
          resources: ["*"]
          namespaces: ["*"]
          clusterScope: true
          verbs: ["*"]

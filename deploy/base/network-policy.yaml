apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: sluice-planner
spec:
  podSelector:
    matchLabels:
      app.kubernetes.io/name: sluice
      app.kubernetes.io/component: planner
  policyTypes: [Ingress]
  ingress:
    - ports:
        - {port: grpc}
      from:
        - podSelector:
            matchLabels:
              app.kubernetes.io/name: sluice
              app.kubernetes.io/component: actuator
        - namespaceSelector:
            matchLabels:
              sluice.dev/planner-client: "true"
    # Health and metrics, which name no object.
    - ports:
        - {port: admin}

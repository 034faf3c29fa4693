# A standby actuator, and two or more planners.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
labels:
  - pairs:
      app.kubernetes.io/name: sluice
resources:
  - autoscaler.yaml
replicas:
  - {name: sluice-actuator, count: 2}
patches:
  # Otherwise every apply would undo the autoscaler's work.
  - target: {kind: Deployment, name: sluice-planner}
    patch: |
      - {op: remove, path: /spec/replicas}

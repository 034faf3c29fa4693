# Undoes drains and releases finalizers. Stop the actuator first: see docs/install.md.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: sluice-system
labels:
  - pairs:
      app.kubernetes.io/name: sluice
resources:
  - job.yaml

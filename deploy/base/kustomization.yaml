apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: sluice-system
labels:
  - pairs:
      app.kubernetes.io/name: sluice
resources:
  - namespace.yaml
  - quota.yaml
  - rbac.yaml
  - planner.yaml
  - actuator.yaml
  - network-policy.yaml
  - flow-schemas.yaml
  - marks-policy.yaml
  - images-policy.yaml
transformers:
  # kustomize does not know that these kinds have no namespace.
  - |
    apiVersion: builtin
    kind: PatchTransformer
    metadata: {name: cluster-scoped}
    target: {kind: FlowSchema|ValidatingAdmissionPolicy.*}
    patch: '[{"op": "remove", "path": "/metadata/namespace"}]'

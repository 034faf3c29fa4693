# Deletes a Node's Karpenter NodeClaim with it. The NodeClaim CRD must be installed.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
labels:
  - pairs:
      app.kubernetes.io/name: sluice
resources:
  - rbac.yaml
patches:
  - patch: |
      apiVersion: apps/v1
      kind: Deployment
      metadata:
        name: sluice-actuator
      spec:
        template:
          spec:
            containers:
              - name: actuator
                env:
                  - {name: SLUICE_NODE_CLAIMS, value: "true"}

# Limits admission to the namespaces labelled sluice.dev/admission=enabled. List it after admission.
# For another selector, copy this file and change both places.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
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
                  - {name: SLUICE_ADMISSION_NAMESPACES, value: sluice.dev/admission=enabled}
  - target: {kind: ValidatingAdmissionPolicy, name: sluice-admission}
    patch: |
      - {op: replace, path: /spec/variables/1/expression, value: "'sluice.dev/admission=enabled'"}

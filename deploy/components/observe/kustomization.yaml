# Only records outcomes, with no right to write a pod, a budget or a Node. List it after admission: see docs/pilot.md.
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
                  - {name: SLUICE_ADMISSION_MODE, value: observe}
  - target: {kind: ValidatingAdmissionPolicy, name: sluice-admission}
    patch: |
      - {op: replace, path: /spec/variables/0/expression, value: "'observe'"}
  - target: {kind: ClusterRole, name: sluice-admission}
    patch: |
      - op: replace
        path: /rules
        value:
          - apiGroups: [admissionregistration.k8s.io]
            resources: [mutatingwebhookconfigurations, validatingwebhookconfigurations]
            resourceNames: [sluice-admission]
            verbs: [get, update]
          # The probe's dry run, on a pod that does not exist.
          - apiGroups: [""]
            resources: [pods/eviction]
            resourceNames: [sluice-admission-probe]
            verbs: [create]
  - patch: |
      $patch: delete
      apiVersion: rbac.authorization.k8s.io/v1
      kind: ClusterRole
      metadata:
        name: sluice-drain-writer
  - patch: |
      $patch: delete
      apiVersion: rbac.authorization.k8s.io/v1
      kind: ClusterRoleBinding
      metadata:
        name: sluice-drain-writer

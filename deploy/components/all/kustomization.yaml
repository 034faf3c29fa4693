# Publishes every Service. kube-controller-manager must run with --controllers=*,-endpointslice-controller.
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
                  - {name: SLUICE_SERVICES, value: all}
                  - {name: SLUICE_PLANNER_FALLBACK, value: "true"}

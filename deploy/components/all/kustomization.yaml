# Publishes every Service. kube-controller-manager must run with --controllers=*,-endpointslice-controller.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
# Nothing else writes slices, so a standby must be ready.
replicas:
  - {name: sluice-actuator, count: 2}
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

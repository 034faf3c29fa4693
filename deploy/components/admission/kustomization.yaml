# Protects the pods that other software evicts or deletes: see docs/admission.md.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
labels:
  - pairs:
      app.kubernetes.io/name: sluice
resources:
  - webhooks.yaml
  - policy.yaml
  - rbac.yaml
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
                  # The kubelet's port, which the firewalls of managed clusters leave open to the control plane.
                  - {name: SLUICE_WEBHOOK_LISTEN, value: "0.0.0.0:10250"}
                  # Otherwise nothing would be protected while a drain moves the planner.
                  - {name: SLUICE_PLANNER_FALLBACK, value: "true"}
                ports:
                  - {name: webhook, containerPort: 10250}
                # A review that reached a replica which has stopped would let its eviction through.
                lifecycle:
                  preStop:
                    sleep: {seconds: 5}

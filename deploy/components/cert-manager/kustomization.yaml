# Mutual TLS between the actuator and the planner, from a private authority. cert-manager must be installed.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
labels:
  - pairs:
      app.kubernetes.io/name: sluice
resources:
  - certificates.yaml
patches:
  - patch: |
      apiVersion: apps/v1
      kind: Deployment
      metadata:
        name: sluice-planner
      spec:
        template:
          spec:
            containers:
              - name: planner
                env:
                  - {name: SLUICE_TLS_CERT, value: /tls/tls.crt}
                  - {name: SLUICE_TLS_KEY, value: /tls/tls.key}
                  - {name: SLUICE_TLS_CLIENT_CA, value: /tls/ca.crt}
                  - {name: SLUICE_TLS_ALLOW_CLIENT, value: sluice-actuator}
                volumeMounts:
                  - {name: tls, mountPath: /tls, readOnly: true}
            volumes:
              - name: tls
                secret: {secretName: sluice-planner-tls}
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
                  - {name: SLUICE_PLANNER_CERT, value: /tls/tls.crt}
                  - {name: SLUICE_PLANNER_KEY, value: /tls/tls.key}
                  - {name: SLUICE_PLANNER_CA, value: /tls/ca.crt}
                volumeMounts:
                  - {name: tls, mountPath: /tls, readOnly: true}
            volumes:
              - name: tls
                secret: {secretName: sluice-actuator-tls}

apiVersion: batch/v1
kind: Job
metadata:
  name: sluice-uninstall
spec:
  backoffLimit: 3
  template:
    metadata:
      labels:
        app.kubernetes.io/name: sluice
        app.kubernetes.io/component: uninstall
    spec:
      serviceAccountName: sluice-actuator
      restartPolicy: Never
      enableServiceLinks: false
      nodeSelector:
        kubernetes.io/os: linux
      # Every node may be draining.
      tolerations:
        - {key: sluice.dev/draining, operator: Exists}
        - {key: node.kubernetes.io/unschedulable, operator: Exists}
      securityContext:
        runAsNonRoot: true
        seccompProfile:
          type: RuntimeDefault
      containers:
        - name: uninstall
          image: localhost/sluice-actuator:0.2.0
          imagePullPolicy: IfNotPresent
          args: [--uninstall]
          resources:
            requests: {cpu: 100m, memory: 128Mi}
            limits: {memory: 1Gi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]

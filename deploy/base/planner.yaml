apiVersion: apps/v1
kind: Deployment
metadata:
  name: sluice-planner
spec:
  replicas: 1
  strategy:
    rollingUpdate:
      maxSurge: 1
      maxUnavailable: 0
  selector:
    matchLabels:
      app.kubernetes.io/name: sluice
      app.kubernetes.io/component: planner
  template:
    metadata:
      labels:
        app.kubernetes.io/name: sluice
        app.kubernetes.io/component: planner
    spec:
      automountServiceAccountToken: false
      priorityClassName: system-cluster-critical
      # Service links would add variables that start with SLUICE_, as settings do.
      enableServiceLinks: false
      nodeSelector:
        kubernetes.io/os: linux
      securityContext:
        runAsNonRoot: true
        seccompProfile:
          type: RuntimeDefault
      # Only preferred, so that a replacement can start on a small cluster.
      affinity:
        podAntiAffinity:
          preferredDuringSchedulingIgnoredDuringExecution:
            - weight: 100
              podAffinityTerm:
                topologyKey: kubernetes.io/hostname
                labelSelector:
                  matchLabels:
                    app.kubernetes.io/name: sluice
                    app.kubernetes.io/component: planner
      containers:
        - name: planner
          image: localhost/sluice-planner:0.2.0
          imagePullPolicy: IfNotPresent
          env:
            - {name: SLUICE_LISTEN, value: "0.0.0.0:50051"}
            - {name: SLUICE_ADMIN_LISTEN, value: "0.0.0.0:9090"}
            - {name: SLUICE_LOG_FORMAT, value: json}
          # Admission leaves Sluice's own namespace out, so this is the sleep that it would give.
          lifecycle:
            preStop:
              sleep: {seconds: 5}
          ports:
            - {name: grpc, containerPort: 50051}
            - {name: admin, containerPort: 9090}
          resources:
            requests: {cpu: 100m, memory: 64Mi}
            # A quarter above the default --memory-budget.
            limits: {memory: 1280Mi}
          readinessProbe:
            httpGet: {path: /readyz, port: admin}
            periodSeconds: 2
            timeoutSeconds: 2
          livenessProbe:
            httpGet: {path: /healthz, port: admin}
            timeoutSeconds: 5
            failureThreshold: 6
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: sluice-planner
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels:
      app.kubernetes.io/name: sluice
      app.kubernetes.io/component: planner
---
# For other callers. The actuator finds the pods itself, so that it never depends on a slice that it writes.
apiVersion: v1
kind: Service
metadata:
  name: sluice-planner
spec:
  selector:
    app.kubernetes.io/name: sluice
    app.kubernetes.io/component: planner
  ports:
    - {name: grpc, port: 50051, targetPort: grpc, appProtocol: grpc}

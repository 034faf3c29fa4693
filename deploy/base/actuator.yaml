apiVersion: apps/v1
kind: Deployment
metadata:
  name: sluice-actuator
spec:
  replicas: 1
  strategy:
    rollingUpdate:
      maxSurge: 1
      maxUnavailable: 0
  selector:
    matchLabels:
      app.kubernetes.io/name: sluice
      app.kubernetes.io/component: actuator
  template:
    metadata:
      labels:
        app.kubernetes.io/name: sluice
        app.kubernetes.io/component: actuator
    spec:
      serviceAccountName: sluice-actuator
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
                    app.kubernetes.io/component: actuator
      # Replicas go to different nodes wherever two are open.
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: DoNotSchedule
          nodeTaintsPolicy: Honor
          matchLabelKeys: [pod-template-hash]
          labelSelector:
            matchLabels:
              app.kubernetes.io/name: sluice
              app.kubernetes.io/component: actuator
      containers:
        - name: actuator
          image: localhost/sluice-actuator:0.2.0
          imagePullPolicy: IfNotPresent
          env:
            - name: SLUICE_PLANNER
              value: pods://sluice-system/app.kubernetes.io/name=sluice,app.kubernetes.io/component=planner
            - {name: SLUICE_ADMIN_LISTEN, value: "0.0.0.0:9091"}
            - {name: SLUICE_LOG_FORMAT, value: json}
            - {name: SLUICE_SERVICES, value: annotated}
          ports:
            - {name: admin, containerPort: 9091}
          resources:
            requests: {cpu: 100m, memory: 128Mi}
            limits: {memory: 1Gi}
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
  name: sluice-actuator
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels:
      app.kubernetes.io/name: sluice
      app.kubernetes.io/component: actuator

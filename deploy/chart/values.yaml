image:
  # Holds sluice-planner, sluice-actuator and sluice-gauge, from `make dist` or deploy/Dockerfile.
  registry: localhost
  # Empty means the chart's appVersion.
  tag: ""
  pullPolicy: IfNotPresent
  pullSecrets: []

# Protect the pods that other software evicts or deletes. It runs at least two actuators, with --planner-fallback.
admission:
  enabled: false
  # protect, or observe: only record outcomes, with no right to write a pod, a budget or a Node.
  mode: protect
  # A label selector, such as kubernetes.io/metadata.name=shop. Empty means all but kube-system and Sluice's own.
  namespaces: ""
  # The control plane must reach the actuator's pods on it. Managed clusters leave the kubelet's port open.
  # With actuator.hostNetwork the kubelet has that port, so 10250 then stands for 10260.
  port: 10250
  # Which new pods get a preStop sleep: all, or only those labelled sluice.dev/stop-delay=enabled (labelled).
  stopDelay: all
  # Withdraw a pod that has no such sleep by holding it unready. Turn it off if the data plane then cuts connections.
  holdUnready: true

# Which Services get slices: annotated, all, shadow or none. `all` runs at least two actuators, with
# --planner-fallback.
services: annotated
# Delete a Node's Karpenter NodeClaim with it.
nodeClaims: false
# Use "[::]" where pods have IPv6 addresses first.
listenAddress: 0.0.0.0
priorityClassName: system-cluster-critical
# Admit to the planner only the actuator, and namespaces labelled sluice.dev/planner-client=true.
networkPolicy: true
# Mutual TLS between the actuator and the planner, with certificates from cert-manager.
certManager: false
# Undo drains and release finalizers after `helm uninstall`.
uninstallHook: true

# Objects for the Prometheus Operator.
monitoring:
  podMonitor: false
  prometheusRule: false
  # What your Prometheus selects them by, such as `release: prometheus`.
  labels: {}

# A pod on each node that reads how much traffic leaving pods still get. It has CAP_SYS_ADMIN: see docs/gauge.md.
gauge:
  enabled: false
  # The chart makes this namespace, so that Sluice's own can stay restricted.
  namespace: sluice-gauge
  # What the actuator proves itself with. Empty makes one up; set it if your tool only renders the chart.
  token: ""
  flags: {}
  env: []
  resources:
    requests: {cpu: 10m, memory: 16Mi}
    limits: {memory: 256Mi}
  nodeSelector:
    kubernetes.io/os: linux
  tolerations:
    - operator: Exists

actuator:
  replicas: 1
  # For a control plane that cannot reach pod addresses, as on EKS with an overlay network. Pod Security must allow it.
  hostNetwork: false
  # The nodes' address ranges, from which the planner's NetworkPolicy then admits the actuator.
  nodeCIDRs: []
  # Any flag by its name, such as `max-draining-nodes: 2`.
  flags: {}
  # More environment variables, such as OTEL_EXPORTER_OTLP_ENDPOINT, as in a container's `env`.
  env: []
  resources:
    requests: {cpu: 100m, memory: 128Mi}
    limits: {memory: 1Gi}
  nodeSelector:
    kubernetes.io/os: linux
  tolerations: []
  # Either one replaces the chart's own, which puts replicas on different nodes.
  affinity: {}
  topologySpreadConstraints: []
  podAnnotations: {}

planner:
  # Ignored while autoscaling is enabled.
  replicas: 1
  autoscaling:
    enabled: false
    minReplicas: 2
    maxReplicas: 6
    cpuPerReplica: 500m
  flags: {}
  env: []
  resources:
    requests: {cpu: 100m, memory: 64Mi}
    # Keep it a quarter above --memory-budget.
    limits: {memory: 1280Mi}
  nodeSelector:
    kubernetes.io/os: linux
  tolerations: []
  # Either one replaces the chart's own, which puts replicas on different nodes.
  affinity: {}
  topologySpreadConstraints: []
  podAnnotations: {}

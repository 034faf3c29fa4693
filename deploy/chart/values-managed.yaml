# For a managed cluster, whose provider runs the slice controller and whose nodes other software drains.
admission:
  enabled: true
# Sluice gets no right to write slices.
services: none
# Karpenter or the cloud ends the machines, so Sluice leaves NodeClaims alone and puts no finalizer on Nodes.
nodeClaims: false
actuator:
  replicas: 2
planner:
  replicas: 2

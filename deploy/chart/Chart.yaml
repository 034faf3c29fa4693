apiVersion: v2
name: sluice
description: Takes pods out of service before they stop, drains nodes, and publishes EndpointSlices
version: 0.2.0
appVersion: 0.2.0
kubeVersion: ">=1.33.0-0"

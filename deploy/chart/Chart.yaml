apiVersion: v2
name: sluice
description: Publishes EndpointSlices, and drains nodes without losing requests
version: 0.1.0
appVersion: 0.1.0
kubeVersion: ">=1.33.0-0"

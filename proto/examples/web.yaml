# A Service whose slice is out of date: web-2 is no longer ready, and web-3 is new.
apiVersion: v1
kind: Service
metadata: {name: web, namespace: shop, uid: 5b0f6c1e-0000-4000-8000-000000000001}
spec:
  selector: {app: web}
  clusterIP: 10.96.0.10
  ports:
    - {name: http, port: 80, targetPort: 8080}
---
apiVersion: v1
kind: Node
metadata:
  name: node-a
  labels: {topology.kubernetes.io/zone: west}
---
apiVersion: v1
kind: PodList
items:
  - metadata: {name: web-1, namespace: shop, uid: 5b0f6c1e-0000-4000-8000-000000000011, labels: {app: web}}
    spec: {nodeName: node-a}
    status: {phase: Running, podIP: 10.1.0.1, conditions: [{type: Ready, status: "True"}]}
  - metadata: {name: web-2, namespace: shop, uid: 5b0f6c1e-0000-4000-8000-000000000012, labels: {app: web}}
    spec: {nodeName: node-a}
    status: {phase: Running, podIP: 10.1.0.2, conditions: [{type: Ready, status: "False"}]}
  - metadata: {name: web-3, namespace: shop, uid: 5b0f6c1e-0000-4000-8000-000000000013, labels: {app: web}}
    spec: {nodeName: node-a}
    status: {phase: Running, podIP: 10.1.0.3, conditions: [{type: Ready, status: "True"}]}
---
apiVersion: discovery.k8s.io/v1
kind: EndpointSlice
metadata:
  name: web-x7k2p
  namespace: shop
  uid: 5b0f6c1e-0000-4000-8000-000000000021
  resourceVersion: "812"
  labels: {kubernetes.io/service-name: web, endpointslice.kubernetes.io/managed-by: sluice.dev}
  ownerReferences:
    - apiVersion: v1
      kind: Service
      name: web
      uid: 5b0f6c1e-0000-4000-8000-000000000001
      controller: true
      blockOwnerDeletion: true
addressType: IPv4
ports:
  - {name: http, port: 8080, protocol: TCP}
endpoints:
  - addresses: [10.1.0.1]
    conditions: {ready: true, serving: true, terminating: false}
    nodeName: node-a
    zone: west
    targetRef: {kind: Pod, namespace: shop, name: web-1, uid: 5b0f6c1e-0000-4000-8000-000000000011}
  - addresses: [10.1.0.2]
    conditions: {ready: true, serving: true, terminating: false}
    nodeName: node-a
    zone: west
    targetRef: {kind: Pod, namespace: shop, name: web-2, uid: 5b0f6c1e-0000-4000-8000-000000000012}

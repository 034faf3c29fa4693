apiVersion: cert-manager.io/v1
kind: Issuer
metadata:
  name: sluice-self-signed
  namespace: sluice-system
spec:
  selfSigned: {}
---
apiVersion: cert-manager.io/v1
kind: Certificate
metadata:
  name: sluice-ca
  namespace: sluice-system
spec:
  isCA: true
  commonName: sluice-ca
  secretName: sluice-ca
  duration: 87600h
  # The key stays on renewal, so that certificates from before it remain valid.
  privateKey: {algorithm: ECDSA, rotationPolicy: Never}
  issuerRef: {name: sluice-self-signed}
---
apiVersion: cert-manager.io/v1
kind: Issuer
metadata:
  name: sluice-ca
  namespace: sluice-system
spec:
  ca: {secretName: sluice-ca}
---
apiVersion: cert-manager.io/v1
kind: Certificate
metadata:
  name: sluice-planner
  namespace: sluice-system
spec:
  secretName: sluice-planner-tls
  dnsNames:
    - sluice-planner
    - sluice-planner.sluice-system.svc
  usages: [digital signature, server auth]
  privateKey: {algorithm: ECDSA, encoding: PKCS8, rotationPolicy: Always}
  issuerRef: {name: sluice-ca}
---
apiVersion: cert-manager.io/v1
kind: Certificate
metadata:
  name: sluice-actuator
  namespace: sluice-system
spec:
  secretName: sluice-actuator-tls
  dnsNames:
    - sluice-actuator
  usages: [digital signature, client auth]
  privateKey: {algorithm: ECDSA, encoding: PKCS8, rotationPolicy: Always}
  issuerRef: {name: sluice-ca}

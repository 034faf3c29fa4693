# RBAC cannot limit a patch to a pod's metadata, and whoever may change an image can run anything on any node.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: sluice-images
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - apiGroups: [""]
        apiVersions: [v1]
        operations: [UPDATE]
        resources: [pods]
  matchConditions:
    - name: is-sluice
      expression: request.userInfo.username.matches('^system:serviceaccount:[^:]+:sluice-(actuator|uninstall|undo)$')
  validations:
    - message: Sluice changes no image
      reason: Forbidden
      expression: >-
        (object.spec.containers + object.spec.?initContainers.orValue([])).map(c, c.image)
        == (oldObject.spec.containers + oldObject.spec.?initContainers.orValue([])).map(c, c.image)
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: sluice-images
spec:
  policyName: sluice-images
  validationActions: [Deny]

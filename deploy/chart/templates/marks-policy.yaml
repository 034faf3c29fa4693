# Only those who may drain a node may write what a drain stores on a pod. Anyone may remove it.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: sluice-marks
  labels:
    app.kubernetes.io/name: sluice
spec:
  # A fault here must not keep pods from starting.
  failurePolicy: Ignore
  matchConstraints:
    resourceRules:
      - apiGroups: [""]
        apiVersions: [v1]
        operations: [CREATE, UPDATE]
        resources: [pods]
  matchConditions:
    - name: writes-a-mark
      expression: |-
        ['sluice.dev/drain-state', 'sluice.dev/withdrawn', 'sluice.dev/removed-labels', 'sluice.dev/requesters'].exists(key,
          object.metadata.?annotations[?key].hasValue()
          && (oldObject == null || oldObject.metadata.?annotations[?key] != object.metadata.?annotations[?key]))
        || (object.metadata.?labels[?'sluice.dev/held-unready'].hasValue()
          && (oldObject == null
            || oldObject.metadata.?labels[?'sluice.dev/held-unready'] != object.metadata.?labels[?'sluice.dev/held-unready']))
  validations:
    - message: >-
        Only Sluice writes sluice.dev/drain-state, withdrawn, removed-labels, requesters and held-unready on a pod.
        Leave them out
      reason: Forbidden
      expression: authorizer.group('').resource('nodes').check('patch').allowed()
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: sluice-marks
  labels:
    app.kubernetes.io/name: sluice
spec:
  policyName: sluice-marks
  validationActions: [Deny]

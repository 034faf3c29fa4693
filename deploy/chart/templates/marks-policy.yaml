# Only those who may drain a node may write what Sluice acts on. Anyone may remove it, or leave it as it is.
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
        # A status write may change labels and annotations, and a Binding's are copied to its pod. Evictions are left
        # out, since a caller may copy a marked pod's metadata into one.
        resources: [pods, pods/status, pods/binding, bindings, pods/ephemeralcontainers, pods/resize, nodes/status]
  matchConditions:
    - name: writes-a-mark
      expression: |-
        (request.resource.resource == 'nodes'
          ? ['sluice.dev/drain-state', 'sluice.dev/drain', 'sluice.dev/drain-options', 'sluice.dev/deadline']
          : ['sluice.dev/drain-state', 'sluice.dev/withdrawn', 'sluice.dev/removed-labels', 'sluice.dev/requesters']
        ).exists(key, object.metadata.?annotations[?key].hasValue()
          && (oldObject == null || oldObject.metadata.?annotations[?key] != object.metadata.?annotations[?key]))
        || (object.metadata.?labels[?'sluice.dev/held-unready'].hasValue()
          && (oldObject == null
            || oldObject.metadata.?labels[?'sluice.dev/held-unready'] != object.metadata.?labels[?'sluice.dev/held-unready']))
  validations:
    - message: >-
        Only Sluice writes sluice.dev/drain-state, withdrawn, removed-labels, requesters and held-unready, and only those who
        may patch a Node set its sluice.dev/drain, drain-options and deadline. Leave them out
      reason: Forbidden
      expression: >-
        authorizer.group('').resource('nodes').name(request.resource.resource == 'nodes' ? request.name : '')
        .check('patch').allowed()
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

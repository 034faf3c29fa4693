{{- if (.Values.admission).enabled }}
# Whoever may rewrite a mutating webhook can take the cluster. This leaves the actuator only the token and the
# certificates to change.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: sluice-admission
  labels:
    app.kubernetes.io/name: sluice
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - apiGroups: [admissionregistration.k8s.io]
        apiVersions: ["*"]
        operations: [CREATE, UPDATE]
        resources: [mutatingwebhookconfigurations, validatingwebhookconfigurations]
        resourceNames: [sluice-admission]
  variables:
    # As the actuator's --admission-mode and --admission-namespaces.
    - name: mode
      expression: "'{{ if include "sluice.observes" . }}observe{{ else }}protect{{ end }}'"
    - name: scope
      expression: "'{{ include "sluice.scope" . }}'"
    - name: home
      expression: "'{{ .Release.Namespace }}'"
    - name: webhooks
      expression: object.?webhooks.orValue([])
    - name: acting
      expression: variables.webhooks.filter(w, w.name != 'probe.sluice.dev')
    # The scope's terms. Each map has lists for values, since CEL wants them all of one type.
    - name: terms
      expression: >-
        variables.scope.findAll('[^,(]+([(][^)]*[)])?').map(text, {
        'key': [text.find('[A-Za-z0-9][-A-Za-z0-9_./]*')],
        'operator': [text.trim().startsWith('!') ? 'DoesNotExist' : text.matches('!=| notin *[(]') ? 'NotIn'
        : text.matches('[=(]') ? 'In' : 'Exists'],
        'values': text.find('[=(][^=]*$').replace('=', '').replace('(', '').replace(')', '').replace(' ', '').split(',')})
    - name: rules
      expression: >-
        request.kind.kind == 'ValidatingWebhookConfiguration'
        ? {'eviction.sluice.dev': ['CREATE', 'pods/eviction'], 'promise.sluice.dev': ['CREATE', 'pods/eviction'],
        'probe.sluice.dev': ['CREATE', 'pods/eviction']}
        : {'hold.sluice.dev': ['UPDATE', 'pods/status'], 'stop-delay.sluice.dev': ['CREATE', 'pods'],
        'default-stop-delay.sluice.dev': ['CREATE', 'pods'], 'defer.sluice.dev': ['CREATE', 'pods/eviction']}
  validations:
    - message: Sluice's webhooks see only evictions, pod statuses and new pods
      expression: >-
        variables.webhooks.all(w, w.name.replace('.kube-system.', '.') in variables.rules && w.?rules.orValue([]).all(r,
        r.apiGroups == [''] && r.operations + r.resources == variables.rules[w.name.replace('.kube-system.', '.')]))
    - message: Sluice's webhooks fail open within 3 seconds, but for evictions that Sluice has turned into dry runs
      expression: >-
        variables.webhooks.all(w, w.timeoutSeconds <= 3 && (w.failurePolicy == 'Ignore' || (w.name.startsWith('promise.')
        && w.objectSelector.?matchExpressions.orValue([]).exists(term,
        term.key == 'sluice.dev/eviction' && term.operator == 'In' && term.values == ['later']))))
    - message: Sluice's webhooks are served by the Service sluice-admission
      expression: >-
        variables.webhooks.all(w, has(w.clientConfig.service) && w.clientConfig.service.name == 'sluice-admission'
        && w.clientConfig.service.namespace == variables.home)
    - message: Sluice's webhooks leave out kube-system unless it opts in, Sluice's own namespace and those that opt out
      expression: >-
        variables.webhooks.all(w,
        [['kubernetes.io/metadata.name', 'kube-system'], ['kubernetes.io/metadata.name', variables.home],
        ['sluice.dev/admission', 'disabled']].all(label, w.namespaceSelector.?matchExpressions.orValue([]).exists(term,
        term.key == label[0] && term.operator == 'NotIn' && label[1] in term.values)
        || (label[1] == 'kube-system' && variables.home != 'kube-system'
        && w.namespaceSelector.?matchLabels[?'sluice.dev/admission'].orValue('') == 'enabled')))
    - message: The probe's webhook sees only the probe
      expression: >-
        variables.webhooks.all(w, w.name != 'probe.sluice.dev'
        || w.?matchConditions.orValue([]).exists(it, it.expression == "request.name == 'sluice-admission-probe'"))
    - message: While Sluice only observes, it has no webhook but the probe's
      expression: variables.mode != 'observe' || size(variables.acting) == 0
    - message: Sluice's webhooks see only the namespaces that admission.namespaces selects
      expression: >-
        variables.acting.all(w, variables.terms.all(wanted, w.namespaceSelector.?matchExpressions.orValue([]).exists(term,
        term.key in wanted.key && (
        'In' in wanted.operator ? term.operator == 'In' && term.values.all(it, it in wanted.values)
        : 'Exists' in wanted.operator ? term.operator in ['In', 'Exists']
        : term.operator == 'DoesNotExist' || ('NotIn' in wanted.operator && term.operator != 'Exists'
        && wanted.values.all(it, (it in term.values) == (term.operator == 'NotIn')))))))
    - message: The hold sees only the pods that have Sluice's label
      expression: >-
        variables.webhooks.all(w, !w.name.startsWith('hold.') || w.objectSelector.?matchExpressions.orValue([]).exists(term,
        term.key == 'sluice.dev/held-unready' && term.operator == 'Exists'))
    - message: The stop delay leaves out the namespaces that opt out of it
      expression: >-
        variables.webhooks.all(w, !w.name.contains('stop-delay.')
        || w.namespaceSelector.?matchLabels[?'sluice.dev/stop-delay'].orValue('') == 'enabled'
        || w.namespaceSelector.?matchExpressions.orValue([]).exists(term,
        term.key == 'sluice.dev/stop-delay' && term.operator == 'NotIn' && 'disabled' in term.values))
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: sluice-admission
  labels:
    app.kubernetes.io/name: sluice
spec:
  policyName: sluice-admission
  validationActions: [Deny]
{{- end }}

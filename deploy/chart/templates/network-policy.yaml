{{- if .Values.networkPolicy }}
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: sluice-planner
  {{- include "sluice.metadata" . | nindent 2 }}
spec:
  podSelector:
    matchLabels:
      app.kubernetes.io/name: sluice
      app.kubernetes.io/component: planner
  policyTypes: [Ingress]
  ingress:
    - ports:
        - {port: grpc}
      from:
        - podSelector:
            matchLabels:
              app.kubernetes.io/name: sluice
              app.kubernetes.io/component: actuator
        - namespaceSelector:
            matchLabels:
              sluice.dev/planner-client: "true"
        {{- if .Values.actuator.hostNetwork }}
        {{- range .Values.actuator.nodeCIDRs }}
        - ipBlock: {cidr: {{ quote . }}}
        {{- else }}
        {{- fail "with actuator.hostNetwork, set actuator.nodeCIDRs, or the planner's NetworkPolicy keeps the actuator out" }}
        {{- end }}
        {{- end }}
    # Health and metrics, which name no object.
    - ports:
        - {port: admin}
{{- end }}

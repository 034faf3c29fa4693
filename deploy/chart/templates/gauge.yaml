{{- if (.Values.gauge).enabled }}
{{- $own := .Values.gauge }}
{{- $stored := (lookup "v1" "Secret" .Release.Namespace "sluice-gauge").data }}
{{- $token := $own.token | default (($stored).token | default "" | b64dec) | default (randAlphaNum 32) }}
apiVersion: v1
kind: Namespace
metadata:
  name: {{ $own.namespace }}
  labels:
    app.kubernetes.io/name: sluice
    pod-security.kubernetes.io/enforce: privileged
    sluice.dev/admission: disabled
{{- range list .Release.Namespace $own.namespace }}
---
apiVersion: v1
kind: Secret
metadata:
  name: sluice-gauge
  namespace: {{ . }}
  labels:
    app.kubernetes.io/name: sluice
data:
  token: {{ b64enc $token }}
{{- end }}
---
apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: sluice-gauge
  namespace: {{ $own.namespace }}
  labels:
    app.kubernetes.io/name: sluice
spec:
  updateStrategy:
    rollingUpdate: {maxUnavailable: 25%}
  selector:
    matchLabels: {{- include "sluice.pods" "gauge" | nindent 6 }}
  template:
    metadata:
      labels: {{- include "sluice.pods" "gauge" | nindent 8 }}
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      nodeSelector: {{ toJson $own.nodeSelector }}
      tolerations: {{ toJson $own.tolerations }}
      {{- with .Values.image.pullSecrets }}
      imagePullSecrets: {{ toJson . }}
      {{- end }}
      containers:
        - name: gauge
          image: {{ .Values.image.registry }}/sluice-gauge:{{ .Values.image.tag | default .Chart.AppVersion }}
          imagePullPolicy: {{ .Values.image.pullPolicy }}
          securityContext:
            # Only root's processes get the capabilities that are added here.
            runAsUser: 0
            readOnlyRootFilesystem: true
            seccompProfile: {type: RuntimeDefault}
            capabilities:
              drop: [ALL]
              add: [SYS_ADMIN]
          env:
            {{- $flags := dict "listen" (print .Values.listenAddress ":50052") "admin-listen" (print .Values.listenAddress ":9092") }}
            {{- $_ := merge $flags (dict "token-file" "/token/token" "netns-dir" "/netns" "log-format" "json") }}
            {{- include "sluice.env" (mergeOverwrite $flags $own.flags) | trim | nindent 12 }}
            {{- with $own.env }}
            {{- toYaml . | nindent 12 }}
            {{- end }}
          ports:
            - {name: grpc, containerPort: 50052}
            - {name: admin, containerPort: 9092}
          resources: {{ toJson $own.resources }}
          readinessProbe:
            httpGet: {path: /readyz, port: admin}
            periodSeconds: 5
            timeoutSeconds: 2
          livenessProbe:
            httpGet: {path: /healthz, port: admin}
            timeoutSeconds: 5
            failureThreshold: 6
          volumeMounts:
            - {name: netns, mountPath: /netns, readOnly: true, mountPropagation: HostToContainer}
            - {name: token, mountPath: /token, readOnly: true}
      volumes:
        - name: netns
          hostPath: {path: /var/run/netns, type: DirectoryOrCreate}
        - name: token
          secret: {secretName: sluice-gauge}
{{- if .Values.networkPolicy }}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: sluice-gauge
  namespace: {{ $own.namespace }}
  labels:
    app.kubernetes.io/name: sluice
spec:
  podSelector: {}
  policyTypes: [Ingress]
  ingress:
    - ports:
        - {port: grpc}
      from:
        - namespaceSelector:
            matchLabels:
              kubernetes.io/metadata.name: {{ .Release.Namespace }}
          podSelector:
            matchLabels: {{- include "sluice.pods" "actuator" | nindent 14 }}
        {{- if .Values.actuator.hostNetwork }}
        {{- range .Values.actuator.nodeCIDRs }}
        - ipBlock: {cidr: {{ quote . }}}
        {{- end }}
        {{- end }}
    - ports:
        - {port: admin}
{{- end }}
{{- end }}

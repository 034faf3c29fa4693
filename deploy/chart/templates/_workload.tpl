{{/* A component's Deployment and budget. Takes `root`, `name`, `ports` and default `flags`, and may take
`fewestReplicas` and `stopDelay`. */}}
{{- define "sluice.workload" -}}
{{- $values := .root.Values -}}
{{- $own := get $values .name -}}
apiVersion: apps/v1
kind: Deployment
metadata:
  name: sluice-{{ .name }}
  {{- include "sluice.metadata" .root | nindent 2 }}
spec:
  {{- if not ($own.autoscaling).enabled }}
  {{- /* Zero stays zero, since that is how the actuator is stopped. */}}
  replicas: {{ if $own.replicas }}{{ max $own.replicas (.fewestReplicas | default 1) }}{{ else }}0{{ end }}
  {{- end }}
  strategy:
    rollingUpdate:
      {{- /* A new pod could find its ports taken on every node. */}}
      maxSurge: {{ if $own.hostNetwork }}0{{ else }}1{{ end }}
      maxUnavailable: {{ if $own.hostNetwork }}1{{ else }}0{{ end }}
  selector:
    matchLabels: {{- include "sluice.pods" .name | nindent 6 }}
  template:
    metadata:
      labels: {{- include "sluice.pods" .name | nindent 8 }}
      {{- with $own.podAnnotations }}
      annotations: {{ toJson . }}
      {{- end }}
    spec:
      {{- if eq .name "actuator" }}
      serviceAccountName: sluice-actuator
      {{- else }}
      automountServiceAccountToken: false
      {{- end }}
      priorityClassName: {{ quote $values.priorityClassName }}
      {{- include "sluice.podSpec" (list .root .name) | nindent 6 }}
      {{- with $own.tolerations }}
      tolerations: {{ toJson . }}
      {{- end }}
      {{- if $own.hostNetwork }}
      hostNetwork: true
      dnsPolicy: ClusterFirstWithHostNet
      {{- end }}
      {{- if $own.affinity }}
      affinity: {{ toJson $own.affinity }}
      {{- else }}
      affinity:
        podAntiAffinity:
          preferredDuringSchedulingIgnoredDuringExecution:
            - weight: 100
              podAffinityTerm:
                topologyKey: kubernetes.io/hostname
                labelSelector:
                  matchLabels: {{- include "sluice.pods" .name | nindent 20 }}
      {{- end }}
      {{- if $own.topologySpreadConstraints }}
      topologySpreadConstraints: {{ toJson $own.topologySpreadConstraints }}
      {{- else if eq .name "actuator" }}
      # Replicas go to different nodes wherever two are open.
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: DoNotSchedule
          nodeTaintsPolicy: Honor
          matchLabelKeys: [pod-template-hash]
          labelSelector:
            matchLabels: {{- include "sluice.pods" .name | nindent 14 }}
      {{- end }}
      containers:
        - name: {{ .name }}
          {{- include "sluice.container" (list .root .name) | nindent 10 }}
          env:
            {{- $flags := merge (dict "log-format" "json") .flags }}
            {{- range $flag, $value := $own.flags }}
            {{- $_ := set $flags $flag $value }}
            {{- end }}
            {{- include "sluice.env" $flags | trim | nindent 12 }}
            {{- with $own.env }}
            {{- toYaml . | nindent 12 }}
            {{- end }}
          ports: {{ toJson .ports }}
          {{- with .stopDelay }}
          lifecycle:
            preStop:
              sleep: {seconds: {{ . }}}
          {{- end }}
          resources: {{ toJson $own.resources }}
          readinessProbe:
            httpGet: {path: /readyz, port: admin}
            periodSeconds: 2
            timeoutSeconds: 2
          livenessProbe:
            httpGet: {path: /healthz, port: admin}
            timeoutSeconds: 5
            failureThreshold: 6
      {{- $secrets := dict }}
      {{- if $values.certManager }}{{ $_ := set $secrets "tls" (print "sluice-" .name "-tls") }}{{ end }}
      {{- if and ($values.gauge).enabled (eq .name "actuator") }}{{ $_ := set $secrets "gauge" "sluice-gauge" }}{{ end }}
      {{- with $secrets }}
          volumeMounts:
            {{- range $name, $_ := . }}
            - {name: {{ $name }}, mountPath: /{{ $name }}, readOnly: true}
            {{- end }}
      volumes:
        {{- range $name, $secret := . }}
        - name: {{ $name }}
          secret: {secretName: {{ $secret }}}
        {{- end }}
      {{- end }}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: sluice-{{ .name }}
  {{- include "sluice.metadata" .root | nindent 2 }}
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels: {{- include "sluice.pods" .name | nindent 6 }}
{{- end }}

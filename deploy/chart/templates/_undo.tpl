{{/* A hook that undoes drains and departures, with rights of its own. Takes the root, the actuator's flag, and the hook. */}}
{{- define "sluice.undo" -}}
{{- $root := index . 0 }}
{{- $task := index . 1 }}
{{- $hook := dict "helm.sh/hook" (index . 2) "helm.sh/hook-delete-policy" "before-hook-creation,hook-succeeded" }}
{{- with $root }}
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: sluice-{{ $task }}
  {{- include "sluice.metadata" . | nindent 2 }}
  annotations: {{ toJson $hook }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: sluice-{{ $task }}
  labels:
    app.kubernetes.io/name: sluice
  annotations: {{ toJson $hook }}
rules:
  {{- include "sluice.rules" . | nindent 2 }}
  {{- include "sluice.writeRules" . | nindent 2 }}
  - apiGroups: [""]
    resources: [configmaps]
    resourceNames: [sluice-status, sluice-history, sluice-delays]
    verbs: [delete]
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    resourceNames: [{{ include "sluice.lease" . | quote }}]
    verbs: [delete]
  {{- if (.Values.admission).enabled }}
  # To give back the room that a pod had reserved.
  - apiGroups: [policy]
    resources: [poddisruptionbudgets/status]
    verbs: [patch]
  {{- end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: sluice-{{ $task }}
  labels:
    app.kubernetes.io/name: sluice
  annotations: {{ toJson $hook }}
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: sluice-{{ $task }}
subjects:
  - kind: ServiceAccount
    name: sluice-{{ $task }}
    namespace: {{ .Release.Namespace }}
---
apiVersion: batch/v1
kind: Job
metadata:
  name: sluice-{{ $task }}
  {{- include "sluice.metadata" . | nindent 2 }}
  annotations: {{ toJson (merge (dict "helm.sh/hook-weight" "1") $hook) }}
spec:
  backoffLimit: 3
  template:
    metadata:
      labels: {{- include "sluice.pods" $task | nindent 8 }}
    spec:
      serviceAccountName: sluice-{{ $task }}
      restartPolicy: Never
      {{- include "sluice.podSpec" (list . "actuator") | nindent 6 }}
      tolerations:
        - {key: sluice.dev/draining, operator: Exists}
        - {key: node.kubernetes.io/unschedulable, operator: Exists}
        {{- with .Values.actuator.tolerations }}
        {{- toYaml . | nindent 8 }}
        {{- end }}
      containers:
        - name: {{ $task }}
          {{- include "sluice.container" (list . "actuator") | nindent 10 }}
          args:
            - --{{ $task }}
            {{- range $flag := list "lease-name" "lease-namespace" }}
            {{- with include "sluice.setting" (list $root $flag) }}
            - --{{ $flag }}={{ . }}
            {{- end }}
            {{- end }}
          resources: {{ toJson .Values.actuator.resources }}
{{- end }}
{{- end }}

{{- if .Values.uninstallHook }}
{{- /* It runs after the release is deleted, since a running actuator would put the finalizers back. */}}
{{- $hook := dict "helm.sh/hook" "post-delete" "helm.sh/hook-delete-policy" "before-hook-creation,hook-succeeded" }}
apiVersion: v1
kind: ServiceAccount
metadata:
  name: sluice-uninstall
  {{- include "sluice.metadata" . | nindent 2 }}
  annotations: {{ toJson $hook }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: sluice-uninstall
  labels:
    app.kubernetes.io/name: sluice
  annotations: {{ toJson $hook }}
rules:
  {{- include "sluice.rules" . | nindent 2 }}
  - apiGroups: [""]
    resources: [configmaps]
    resourceNames: [sluice-status]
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
  name: sluice-uninstall
  labels:
    app.kubernetes.io/name: sluice
  annotations: {{ toJson $hook }}
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: sluice-uninstall
subjects:
  - kind: ServiceAccount
    name: sluice-uninstall
    namespace: {{ .Release.Namespace }}
---
apiVersion: batch/v1
kind: Job
metadata:
  name: sluice-uninstall
  {{- include "sluice.metadata" . | nindent 2 }}
  annotations: {{ toJson (merge (dict "helm.sh/hook-weight" "1") $hook) }}
spec:
  backoffLimit: 3
  template:
    metadata:
      labels: {{- include "sluice.pods" "uninstall" | nindent 8 }}
    spec:
      serviceAccountName: sluice-uninstall
      restartPolicy: Never
      {{- include "sluice.podSpec" (list . "actuator") | nindent 6 }}
      tolerations:
        - {key: sluice.dev/draining, operator: Exists}
        - {key: node.kubernetes.io/unschedulable, operator: Exists}
        {{- with .Values.actuator.tolerations }}
        {{- toYaml . | nindent 8 }}
        {{- end }}
      containers:
        - name: uninstall
          {{- include "sluice.container" (list . "actuator") | nindent 10 }}
          args:
            - --uninstall
            {{- range $flag := list "lease-name" "lease-namespace" }}
            {{- with include "sluice.setting" (list $ $flag) }}
            - --{{ $flag }}={{ . }}
            {{- end }}
            {{- end }}
          resources: {{ toJson .Values.actuator.resources }}
{{- end }}

{{- if .Values.uninstallHook }}
{{- /* It runs after the release is deleted, since a running actuator would put the finalizers back. */}}
{{ include "sluice.undo" (list . "uninstall" "post-delete") }}
{{- end }}
{{- if and (include "sluice.observes" .) (lookup "rbac.authorization.k8s.io/v1" "ClusterRoleBinding" "" "sluice-drain-writer") }}
{{- /* This upgrade takes away the actuator's rights to put back the pods that are leaving. */}}
{{ include "sluice.undo" (list . "undo" "post-upgrade") }}
{{- end }}

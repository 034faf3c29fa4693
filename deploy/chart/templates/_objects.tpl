{{/* The metadata that every namespaced object has, but for its name. */}}
{{- define "sluice.metadata" -}}
namespace: {{ .Release.Namespace }}
labels:
  app.kubernetes.io/name: sluice
{{- end }}

{{/* The Lease's name and namespace, which the actuator's rights must follow. */}}
{{- define "sluice.lease" -}}
{{ include "sluice.setting" (list . "lease-name") | default "sluice-actuator" }}
{{- end }}
{{- define "sluice.leaseNamespace" -}}
{{ include "sluice.setting" (list . "lease-namespace") | default .Release.Namespace }}
{{- end }}

{{/* What the user has set an actuator's flag to, in `flags` or in `env`. Takes the root and the flag. */}}
{{- define "sluice.setting" -}}
{{- $actuator := (index . 0).Values.actuator }}
{{- $value := get $actuator.flags (index . 1) }}
{{- $variable := print "SLUICE_" (index . 1 | replace "-" "_" | upper) }}
{{- range $actuator.env }}{{ if eq .name $variable }}{{ $value = .value }}{{ end }}{{ end }}
{{- $value | default "" }}
{{- end }}

{{/* "true" if Sluice only observes. */}}
{{- define "sluice.observes" -}}
{{ if eq (include "sluice.setting" (list . "admission-mode") | default (.Values.admission).mode | toString) "observe" }}true{{ end }}
{{- end }}

{{/* The selector of the namespaces in which admission applies, if there is one. */}}
{{- define "sluice.scope" -}}
{{ include "sluice.setting" (list . "admission-namespaces") | default (.Values.admission).namespaces | default "" }}
{{- end }}

{{/* Selects one component's pods. */}}
{{- define "sluice.pods" -}}
app.kubernetes.io/name: sluice
app.kubernetes.io/component: {{ . }}
{{- end }}

{{/* A container's image and privileges. Takes the root and a component. */}}
{{- define "sluice.container" -}}
{{- $root := index . 0 -}}
image: {{ $root.Values.image.registry }}/sluice-{{ index . 1 }}:{{ $root.Values.image.tag | default $root.Chart.AppVersion }}
imagePullPolicy: {{ $root.Values.image.pullPolicy }}
securityContext:
  allowPrivilegeEscalation: false
  readOnlyRootFilesystem: true
  capabilities:
    drop: [ALL]
{{- end }}

{{/* What all pod specs share. Takes the root and a component. */}}
{{- define "sluice.podSpec" -}}
{{- $values := (index . 0).Values -}}
enableServiceLinks: false
nodeSelector: {{ toJson (get $values (index . 1)).nodeSelector }}
securityContext:
  runAsNonRoot: true
  seccompProfile:
    type: RuntimeDefault
{{- with $values.image.pullSecrets }}
imagePullSecrets: {{ toJson . }}
{{- end }}
{{- end }}

{{/* Flags as environment variables. Takes a dictionary. */}}
{{- define "sluice.env" -}}
{{- range $flag, $value := . }}
- name: SLUICE_{{ $flag | replace "-" "_" | upper }}
  {{- if kindIs "slice" $value }}
  value: {{ join "," $value | quote }}
  {{- else if kindIs "string" $value }}
  value: {{ quote $value }}
  {{- else }}
  value: {{ toJson $value | quote }}
  {{- end }}
{{- end }}
{{- end }}

{{/* The actuator's rights to read, and to record Events. */}}
{{- define "sluice.rules" -}}
- apiGroups: [""]
  resources: [services]
  verbs: [get, list, watch]
- apiGroups: [discovery.k8s.io]
  resources: [endpointslices]
  verbs: [list, watch]
- apiGroups: [""]
  resources: [events]
  verbs: [create]
- apiGroups: [""]
  resources: [nodes, pods]
  verbs: [get, list, watch]
- apiGroups: [""]
  resources: [namespaces, persistentvolumeclaims]
  verbs: [list, watch]
- apiGroups: [apps]
  resources: [deployments, replicasets, statefulsets]
  verbs: [list, watch]
- apiGroups: [policy]
  resources: [poddisruptionbudgets]
  verbs: [list, watch]
- apiGroups: [networking.k8s.io]
  resources: [networkpolicies]
  verbs: [list, watch]
- apiGroups: [storage.k8s.io]
  resources: [volumeattachments]
  verbs: [list, watch]
# How traffic reaches each Service. A kind that is absent or forbidden only hides its routes.
- apiGroups: [networking.k8s.io]
  resources: [ingresses, ingressclasses]
  verbs: [list, watch]
- apiGroups: [gateway.networking.k8s.io]
  resources: [httproutes, grpcroutes, tlsroutes, tcproutes, udproutes, gateways, gatewayclasses]
  verbs: [list, watch]
- apiGroups: [elbv2.k8s.aws, eks.amazonaws.com]
  resources: [targetgroupbindings]
  verbs: [list, watch]
{{- end }}

{{/* Its rights to drain nodes and move pods. */}}
{{- define "sluice.writeRules" -}}
- apiGroups: [""]
  resources: [nodes, nodes/status]
  verbs: [patch]
- apiGroups: [""]
  resources: [pods]
  verbs: [patch, delete]
- apiGroups: [""]
  resources: [pods/eviction]
  verbs: [create]
# Where owner references are policed, moving a pod between its ReplicaSet and its Deployment needs this.
- apiGroups: [apps]
  resources: [deployments/finalizers, replicasets/finalizers]
  verbs: [update]
{{- end }}

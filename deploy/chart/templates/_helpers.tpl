{{/* The name of objects outside the release's namespace. It differs by namespace, so that releases can share a cluster. */}}
{{- define "drainwell.clusterName" -}}
{{ if not (hasPrefix "drainwell" .Release.Namespace) }}drainwell-{{ end }}{{ .Release.Namespace }}
{{- end }}

{{- define "drainwell.labels" -}}
app.kubernetes.io/name: drainwell
app.kubernetes.io/part-of: drainwell
app.kubernetes.io/version: {{ .Chart.AppVersion | quote }}
{{- end }}

{{/* The metadata of the usual object: `drainwell`, in the release's namespace. */}}
{{- define "drainwell.metadata" -}}
name: drainwell
namespace: {{ .Release.Namespace | quote }}
labels:
  {{- include "drainwell.labels" . | nindent 2 }}
{{- end }}

{{- define "drainwell.subjects" -}}
subjects:
  - {kind: ServiceAccount, name: drainwell, namespace: {{ .Release.Namespace | quote }}}
{{- end }}

{{/* What the coordinator's pods and the checks' pods have in common. */}}
{{- define "drainwell.podSpec" -}}
serviceAccountName: {{ .serviceAccount | default "drainwell" }}
enableServiceLinks: false
securityContext:
  {{- toYaml .Values.coordinator.podSecurityContext | nindent 2 }}
{{- range $key := list "imagePullSecrets" "priorityClassName" "nodeSelector" "tolerations" }}
{{- with get $.Values.coordinator $key }}
{{ toYaml (dict $key .) }}
{{- end }}
{{- end }}
{{- end }}

{{- define "drainwell.container" -}}
image: {{ .Values.coordinator.image | quote }}
imagePullPolicy: IfNotPresent
terminationMessagePolicy: FallbackToLogsOnError
resources:
  {{- toYaml .Values.coordinator.resources | nindent 2 }}
securityContext:
  allowPrivilegeEscalation: false
  readOnlyRootFilesystem: true
  capabilities: {drop: [ALL]}
{{- end }}

{{/* The pod template of a Job that runs one of the coordinator's checks, up to its container's args. */}}
{{- define "drainwell.checkPod" -}}
metadata:
  # Not the coordinator's name label, which the Service selects.
  labels:
    app.kubernetes.io/part-of: drainwell
    sidecar.istio.io/inject: "false"
  annotations:
    linkerd.io/inject: disabled
spec:
  {{- include "drainwell.podSpec" . | nindent 2 }}
  restartPolicy: Never
  containers:
    - name: check
      {{- include "drainwell.container" . | nindent 6 }}
{{- end }}

{{/* A selector cannot ignore letter case, so it lists the spellings. */}}
{{- define "drainwell.enabled" -}}
["true", "True", "TRUE"]
{{- end }}

{{/* `helm upgrade --reuse-values` from a chart without this value leaves it out, which is not the empty text. */}}
{{- define "drainwell.intercept" -}}
{{ dig "intercept" "redirect" .Values.sidecar | default "port" }}
{{- end }}

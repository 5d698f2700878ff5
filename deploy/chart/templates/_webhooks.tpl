{{- define "drainwell.webhookMetadata" -}}
name: {{ include "drainwell.clusterName" . }}
labels:
  {{- include "drainwell.labels" . | nindent 2 }}
{{- /* Otherwise AKS rewrites each namespaceSelector and owns it, and Helm 4's next upgrade conflicts. */}}
annotations:
  {{- mergeOverwrite (dict "admissions.enforcer/disabled" "true") (.Values.webhooks.annotations | default dict) | toYaml | nindent 2 }}
{{- end }}

{{/*
What every webhook has; takes (list $ PATH). The coordinator writes caBundle for its own certificate. The field is left
out here, not left empty, so that applying this again does not take it away.
*/}}
{{- define "drainwell.webhookClient" -}}
{{- $root := index . 0 -}}
admissionReviewVersions: [v1]
clientConfig:
  service: {name: drainwell, namespace: {{ $root.Release.Namespace | quote }}, path: {{ index . 1 }}, port: 443}
  {{- with $root.Values.tls.caBundle }}
  caBundle: {{ b64enc . }}
  {{- end }}
{{- end }}

{{/* The same, for a webhook that sees the watched namespaces. */}}
{{- define "drainwell.webhook" -}}
{{ include "drainwell.webhookClient" . }}
{{- include "drainwell.namespaceSelector" (index . 0) }}
{{- end }}

{{- define "drainwell.namespaceSelector" -}}
{{- with .Values.watchNamespaces }}
namespaceSelector:
  matchExpressions:
    - {key: kubernetes.io/metadata.name, operator: In, values: {{ toJson . }}}
{{- end }}
{{- end }}

{{/* The pod gate, but for its objectSelector. A condition that fails to evaluate would refuse the deletion. */}}
{{- define "drainwell.gate" -}}
{{ include "drainwell.webhook" (list . "/gate") }}
failurePolicy: Fail
sideEffects: None
timeoutSeconds: 10
rules:
  - {apiGroups: [""], apiVersions: [v1], resources: [pods], operations: [DELETE], scope: Namespaced}
matchConditions:
  - name: by-a-workload-controller
    expression: >-
      request.userInfo.?username.orValue('') in {{ toJson .Values.webhooks.controllers }}
  - name: pod-may-hold-data
    expression: >-
      {{- include "drainwell.mayHoldData" "oldObject" | nindent 6 }}
{{- end }}

{{/* Takes the name of a CEL variable that is a pod. */}}
{{- define "drainwell.mayHoldData" -}}
{{ . }} != null && !has({{ . }}.metadata.deletionTimestamp)
&& {{ . }}.?spec.?nodeName.orValue('') != ''
&& !({{ . }}.?status.?phase.orValue('') in ['Failed', 'Succeeded'])
{{- end }}

{{/* Matches the name of a coordinator's pod. The letters are those that Kubernetes uses in generated names. */}}
{{- define "drainwell.isCoordinatorPod" -}}
request.?name.orValue('').matches('^drainwell-[bcdf24-9]{5,10}-[b-df-hj-np-tv-xz24-9]{5}$')
{{- end }}

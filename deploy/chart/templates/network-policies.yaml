{{- if .Values.networkPolicy.enabled -}}
{{- $policy := .Values.networkPolicy -}}
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  {{- include "drainwell.metadata" . | nindent 2 }}
spec:
  podSelector:
    matchLabels:
      app.kubernetes.io/part-of: drainwell
  policyTypes: [Ingress, Egress]
  ingress:
    - ports: [{port: {{ .Values.webhooks.port }}}]
      {{- with $policy.httpsFrom }}
      from: {{ toJson . }}
      {{- end }}
    - ports: [{port: {{ .Values.coordinator.metricsPort }}}]
      {{- with $policy.metricsFrom }}
      from: {{ toJson . }}
      {{- end }}
  egress: {{ toJson $policy.egress }}
{{- range $policy.isolatedNamespaces }}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: {{ include "drainwell.clusterName" $ }}-sidecars
  namespace: {{ quote . }}
  labels:
    {{- include "drainwell.labels" $ | nindent 4 }}
spec:
  podSelector:
    matchExpressions:
      - {key: drainwell.dev/enabled, operator: In, values: {{ include "drainwell.enabled" $ }}}
  policyTypes: [Ingress]
  ingress:
    - ports: [{port: 9820}]
      from:
        - namespaceSelector:
            matchLabels:
              kubernetes.io/metadata.name: {{ $.Release.Namespace | quote }}
          podSelector:
            matchLabels:
              app.kubernetes.io/name: drainwell
        {{- with $policy.metricsFrom }}
        {{- toYaml . | nindent 8 }}
        {{- end }}
{{- end }}
{{- end }}

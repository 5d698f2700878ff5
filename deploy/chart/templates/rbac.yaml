{{- $name := include "drainwell.clusterName" . -}}
apiVersion: v1
kind: ServiceAccount
metadata:
  {{- include "drainwell.metadata" . | nindent 2 }}
---
# The coordinator's own state. RBAC cannot limit `create` by name.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  {{- include "drainwell.metadata" . | nindent 2 }}
rules:
  - apiGroups: [""]
    resources: [secrets]
    verbs: [create]
  - apiGroups: [""]
    resources: [secrets]
    resourceNames: [drainwell-signing-key{{ if not .Values.tls.secretName }}, drainwell-tls{{ end }}]
    verbs: [get, list, watch, update]
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    verbs: [create]
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    resourceNames: [drainwell]
    verbs: [get, list, watch, update]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  {{- include "drainwell.metadata" . | nindent 2 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: drainwell}
{{ include "drainwell.subjects" . }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ $name }}
  labels:
    {{- include "drainwell.labels" . | nindent 4 }}
rules:
  # To notice when these kinds are installed.
  - apiGroups: [apiextensions.k8s.io]
    resources: [customresourcedefinitions]
    resourceNames:
      - rollouts.argoproj.io
      - experiments.argoproj.io
      {{- if .Values.grafanaAnnotations }}
      - zoneawarepoddisruptionbudgets.rollout-operator.grafana.com
      {{- end }}
    verbs: [get, list, watch]
  # A namespace gives its Pod Security level, its settings for a mesh, and whether it is being deleted.
  - apiGroups: [""]
    resources: [namespaces]
    {{- with .Values.watchNamespaces }}
    resourceNames: {{ toJson . }}
    {{- end }}
    verbs: [get]
  {{- if not .Values.tls.secretName }}
  # To keep caBundle up to date.
  - apiGroups: [admissionregistration.k8s.io]
    resources: [mutatingwebhookconfigurations, validatingwebhookconfigurations]
    resourceNames: [{{ $name }}]
    verbs: [get, list, watch, patch]
  {{- end }}
  {{- if not .Values.watchNamespaces }}
  # Uncordoning a node reopens the pods that were being evicted from it. A taint or an Event tells of a spot node's end.
  - apiGroups: [""]
    resources: [nodes, events]
    verbs: [list, watch]
  {{- include "drainwell.workloadRules" . | nindent 2 }}
  {{- end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: {{ $name }}
  labels:
    {{- include "drainwell.labels" . | nindent 4 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: {{ $name }}}
{{ include "drainwell.subjects" . }}
{{- range .Values.watchNamespaces }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: {{ $name }}-workloads
  namespace: {{ quote . }}
  labels:
    {{- include "drainwell.labels" $ | nindent 4 }}
rules:
  {{- include "drainwell.workloadRules" $ | nindent 2 }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: {{ $name }}-workloads
  namespace: {{ quote . }}
  labels:
    {{- include "drainwell.labels" $ | nindent 4 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: {{ $name }}-workloads}
{{ include "drainwell.subjects" $ }}
{{- end }}

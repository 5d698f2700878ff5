{{- $name := include "drainwell.clusterName" . -}}
# Whoever may view a namespace may see its drains; whoever may edit it may cancel them.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ $name }}-view
  labels:
    {{- include "drainwell.labels" . | nindent 4 }}
    rbac.authorization.k8s.io/aggregate-to-view: "true"
rules:
  - apiGroups: [drainwell.dev]
    resources: [drains, drains/scale, drains/status]
    verbs: [get, list, watch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ $name }}-edit
  labels:
    {{- include "drainwell.labels" . | nindent 4 }}
    rbac.authorization.k8s.io/aggregate-to-edit: "true"
rules:
  - apiGroups: [drainwell.dev]
    resources: [drains, drains/scale]
    verbs: [get, list, watch, patch, update]
---
# `kubectl drainwell status` reads the Lease, to say when no coordinator is keeping the figures up.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: drainwell-lease
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "drainwell.labels" . | nindent 4 }}
rules:
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    resourceNames: [drainwell]
    verbs: [get]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: drainwell-lease
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "drainwell.labels" . | nindent 4 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: drainwell-lease}
subjects:
  - {apiGroup: rbac.authorization.k8s.io, kind: Group, name: "system:authenticated"}

{{/* What the coordinator may do in each namespace that it watches. */}}
{{- define "drainwell.workloadRules" -}}
- apiGroups: [""]
  resources: [pods]
  verbs: [get, list, watch, patch, delete]
- apiGroups: [""]
  resources: [services]
  verbs: [list, watch]
# To size a sidecar so that its pod is admitted.
- apiGroups: [""]
  resources: [limitranges]
  verbs: [list]
# No claim is ever deleted. OwnerReferencesPermissionEnforcement asks that right of whoever changes a claim's owners.
- apiGroups: [""]
  resources: [persistentvolumeclaims]
  verbs: [get, list, patch, delete]
- apiGroups: [policy]
  resources: [poddisruptionbudgets]
  verbs: [list, watch]
- apiGroups: [apps]
  resources: [statefulsets, deployments, replicasets]
  verbs: [get, list, watch]
- apiGroups: [apps]
  resources: [statefulsets/scale, deployments/scale]
  verbs: [update, patch]
# At the end of an update zone by zone, its revision becomes the current one.
- apiGroups: [apps]
  resources: [statefulsets/status]
  verbs: [patch]
- apiGroups: [argoproj.io]
  resources: [rollouts, experiments]
  verbs: [get, list, watch]
# Only to free a blue-green Rollout that Argo Rollouts before 1.7.2 is stuck on.
- apiGroups: [apps]
  resources: [replicasets]
  verbs: [patch]
- apiGroups: [argoproj.io]
  resources: [rollouts/scale]
  verbs: [update, patch]
- apiGroups: ["*"]
  resources: ["*/scale"]
  verbs: [get]
- apiGroups: [drainwell.dev]
  resources: [drains, drains/status]
  verbs: [get, list, watch, create, patch, update, delete]
- apiGroups: [events.k8s.io]
  resources: [events]
  verbs: [create, patch]
{{- range .Values.scaleSources }}
- apiGroups: {{ toJson .apiGroups }}
  resources: {{ toJson .resources }}
  verbs: [list, watch]
{{- end }}
{{- if .Values.grafanaAnnotations }}
- apiGroups: [apps]
  resources: [statefulsets]
  verbs: [patch]
- apiGroups: [rollout-operator.grafana.com]
  resources: [replicatemplates]
  verbs: [get, list, watch]
- apiGroups: [rollout-operator.grafana.com]
  resources: [replicatemplates/status, replicatemplates/scale]
  verbs: [update, patch]
- apiGroups: [rollout-operator.grafana.com]
  resources: [zoneawarepoddisruptionbudgets]
  verbs: [list, watch]
{{- end }}
{{- end }}

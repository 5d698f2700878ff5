{{- /* `--reuse-values` from a chart without this value leaves it out. */}}
{{- if dig "upgradeCheck" "enabled" true .Values.AsMap }}
{{- $name := print (include "drainwell.clusterName" .) "-upgrade-check" }}
# The installed release's rights are still in place when this runs, so the check brings its own, and takes them away again.
apiVersion: v1
kind: ServiceAccount
metadata:
  name: drainwell-upgrade-check
  namespace: {{ .Release.Namespace | quote }}
  {{- include "drainwell.upgradeCheckRights" . | nindent 2 }}
{{- range $namespace := .Values.watchNamespaces | default (list "") }}
{{- $role := ternary "ClusterRole" "Role" (empty $namespace) }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $role }}
metadata:
  name: {{ $name }}
  {{- with $namespace }}
  namespace: {{ quote . }}
  {{- end }}
  {{- include "drainwell.upgradeCheckRights" $ | nindent 2 }}
rules:
  # In a Role, this is the right to read its own namespace.
  - {apiGroups: [""], resources: [namespaces], verbs: [get, list]}
  - {apiGroups: [""], resources: [pods], verbs: [list]}
  - {apiGroups: [apps], resources: [statefulsets, deployments, daemonsets, replicasets], verbs: [list]}
  - {apiGroups: [batch], resources: [cronjobs], verbs: [list]}
  - {apiGroups: [argoproj.io], resources: [rollouts], verbs: [list]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $role }}Binding
metadata:
  name: {{ $name }}
  {{- with $namespace }}
  namespace: {{ quote . }}
  {{- end }}
  {{- include "drainwell.upgradeCheckRights" $ | nindent 2 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: {{ $role }}, name: {{ $name }}}
subjects:
  - {kind: ServiceAccount, name: drainwell-upgrade-check, namespace: {{ $.Release.Namespace | quote }}}
{{- end }}
---
# Helm's error quotes the Job's name, and prints its log, which names the workloads.
apiVersion: batch/v1
kind: Job
metadata:
  name: drainwell-no-workload-would-be-refused
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "drainwell.labels" . | nindent 4 }}
  annotations:
    helm.sh/hook: pre-upgrade
    helm.sh/hook-delete-policy: before-hook-creation,hook-succeeded
    helm.sh/hook-output-log-policy: hook-failed
spec:
  backoffLimit: 0
  activeDeadlineSeconds: 120
  template:
    {{- include "drainwell.checkPod" (merge (dict "serviceAccount" "drainwell-upgrade-check") .) | nindent 4 }}
          args:
            - upgrade-check
            - --sidecar-intercept={{ include "drainwell.intercept" . }}
            {{- with .Values.watchNamespaces }}
            - --watch-namespaces={{ join "," . }}
            {{- end }}
{{- end }}

{{- /* The rest of the metadata of the check's rights, which must exist before its Job does. */}}
{{- define "drainwell.upgradeCheckRights" -}}
labels:
  {{- include "drainwell.labels" . | nindent 2 }}
annotations:
  helm.sh/hook: pre-upgrade
  helm.sh/hook-weight: "-1"
  helm.sh/hook-delete-policy: before-hook-creation,hook-succeeded,hook-failed
{{- end }}

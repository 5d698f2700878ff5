{{- $name := include "drainwell.clusterName" . -}}
# The coordinator acts on what a pod's labels and annotations say, up to deleting it. Only somebody who could remove the
# pod anyway may write them. The API server enforces this itself, with or without a coordinator.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: {{ $name }}-pod-keys
  labels:
    {{- include "drainwell.labels" . | nindent 4 }}
spec:
  failurePolicy: Fail
  matchConstraints:
    {{- with include "drainwell.namespaceSelector" . }}{{ indent 4 . }}{{ end }}
    objectSelector:
      matchExpressions:
        - {key: drainwell.dev/ingest, operator: Exists}
    resourceRules:
      - {apiGroups: [""], apiVersions: [v1], resources: [pods], operations: [UPDATE]}
  matchConditions:
    - name: not-by-the-coordinator
      expression: request.userInfo.username != 'system:serviceaccount:{{ .Release.Namespace }}:drainwell'
  variables:
    - name: pod
      expression: authorizer.group('').resource('pods').namespace(request.namespace).name(request.name)
    - name: ours
      expression: >-
        [oldObject, object].map(o, [o.metadata.?labels.orValue({}), o.metadata.?annotations.orValue({})].map(keys,
        keys.transformMap(key, value, key.lowerAscii().contains('drainwell')
        && !(key in ['drainwell.dev/force-remove', 'drainwell.dev/forced-by', 'drainwell.dev/rehearse']), value)))
  validations:
    - expression: >-
        variables.ours[0] == variables.ours[1] || variables.pod.check('delete').allowed()
        || variables.pod.subresource('eviction').check('create').allowed()
      reason: Forbidden
      message: changing a pod's drainwell.dev keys needs the right to delete or evict that pod
---
# The zones of a group wait for each other and share a cancel, so joining one is power over the others.
# Tempo's presets bring a group of their own.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: {{ $name }}-groups
  labels:
    {{- include "drainwell.labels" . | nindent 4 }}
spec:
  failurePolicy: Fail
  matchConstraints:
    {{- with include "drainwell.namespaceSelector" . }}{{ indent 4 . }}{{ end }}
    resourceRules:
      - {apiGroups: [apps], apiVersions: [v1], resources: [statefulsets, deployments], operations: [CREATE, UPDATE]}
      - {apiGroups: [argoproj.io], apiVersions: [v1alpha1], resources: [rollouts], operations: [CREATE, UPDATE]}
  variables:
    - name: groups
      expression: >-
        [oldObject, object].map(o, o == null ? ['', '', '', ''] : [
        string(o.metadata.?annotations[?'drainwell.dev/group'].orValue('')),
        string(o.?spec.?template.?metadata.?annotations[?'drainwell.dev/group'].orValue('')),
        string(o.?spec.?template.?metadata.?annotations[?'drainwell.dev/preset'].orValue('')).lowerAscii().find('tempo'),
        {{ if .Values.grafanaAnnotations }}string(o.metadata.?labels[?'rollout-group'].orValue('')){{ else }}''{{ end }}])
    - name: kind
      expression: authorizer.group(request.resource.group).resource(request.resource.resource).namespace(request.namespace)
  validations:
    - expression: >-
        variables.groups[1] in [variables.groups[0], ['', '', '', '']]
        || variables.kind.check('patch').allowed() || variables.kind.check('update').allowed()
      reason: Forbidden
      message: joining a Drainwell group needs the right to change every workload of this kind in the namespace
{{- range list "pod-keys" "groups" }}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: {{ $name }}-{{ . }}
  labels:
    {{- include "drainwell.labels" $ | nindent 4 }}
spec:
  policyName: {{ $name }}-{{ . }}
  validationActions: [Deny]
{{- end }}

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
        string(o.?spec.?template.?metadata.?annotations[?'drainwell.dev/preset'].orValue('')).lowerAscii().find('cortex|loki-classic|tempo'),
        {{ if .Values.grafanaAnnotations }}string(o.metadata.?labels[?'rollout-group'].orValue('')){{ else }}''{{ end }}])
    - name: kind
      expression: authorizer.group(request.resource.group).resource(request.resource.resource).namespace(request.namespace)
  validations:
    - expression: >-
        variables.groups[1] in [variables.groups[0], ['', '', '', '']]
        || variables.kind.check('patch').allowed() || variables.kind.check('update').allowed()
      reason: Forbidden
      message: joining a Drainwell group needs the right to change every workload of this kind in the namespace
---
# The eviction webhook fails open, since it sees every pod's. This keeps the managed ones when it has not answered.
# It is evaluated once for each managed pod of the namespace, and not at all for an Eviction that the webhook has passed.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: {{ $name }}-evictions
  labels:
    {{- include "drainwell.labels" . | nindent 4 }}
spec:
  failurePolicy: Fail
  paramKind: {apiVersion: v1, kind: Pod}
  matchConstraints:
    {{- with include "drainwell.namespaceSelector" . }}{{ indent 4 . }}{{ end }}
    objectSelector:
      matchExpressions:
        - {key: drainwell.dev/reviewed, operator: DoesNotExist}
    resourceRules:
      - {apiGroups: [""], apiVersions: [v1], resources: [pods/eviction], operations: [CREATE]}
  matchConditions:
    - name: the-evicted-pod
      expression: params.metadata.name == request.name
    - name: pod-may-hold-data
      expression: >-
        {{- include "drainwell.mayHoldData" "params" | nindent 8 }}
  validations:
    - expression: params.metadata.?annotations[?'drainwell.dev/force-remove'].hasValue()
      reason: Forbidden
      message: >-
        no Drainwell coordinator has answered, so this pod can be neither drained nor replaced; try again,
        or see kubectl drainwell status
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: {{ $name }}-evictions
  labels:
    {{- include "drainwell.labels" . | nindent 4 }}
spec:
  policyName: {{ $name }}-evictions
  validationActions: [Deny]
  paramRef:
    parameterNotFoundAction: Allow
    selector:
      matchExpressions:
        - {key: drainwell.dev/ingest, operator: Exists}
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

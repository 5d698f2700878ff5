{{- if and .Values.tls.caBundle (not .Values.tls.secretName) }}
{{- fail "tls.caBundle needs tls.secretName: without it the coordinator makes its own certificate and bundle" }}
{{- end }}
{{- if and .Values.tls.secretName (not .Values.tls.caBundle) (not .Values.webhooks.annotations) }}
{{- fail "with tls.secretName, set tls.caBundle, or have it injected through webhooks.annotations (cert-manager.io/inject-ca-from)" }}
{{- end -}}
apiVersion: admissionregistration.k8s.io/v1
kind: MutatingWebhookConfiguration
metadata:
  {{- include "drainwell.webhookMetadata" . | nindent 2 }}
webhooks:
  - name: inject.drainwell.dev
    {{- include "drainwell.webhook" (list . "/inject") | nindent 4 }}
    failurePolicy: Fail
    sideEffects: None
    timeoutSeconds: 10
    reinvocationPolicy: IfNeeded
    rules:
      - {apiGroups: [""], apiVersions: [v1], resources: [pods], operations: [CREATE], scope: Namespaced}
    objectSelector:
      matchExpressions:
        - {key: drainwell.dev/enabled, operator: In, values: {{ include "drainwell.enabled" . }}}
  # `kubectl rollout undo` would bring back an old size and delay. With no coordinator its pods could not start anyway.
  - name: undo.drainwell.dev
    {{- include "drainwell.webhook" (list . "/undo") | nindent 4 }}
    failurePolicy: Fail
    sideEffects: None
    timeoutSeconds: 10
    rules:
      - {apiGroups: [apps], apiVersions: [v1], resources: [deployments], operations: [UPDATE], scope: Namespaced}
    matchConditions:
      - name: opted-in
        expression: >-
          [object, oldObject].all(o, o.?spec.?template.?metadata.?labels[?'drainwell.dev/enabled'].orValue('')
          in {{ include "drainwell.enabled" . }})
      # kubectl's other commands, Helm and server-side apply all name themselves.
      - name: may-be-an-undo
        expression: >-
          request.?options.?fieldManager.orValue('') in ['', 'kubectl-rollout']
          && object.spec.template != oldObject.spec.template
      - name: changes-the-policy
        expression: >-
          [object, oldObject].exists(o, o.metadata.?annotations.orValue({}).exists(key, key.startsWith('drainwell.dev/')
          && object.metadata.?annotations[?key].orValue('') != oldObject.metadata.?annotations[?key].orValue('')))
  # An Eviction carries no labels, so this sees every pod's. It labels those that it passes, for the policy `evictions`.
  - name: eviction.drainwell.dev
    {{- include "drainwell.webhook" (list . "/eviction") | nindent 4 }}
    failurePolicy: {{ .Values.webhooks.evictionFailurePolicy }}
    sideEffects: NoneOnDryRun
    timeoutSeconds: 5
    rules:
      - {apiGroups: [""], apiVersions: [v1], resources: [pods/eviction], operations: [CREATE], scope: Namespaced}
    matchConditions:
      - name: not-the-coordinator
        expression: >-
          !(request.?namespace.orValue('') == '{{ .Release.Namespace }}'
          && {{ include "drainwell.isCoordinatorPod" . }})
  {{- if eq (int .Values.coordinator.replicas) 1 }}
  # Of several replicas the disruption budget keeps one. A single one holds its own eviction back until it is the last.
  - name: own.eviction.drainwell.dev
    {{- include "drainwell.webhookClient" (list . "/eviction") | nindent 4 }}
    failurePolicy: Ignore
    sideEffects: None
    timeoutSeconds: 5
    rules:
      - {apiGroups: [""], apiVersions: [v1], resources: [pods/eviction], operations: [CREATE], scope: Namespaced}
    namespaceSelector:
      matchLabels:
        kubernetes.io/metadata.name: {{ .Release.Namespace | quote }}
    matchConditions:
      - name: the-coordinator
        expression: >-
          {{ include "drainwell.isCoordinatorPod" . }}
  {{- end }}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingWebhookConfiguration
metadata:
  {{- include "drainwell.webhookMetadata" . | nindent 2 }}
webhooks:
  - name: gate.drainwell.dev
    {{- include "drainwell.gate" . | nindent 4 }}
    objectSelector:
      matchExpressions:
        - {key: drainwell.dev/enabled, operator: In, values: {{ include "drainwell.enabled" . }}}
  # Pods from before an opt-in, and rollout-operator's, have no sidecar. The coordinator adopts them with the ingest label.
  - name: adopted.gate.drainwell.dev
    {{- include "drainwell.gate" . | nindent 4 }}
    objectSelector:
      matchExpressions:
        - {key: drainwell.dev/ingest, operator: Exists}
        - {key: drainwell.dev/enabled, operator: NotIn, values: {{ include "drainwell.enabled" . }}}
  # A DaemonSet's other pods have the drain on deletion.
  - name: daemon-set.gate.drainwell.dev
    {{- include "drainwell.webhook" (list . "/daemon-set") | nindent 4 }}
    failurePolicy: Fail
    sideEffects: NoneOnDryRun
    timeoutSeconds: 10
    rules:
      - {apiGroups: [""], apiVersions: [v1], resources: [pods], operations: [DELETE], scope: Namespaced}
    objectSelector:
      matchExpressions:
        - {key: drainwell.dev/ingest, operator: Exists}
        - {key: drainwell.dev/enabled, operator: In, values: {{ include "drainwell.enabled" . }}}
    matchConditions:
      - name: by-the-daemon-set-controller
        expression: request.userInfo.?username.orValue('') == 'system:serviceaccount:kube-system:daemon-set-controller'
      - name: pod-has-no-sidecar
        expression: >-
          oldObject != null && !oldObject.?spec.?initContainers.orValue([]).exists(container, container.name == 'drainwell')
      - name: pod-may-hold-data
        expression: >-
          {{- include "drainwell.mayHoldData" "oldObject" | nindent 10 }}
  # With no coordinator, an opt-in would delete running pods undrained, and could not replace them.
  - name: adopt.drainwell.dev
    {{- include "drainwell.webhook" (list . "/adopt") | nindent 4 }}
    failurePolicy: Fail
    sideEffects: NoneOnDryRun
    timeoutSeconds: 30
    rules:
      - {apiGroups: [apps], apiVersions: [v1], resources: [statefulsets, deployments], operations: [UPDATE], scope: Namespaced}
      - {apiGroups: [argoproj.io], apiVersions: [v1alpha1], resources: [rollouts], operations: [UPDATE], scope: Namespaced}
    matchConditions:
      - name: opts-in
        expression: >-
          [oldObject, object].map(o, o.?spec.?template.?metadata.?labels[?'drainwell.dev/enabled'].orValue('')
          in {{ include "drainwell.enabled" . }}) == [false, true]
  - name: daemon-set.adopt.drainwell.dev
    {{- include "drainwell.webhook" (list . "/adopt") | nindent 4 }}
    failurePolicy: Fail
    sideEffects: NoneOnDryRun
    timeoutSeconds: 30
    rules:
      - {apiGroups: [apps], apiVersions: [v1], resources: [daemonsets], operations: [UPDATE], scope: Namespaced}
    matchConditions:
      - name: opts-in-or-changes-its-keys
        expression: >-
          object.?spec.?template.?metadata.?labels[?'drainwell.dev/enabled'].orValue('') in {{ include "drainwell.enabled" . }}
          && [[oldObject, object].map(o, [o.?spec.?template.?metadata.?labels, o.?spec.?template.?metadata.?annotations].map(keys,
          keys.orValue({}).transformMap(key, value, key.lowerAscii().contains('drainwell'), value)))].exists(both, both[0] != both[1])
  - name: undo.daemon-set.adopt.drainwell.dev
    {{- include "drainwell.webhook" (list . "/adopt") | nindent 4 }}
    failurePolicy: Ignore
    sideEffects: NoneOnDryRun
    timeoutSeconds: 30
    rules:
      - {apiGroups: [apps], apiVersions: [v1], resources: [daemonsets], operations: [UPDATE], scope: Namespaced}
    matchConditions:
      - name: opts-out
        expression: >-
          [oldObject, object].map(o, o.?spec.?template.?metadata.?labels[?'drainwell.dev/enabled'].orValue('')
          in {{ include "drainwell.enabled" . }}) == [true, false]
  - name: service.adopt.drainwell.dev
    {{- include "drainwell.webhook" (list . "/adopt") | nindent 4 }}
    failurePolicy: Ignore
    sideEffects: NoneOnDryRun
    timeoutSeconds: 30
    rules:
      - {apiGroups: [""], apiVersions: [v1], resources: [services], operations: [CREATE, UPDATE], scope: Namespaced}
    matchConditions:
      - name: comes-to-select-open-pods-for-someone-who-could-label-them
        expression: >-
          object.?spec.?selector[?'drainwell.dev/ingest'].orValue('') == 'open'
          && (oldObject == null || !oldObject.?spec.?selector[?'drainwell.dev/ingest'].hasValue())
          && authorizer.group('').resource('pods').namespace(request.namespace).check('patch').allowed()
  # A Scale carries no labels, so this has no objectSelector, and fails open.
  - name: workload.drainwell.dev
    {{- include "drainwell.webhook" (list . "/workload") | nindent 4 }}
    failurePolicy: Ignore
    sideEffects: None
    timeoutSeconds: 5
    rules:
      - apiGroups: [apps]
        apiVersions: [v1]
        resources:
          - statefulsets
          - statefulsets/scale
          - deployments
          - deployments/scale
          - daemonsets
          - replicasets
          {{- if .Values.grafanaAnnotations }}
          - replicasets/scale
          {{- end }}
        operations: [CREATE, UPDATE]
        scope: Namespaced
      - apiGroups: [argoproj.io]
        apiVersions: [v1alpha1]
        resources: [rollouts, rollouts/scale]
        operations: [CREATE, UPDATE]
        scope: Namespaced
      - {apiGroups: [batch], apiVersions: [v1], resources: [jobs, cronjobs], operations: [CREATE, UPDATE], scope: Namespaced}
      - {apiGroups: [""], apiVersions: [v1], resources: [services], operations: [CREATE, UPDATE], scope: Namespaced}
    matchConditions:
      - name: a-service-may-select-managed-pods
        expression: >-
          request.resource.resource != 'services' || (object.?spec.?selector.hasValue()
          && !(request.?namespace.orValue('') == '{{ .Release.Namespace }}' && request.?name.orValue('') == 'drainwell'))
      - name: not-by-the-coordinator
        expression: >-
          request.userInfo.?username.orValue('') != 'system:serviceaccount:{{ .Release.Namespace }}:drainwell'
      - name: not-the-coordinator
        expression: >-
          !(request.?namespace.orValue('') == '{{ .Release.Namespace }}'
          && request.resource.resource == 'deployments' && request.?name.orValue('') == 'drainwell')
      - name: not-made-by-a-controller
        expression: >-
          !(request.resource.resource in ['jobs'{{ if not .Values.grafanaAnnotations }}, 'replicasets'{{ end }}]
          && object.?metadata.?ownerReferences.hasValue())
      # A Rollout may take its keys from the Deployment that it refers to.
      - name: may-be-managed
        expression: >-
          request.?subResource.orValue('') == 'scale' || !(request.resource.group in ['apps', 'batch'])
          || [object, oldObject].exists(o, o != null && [o.?metadata, o.?spec.?template.?metadata,
          o.?spec.?jobTemplate.?spec.?template.?metadata].exists(m,
          [m.?labels, m.?annotations].exists(keys, keys.orValue({}).exists(key,
          key.contains('drainwell'){{ if .Values.grafanaAnnotations }} || key.startsWith('grafana.com/') || key == 'rollout-group'{{ end }}))))
  # Only the install check's dry run has this label.
  - name: install-check.drainwell.dev
    {{- include "drainwell.webhookClient" (list . "/install-check") | nindent 4 }}
    failurePolicy: Fail
    sideEffects: None
    timeoutSeconds: 3
    rules:
      - {apiGroups: [coordination.k8s.io], apiVersions: [v1], resources: [leases], operations: [CREATE], scope: Namespaced}
    namespaceSelector:
      matchLabels:
        kubernetes.io/metadata.name: {{ .Release.Namespace | quote }}
    objectSelector:
      matchExpressions:
        - {key: drainwell.dev/install-check, operator: Exists}

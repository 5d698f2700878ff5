# Written by deploy/generate from the chart. Do not edit.
---
# Source: drainwell/templates/deployment.yaml
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: drainwell
  namespace: "drainwell"
  labels:
    app.kubernetes.io/name: drainwell
    app.kubernetes.io/part-of: drainwell
    app.kubernetes.io/version: "0.2.0"
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels:
      app.kubernetes.io/name: drainwell

---
# Source: drainwell/templates/rbac.yaml
apiVersion: v1
kind: ServiceAccount
metadata:
  name: drainwell
  namespace: "drainwell"
  labels:
    app.kubernetes.io/name: drainwell
    app.kubernetes.io/part-of: drainwell
    app.kubernetes.io/version: "0.2.0"
---
# Source: drainwell/templates/crd.yaml
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    argocd.argoproj.io/sync-options: Prune=false,Delete=false
    helm.sh/resource-policy: keep
    kustomize.toolkit.fluxcd.io/prune: disabled
  labels:
    app.kubernetes.io/name: drainwell
    app.kubernetes.io/part-of: drainwell
    app.kubernetes.io/version: 0.2.0
  name: drains.drainwell.dev
spec:
  group: drainwell.dev
  names:
    kind: Drain
    plural: drains
    singular: drain
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .status.wanted
      name: Wanted
      type: integer
    - jsonPath: .status.current
      name: Current
      type: integer
    - jsonPath: .status.phase
      name: Phase
      type: string
    - jsonPath: .status.nextRemoval
      name: Next removal
      type: string
    - jsonPath: .status.reason
      name: Reason
      type: string
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: The drain of one workload, or of the pods of any other owner.
        properties:
          spec:
            description: The drain of one workload. The coordinator creates it; people
              and autoscalers write its spec.
            properties:
              cancelled:
                default: false
                description: Reopens the draining pods and keeps them. Cleared by
                  itself once no pod is wanted gone.
                type: boolean
              replicas:
                default: 0
                description: The wanted size of every workload whose `drainwell.dev/replicas-from`
                  names this Drain.
                format: int32
                maximum: 2147483647
                minimum: 0
                type: integer
            type: object
          status:
            description: What the coordinator last found and decided.
            nullable: true
            properties:
              applied:
                description: The last declared size that the workload reached.
                format: int32
                nullable: true
                type: integer
              appliedHolds:
                default: false
                description: Whether the workload has kept that size since.
                type: boolean
              cancelledBy:
                description: 'The Drain whose `spec.cancelled` holds this workload:
                  this one, or another zone''s in its group.'
                nullable: true
                type: string
              conditions:
                default: []
                description: Valid, Conflict, StableShort and Warning.
                items:
                  description: A standard Kubernetes condition.
                  properties:
                    lastTransitionTime:
                      default: ""
                      type: string
                    message:
                      default: ""
                      type: string
                    reason:
                      default: ""
                      type: string
                    status:
                      default: ""
                      type: string
                    type:
                      default: ""
                      type: string
                  type: object
                type: array
              coordinator:
                default: ""
                description: The namespace of the coordinator, whose Lease says whether
                  this status is being kept up.
                type: string
              current:
                default: 0
                description: The pods that exist and are not terminating.
                format: int32
                type: integer
              keys:
                default: []
                description: The workload's last valid keys, as `KEY=VALUE`. If it
                  opts out, its pods are drained under these.
                items:
                  type: string
                type: array
              leaving:
                default: []
                description: The pods that are wanted gone or are being reopened,
                  at most 200 of them.
                items:
                  description: A pod that is not simply open.
                  properties:
                    cause:
                      description: scale-down, update or eviction; absent while the
                        pod is being reopened.
                      nullable: true
                      type: string
                    dueAt:
                      description: When its delay ends, by the same clock (RFC 3339).
                      nullable: true
                      type: string
                    message:
                      default: ""
                      description: The same in full.
                      type: string
                    pod:
                      default: ""
                      type: string
                    preparedAt:
                      description: When its ingest stopped, by its own clock (RFC
                        3339).
                      nullable: true
                      type: string
                    state:
                      default: ""
                      description: open, closing, draining, sealed, released, reopening
                        or missing.
                      type: string
                    uid:
                      default: ""
                      type: string
                    waitingFor:
                      default: ""
                      description: What the pod waits for, as one word.
                      type: string
                  type: object
                type: array
              nextRemoval:
                description: When the next pod's delay ends (RFC 3339).
                nullable: true
                type: string
              overwrites:
                default: 0
                description: How often in a row something else has overwritten that
                  size.
                format: int32
                type: integer
              overwrittenAt:
                description: When that last happened (RFC 3339).
                nullable: true
                type: string
              peak:
                description: The greatest size that the workload has had in an update
                  that goes on and is not drained.
                format: int32
                nullable: true
                type: integer
              phase:
                default: ""
                description: Idle, Draining, Blocked, Cancelled or Invalid.
                type: string
              pods:
                default: []
                description: The pods whose end is still to be reported, as `PREFIX{SUFFIX:TAG,...}`.
                  A tag is the end of a UID.
                items:
                  type: string
                type: array
              reason:
                default: ""
                description: Why, in one line.
                type: string
              removed:
                default: []
                description: The last 20 pods that ended, in the order in which they
                  were reported.
                items:
                  description: A pod that has ended.
                  properties:
                    cause:
                      default: ""
                      description: scale-down, update, eviction, deletion, workload-deleted,
                        finished or unknown.
                      type: string
                    check:
                      description: The last values of its `drained-when`.
                      nullable: true
                      type: string
                    connectionsMoved:
                      description: How many of its clients' connections the sidecar
                        ended.
                      format: int64
                      nullable: true
                      type: integer
                    forcedBy:
                      description: Who forced it, by their own word, and why.
                      nullable: true
                      type: string
                    message:
                      description: What happened, if something may have been lost.
                      nullable: true
                      type: string
                    outcome:
                      default: ""
                      description: As in the metric `drainwell_pods_removed_total`.
                      type: string
                    pod:
                      default: ""
                      type: string
                    tag:
                      default: ""
                      description: The end of its UID.
                      type: string
                    time:
                      default: ""
                      description: When it was deleted, or else when its end was noticed
                        (RFC 3339).
                      type: string
                    tookSeconds:
                      description: How long its drain took.
                      format: int64
                      nullable: true
                      type: integer
                  type: object
                type: array
              replicas:
                default: 0
                description: 'Mirrors `spec.replicas`: the true count would make an
                  autoscaler cancel the drain.'
                format: int32
                type: integer
              selector:
                default: ""
                description: Selects the workload's open pods.
                type: string
              sizedGeneration:
                description: In hold mode, where updates are not drained, the workload's
                  generation up to which no size has been missed.
                format: int64
                nullable: true
                type: integer
              turnUntil:
                description: 'In a group: when this zone''s last turn to remove pods
                  ends or ended (RFC 3339). The gap counts from here.'
                nullable: true
                type: string
              wanted:
                default: 0
                description: The size that is asked for.
                format: int32
                type: integer
              withoutSidecar:
                default: 0
                description: How many of those have no sidecar.
                format: int32
                type: integer
            type: object
        required:
        - spec
        title: Drain
        type: object
    served: true
    storage: true
    subresources:
      scale:
        labelSelectorPath: .status.selector
        specReplicasPath: .spec.replicas
        statusReplicasPath: .status.replicas
      status: {}

---
# Source: drainwell/templates/rbac.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: drainwell
  labels:
    app.kubernetes.io/name: drainwell
    app.kubernetes.io/part-of: drainwell
    app.kubernetes.io/version: "0.2.0"
rules:
  # To notice when these kinds are installed.
  - apiGroups: [apiextensions.k8s.io]
    resources: [customresourcedefinitions]
    resourceNames:
      - rollouts.argoproj.io
      - experiments.argoproj.io
    verbs: [get, list, watch]
  # A namespace gives its Pod Security level, its settings for a mesh, and whether it is being deleted.
  - apiGroups: [""]
    resources: [namespaces]
    verbs: [get]
  # To keep caBundle up to date.
  - apiGroups: [admissionregistration.k8s.io]
    resources: [mutatingwebhookconfigurations, validatingwebhookconfigurations]
    resourceNames: [drainwell]
    verbs: [get, list, watch, patch]
  # Uncordoning a node reopens the pods that were being evicted from it. A taint or an Event tells of a spot node's end.
  - apiGroups: [""]
    resources: [nodes, events]
    verbs: [list, watch]
  - apiGroups: [""]
    resources: [pods]
    verbs: [get, list, watch, patch, delete]
  - apiGroups: [""]
    resources: [services]
    verbs: [list, watch]
  # To size a sidecar so that its pod is admitted, and to say at apply time what would refuse it, cut it off or fight it.
  - apiGroups: [""]
    resources: [limitranges, resourcequotas]
    verbs: [list]
  - apiGroups: [networking.k8s.io]
    resources: [networkpolicies]
    verbs: [list]
  - apiGroups: [autoscaling]
    resources: [horizontalpodautoscalers]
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
  # To see that an opt-out has landed.
  - apiGroups: [apps]
    resources: [daemonsets]
    verbs: [get]
  - apiGroups: [apps]
    resources: [statefulsets/scale, deployments/scale]
    verbs: [update, patch]
  # At the end of an update zone by zone, its revision becomes the current one. A write here also ends the controller's back-off.
  - apiGroups: [apps]
    resources: [statefulsets/status]
    verbs: [patch]
  - apiGroups: [argoproj.io]
    resources: [rollouts, experiments]
    verbs: [get, list, watch]
  # To end a ReplicaSet's back-off, and to free a blue-green Rollout that Argo Rollouts before 1.7.2 is stuck on.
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
---
# Source: drainwell/templates/user-roles.yaml
# Whoever may view a namespace may see its drains; whoever may edit it may cancel them.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: drainwell-view
  labels:
    app.kubernetes.io/name: drainwell
    app.kubernetes.io/part-of: drainwell
    app.kubernetes.io/version: "0.2.0"
    rbac.authorization.k8s.io/aggregate-to-view: "true"
rules:
  - apiGroups: [drainwell.dev]
    resources: [drains, drains/scale, drains/status]
    verbs: [get, list, watch]
---
# Source: drainwell/templates/user-roles.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: drainwell-edit
  labels:
    app.kubernetes.io/name: drainwell
    app.kubernetes.io/part-of: drainwell
    app.kubernetes.io/version: "0.2.0"
    rbac.authorization.k8s.io/aggregate-to-edit: "true"
rules:
  - apiGroups: [drainwell.dev]
    resources: [drains, drains/scale]
    verbs: [get, list, watch, patch, update]
---
# Source: drainwell/templates/rbac.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: drainwell
  labels:
    app.kubernetes.io/name: drainwell
    app.kubernetes.io/part-of: drainwell
    app.kubernetes.io/version: "0.2.0"
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: drainwell}
subjects:
  - {kind: ServiceAccount, name: drainwell, namespace: "drainwell"}

---
# Source: drainwell/templates/rbac.yaml
# The coordinator's own state. RBAC cannot limit `create` by name.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: drainwell
  namespace: "drainwell"
  labels:
    app.kubernetes.io/name: drainwell
    app.kubernetes.io/part-of: drainwell
    app.kubernetes.io/version: "0.2.0"
rules:
  - apiGroups: [""]
    resources: [secrets]
    verbs: [create]
  - apiGroups: [""]
    resources: [secrets]
    resourceNames: [drainwell-signing-key, drainwell-tls]
    verbs: [get, list, watch, update]
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    verbs: [create]
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    resourceNames: [drainwell]
    verbs: [get, list, watch, update]
---
# Source: drainwell/templates/user-roles.yaml
# `kubectl drainwell status` reads the Lease, to say when no coordinator is keeping the figures up.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: drainwell-lease
  namespace: "drainwell"
  labels:
    app.kubernetes.io/name: drainwell
    app.kubernetes.io/part-of: drainwell
    app.kubernetes.io/version: "0.2.0"
rules:
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    resourceNames: [drainwell]
    verbs: [get]
---
# Source: drainwell/templates/rbac.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: drainwell
  namespace: "drainwell"
  labels:
    app.kubernetes.io/name: drainwell
    app.kubernetes.io/part-of: drainwell
    app.kubernetes.io/version: "0.2.0"
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: drainwell}
subjects:
  - {kind: ServiceAccount, name: drainwell, namespace: "drainwell"}
---
# Source: drainwell/templates/user-roles.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: drainwell-lease
  namespace: "drainwell"
  labels:
    app.kubernetes.io/name: drainwell
    app.kubernetes.io/part-of: drainwell
    app.kubernetes.io/version: "0.2.0"
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: drainwell-lease}
subjects:
  - {apiGroup: rbac.authorization.k8s.io, kind: Group, name: "system:authenticated"}

---
# Source: drainwell/templates/service.yaml
apiVersion: v1
kind: Service
metadata:
  name: drainwell
  namespace: "drainwell"
  labels:
    app.kubernetes.io/name: drainwell
    app.kubernetes.io/part-of: drainwell
    app.kubernetes.io/version: "0.2.0"
spec:
  selector:
    app.kubernetes.io/name: drainwell
  ports:
    - {name: https, port: 443, targetPort: https}
    - {name: metrics, port: 9830, targetPort: metrics}

---
# Source: drainwell/templates/deployment.yaml
apiVersion: apps/v1
kind: Deployment
metadata:
  name: drainwell
  namespace: "drainwell"
  labels:
    app.kubernetes.io/name: drainwell
    app.kubernetes.io/part-of: drainwell
    app.kubernetes.io/version: "0.2.0"
spec:
  replicas: 2
  strategy:
    rollingUpdate: {maxSurge: 1, maxUnavailable: 0}
  selector:
    matchLabels:
      app.kubernetes.io/name: drainwell
  template:
    metadata:
      labels:
        app.kubernetes.io/name: drainwell
        app.kubernetes.io/part-of: drainwell
        app.kubernetes.io/version: "0.2.0"
      annotations:
        # Here, and not in the flag itself, because kustomize can change an image only where it is a whole value.
        sidecar-image: "drainwell-sidecar:0.2.0"
    spec:
      serviceAccountName: drainwell
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        seccompProfile:
          type: RuntimeDefault
      affinity:
        podAntiAffinity:
          preferredDuringSchedulingIgnoredDuringExecution:
            - weight: 100
              podAffinityTerm:
                topologyKey: kubernetes.io/hostname
                labelSelector:
                  matchLabels:
                    app.kubernetes.io/name: drainwell
      containers:
        - name: coordinator
          image: "drainwell-coordinator:0.2.0"
          imagePullPolicy: IfNotPresent
          terminationMessagePolicy: FallbackToLogsOnError
          resources:
            limits:
              memory: 512Mi
            requests:
              cpu: 50m
              memory: 64Mi
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          args:
            - --sidecar-image=$(SIDECAR_IMAGE)
            - --sidecar-intercept=redirect
            - '--sidecar-resources={"limits":{"cpu":"1","memory":"128Mi"},"requests":{"cpu":"10m","memory":"16Mi"}}'
            - --https-port=9443
            - --metrics-port=9830
            - --webhook-configuration=drainwell
            - "--log-level=info"
            - --log-format=text
          env:
            - name: POD_NAME
              valueFrom:
                fieldRef: {fieldPath: metadata.name}
            - name: SIDECAR_IMAGE
              valueFrom:
                fieldRef: {fieldPath: "metadata.annotations['sidecar-image']"}
          ports:
            - {name: https, containerPort: 9443}
            - {name: metrics, containerPort: 9830}
          readinessProbe:
            httpGet: {path: /ready, port: metrics}
            periodSeconds: 2
            timeoutSeconds: 5
            failureThreshold: 5
          livenessProbe:
            httpGet: {path: /healthz, port: metrics}
            timeoutSeconds: 5
            failureThreshold: 6
---
# Source: drainwell/templates/webhooks.yaml
apiVersion: admissionregistration.k8s.io/v1
kind: MutatingWebhookConfiguration
metadata:
  name: drainwell
  labels:
    app.kubernetes.io/name: drainwell
    app.kubernetes.io/part-of: drainwell
    app.kubernetes.io/version: "0.2.0"
  annotations:
    admissions.enforcer/disabled: "true"
webhooks:
  - name: inject.drainwell.dev
    admissionReviewVersions: [v1]
    clientConfig:
      service: {name: drainwell, namespace: "drainwell", path: /inject, port: 443}
    failurePolicy: Fail
    sideEffects: None
    timeoutSeconds: 10
    reinvocationPolicy: IfNeeded
    rules:
      - {apiGroups: [""], apiVersions: [v1], resources: [pods], operations: [CREATE], scope: Namespaced}
    objectSelector:
      matchExpressions:
        - {key: drainwell.dev/enabled, operator: In, values: ["true", "True", "TRUE"]}
  # `kubectl rollout undo` would bring back an old size and delay. With no coordinator its pods could not start anyway.
  - name: undo.drainwell.dev
    admissionReviewVersions: [v1]
    clientConfig:
      service: {name: drainwell, namespace: "drainwell", path: /undo, port: 443}
    failurePolicy: Fail
    sideEffects: None
    timeoutSeconds: 10
    rules:
      - {apiGroups: [apps], apiVersions: [v1], resources: [deployments], operations: [UPDATE], scope: Namespaced}
    matchConditions:
      - name: opted-in
        expression: >-
          [object, oldObject].all(o, o.?spec.?template.?metadata.?labels[?'drainwell.dev/enabled'].orValue('')
          in ["true", "True", "TRUE"])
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
    admissionReviewVersions: [v1]
    clientConfig:
      service: {name: drainwell, namespace: "drainwell", path: /eviction, port: 443}
    failurePolicy: Ignore
    sideEffects: NoneOnDryRun
    timeoutSeconds: 5
    rules:
      - {apiGroups: [""], apiVersions: [v1], resources: [pods/eviction], operations: [CREATE], scope: Namespaced}
    matchConditions:
      - name: not-the-coordinator
        expression: >-
          !(request.?namespace.orValue('') == 'drainwell'
          && request.?name.orValue('').matches('^drainwell-[bcdf24-9]{5,10}-[b-df-hj-np-tv-xz24-9]{5}$'))
---
# Source: drainwell/templates/webhooks.yaml
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingWebhookConfiguration
metadata:
  name: drainwell
  labels:
    app.kubernetes.io/name: drainwell
    app.kubernetes.io/part-of: drainwell
    app.kubernetes.io/version: "0.2.0"
  annotations:
    admissions.enforcer/disabled: "true"
webhooks:
  - name: gate.drainwell.dev
    admissionReviewVersions: [v1]
    clientConfig:
      service: {name: drainwell, namespace: "drainwell", path: /gate, port: 443}
    failurePolicy: Fail
    sideEffects: None
    timeoutSeconds: 10
    rules:
      - {apiGroups: [""], apiVersions: [v1], resources: [pods], operations: [DELETE], scope: Namespaced}
    matchConditions:
      - name: by-a-workload-controller
        expression: >-
          request.userInfo.?username.orValue('') in ["system:serviceaccount:kube-system:statefulset-controller","system:serviceaccount:kube-system:replicaset-controller","system:kube-controller-manager"]
      - name: pod-may-hold-data
        expression: >-
          oldObject != null && !has(oldObject.metadata.deletionTimestamp)
          && oldObject.?spec.?nodeName.orValue('') != ''
          && !(oldObject.?status.?phase.orValue('') in ['Failed', 'Succeeded'])
    objectSelector:
      matchExpressions:
        - {key: drainwell.dev/enabled, operator: In, values: ["true", "True", "TRUE"]}
  # Pods from before an opt-in, and rollout-operator's, have no sidecar. The coordinator adopts them with the ingest label.
  - name: adopted.gate.drainwell.dev
    admissionReviewVersions: [v1]
    clientConfig:
      service: {name: drainwell, namespace: "drainwell", path: /gate, port: 443}
    failurePolicy: Fail
    sideEffects: None
    timeoutSeconds: 10
    rules:
      - {apiGroups: [""], apiVersions: [v1], resources: [pods], operations: [DELETE], scope: Namespaced}
    matchConditions:
      - name: by-a-workload-controller
        expression: >-
          request.userInfo.?username.orValue('') in ["system:serviceaccount:kube-system:statefulset-controller","system:serviceaccount:kube-system:replicaset-controller","system:kube-controller-manager"]
      - name: pod-may-hold-data
        expression: >-
          oldObject != null && !has(oldObject.metadata.deletionTimestamp)
          && oldObject.?spec.?nodeName.orValue('') != ''
          && !(oldObject.?status.?phase.orValue('') in ['Failed', 'Succeeded'])
    objectSelector:
      matchExpressions:
        - {key: drainwell.dev/ingest, operator: Exists}
        - {key: drainwell.dev/enabled, operator: NotIn, values: ["true", "True", "TRUE"]}
  # A DaemonSet's other pods have the drain on deletion.
  - name: daemon-set.gate.drainwell.dev
    admissionReviewVersions: [v1]
    clientConfig:
      service: {name: drainwell, namespace: "drainwell", path: /daemon-set, port: 443}
    failurePolicy: Fail
    sideEffects: NoneOnDryRun
    timeoutSeconds: 10
    rules:
      - {apiGroups: [""], apiVersions: [v1], resources: [pods], operations: [DELETE], scope: Namespaced}
    objectSelector:
      matchExpressions:
        - {key: drainwell.dev/ingest, operator: Exists}
        - {key: drainwell.dev/enabled, operator: In, values: ["true", "True", "TRUE"]}
    matchConditions:
      - name: by-the-daemon-set-controller
        expression: request.userInfo.?username.orValue('') == 'system:serviceaccount:kube-system:daemon-set-controller'
      - name: pod-has-no-sidecar
        expression: >-
          oldObject != null && !oldObject.?spec.?initContainers.orValue([]).exists(container, container.name == 'drainwell')
      - name: pod-may-hold-data
        expression: >-
          oldObject != null && !has(oldObject.metadata.deletionTimestamp)
          && oldObject.?spec.?nodeName.orValue('') != ''
          && !(oldObject.?status.?phase.orValue('') in ['Failed', 'Succeeded'])
  # With no coordinator, an opt-in would delete running pods undrained, and could not replace them.
  - name: adopt.drainwell.dev
    admissionReviewVersions: [v1]
    clientConfig:
      service: {name: drainwell, namespace: "drainwell", path: /adopt, port: 443}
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
          in ["true", "True", "TRUE"]) == [false, true]
  - name: daemon-set.adopt.drainwell.dev
    admissionReviewVersions: [v1]
    clientConfig:
      service: {name: drainwell, namespace: "drainwell", path: /adopt, port: 443}
    failurePolicy: Fail
    sideEffects: NoneOnDryRun
    timeoutSeconds: 30
    rules:
      - {apiGroups: [apps], apiVersions: [v1], resources: [daemonsets], operations: [UPDATE], scope: Namespaced}
    matchConditions:
      - name: opts-in-or-changes-its-keys
        expression: >-
          object.?spec.?template.?metadata.?labels[?'drainwell.dev/enabled'].orValue('') in ["true", "True", "TRUE"]
          && [[oldObject, object].map(o, [o.?spec.?template.?metadata.?labels, o.?spec.?template.?metadata.?annotations].map(keys,
          keys.orValue({}).transformMap(key, value, key.lowerAscii().contains('drainwell'), value)))].exists(both, both[0] != both[1])
  - name: undo.daemon-set.adopt.drainwell.dev
    admissionReviewVersions: [v1]
    clientConfig:
      service: {name: drainwell, namespace: "drainwell", path: /adopt, port: 443}
    failurePolicy: Ignore
    sideEffects: NoneOnDryRun
    timeoutSeconds: 30
    rules:
      - {apiGroups: [apps], apiVersions: [v1], resources: [daemonsets], operations: [UPDATE], scope: Namespaced}
    matchConditions:
      - name: opts-out
        expression: >-
          [oldObject, object].map(o, o.?spec.?template.?metadata.?labels[?'drainwell.dev/enabled'].orValue('')
          in ["true", "True", "TRUE"]) == [true, false]
  - name: service.adopt.drainwell.dev
    admissionReviewVersions: [v1]
    clientConfig:
      service: {name: drainwell, namespace: "drainwell", path: /adopt, port: 443}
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
    admissionReviewVersions: [v1]
    clientConfig:
      service: {name: drainwell, namespace: "drainwell", path: /workload, port: 443}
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
          && !(request.?namespace.orValue('') == 'drainwell' && request.?name.orValue('') == 'drainwell'))
      - name: not-by-the-coordinator
        expression: >-
          request.userInfo.?username.orValue('') != 'system:serviceaccount:drainwell:drainwell'
      - name: not-the-coordinator
        expression: >-
          !(request.?namespace.orValue('') == 'drainwell'
          && request.resource.resource == 'deployments' && request.?name.orValue('') == 'drainwell')
      - name: not-made-by-a-controller
        expression: >-
          !(request.resource.resource in ['jobs', 'replicasets']
          && object.?metadata.?ownerReferences.hasValue())
      # A Rollout may take its keys from the Deployment that it refers to.
      - name: may-be-managed
        expression: >-
          request.?subResource.orValue('') == 'scale' || !(request.resource.group in ['apps', 'batch'])
          || [object, oldObject].exists(o, o != null && [o.?metadata, o.?spec.?template.?metadata,
          o.?spec.?jobTemplate.?spec.?template.?metadata].exists(m,
          [m.?labels, m.?annotations].exists(keys, keys.orValue({}).exists(key,
          key.contains('drainwell')))))
  # Only the install check's dry run has this label.
  - name: install-check.drainwell.dev
    admissionReviewVersions: [v1]
    clientConfig:
      service: {name: drainwell, namespace: "drainwell", path: /install-check, port: 443}
    failurePolicy: Fail
    sideEffects: None
    timeoutSeconds: 3
    rules:
      - {apiGroups: [coordination.k8s.io], apiVersions: [v1], resources: [leases], operations: [CREATE], scope: Namespaced}
    namespaceSelector:
      matchLabels:
        kubernetes.io/metadata.name: "drainwell"
    objectSelector:
      matchExpressions:
        - {key: drainwell.dev/install-check, operator: Exists}

---
# Source: drainwell/templates/admission-policies.yaml
# The coordinator acts on what a pod's labels and annotations say, up to deleting it. Only somebody who could remove the
# pod anyway may write them. The API server enforces this itself, with or without a coordinator.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: drainwell-pod-keys
  labels:
    app.kubernetes.io/name: drainwell
    app.kubernetes.io/part-of: drainwell
    app.kubernetes.io/version: "0.2.0"
spec:
  failurePolicy: Fail
  matchConstraints:
    objectSelector:
      matchExpressions:
        - {key: drainwell.dev/ingest, operator: Exists}
    resourceRules:
      - {apiGroups: [""], apiVersions: [v1], resources: [pods], operations: [UPDATE]}
  matchConditions:
    - name: not-by-the-coordinator
      expression: request.userInfo.username != 'system:serviceaccount:drainwell:drainwell'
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
# Source: drainwell/templates/admission-policies.yaml
# The zones of a group wait for each other and share a cancel, so joining one is power over the others.
# Tempo's presets bring a group of their own.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: drainwell-groups
  labels:
    app.kubernetes.io/name: drainwell
    app.kubernetes.io/part-of: drainwell
    app.kubernetes.io/version: "0.2.0"
spec:
  failurePolicy: Fail
  matchConstraints:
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
        ''])
    - name: kind
      expression: authorizer.group(request.resource.group).resource(request.resource.resource).namespace(request.namespace)
  validations:
    - expression: >-
        variables.groups[1] in [variables.groups[0], ['', '', '', '']]
        || variables.kind.check('patch').allowed() || variables.kind.check('update').allowed()
      reason: Forbidden
      message: joining a Drainwell group needs the right to change every workload of this kind in the namespace
---
# Source: drainwell/templates/admission-policies.yaml
# The eviction webhook fails open, since it sees every pod's. This keeps the managed ones when it has not answered.
# It is evaluated once for each managed pod of the namespace, and not at all for an Eviction that the webhook has passed.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: drainwell-evictions
  labels:
    app.kubernetes.io/name: drainwell
    app.kubernetes.io/part-of: drainwell
    app.kubernetes.io/version: "0.2.0"
spec:
  failurePolicy: Fail
  paramKind: {apiVersion: v1, kind: Pod}
  matchConstraints:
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
        params != null && !has(params.metadata.deletionTimestamp)
        && params.?spec.?nodeName.orValue('') != ''
        && !(params.?status.?phase.orValue('') in ['Failed', 'Succeeded'])
  validations:
    - expression: params.metadata.?annotations[?'drainwell.dev/force-remove'].hasValue()
      reason: Forbidden
      message: >-
        no Drainwell coordinator has answered, so this pod can be neither drained nor replaced; try again,
        or see kubectl drainwell status
---
# Source: drainwell/templates/admission-policies.yaml
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: drainwell-evictions
  labels:
    app.kubernetes.io/name: drainwell
    app.kubernetes.io/part-of: drainwell
    app.kubernetes.io/version: "0.2.0"
spec:
  policyName: drainwell-evictions
  validationActions: [Deny]
  paramRef:
    parameterNotFoundAction: Allow
    selector:
      matchExpressions:
        - {key: drainwell.dev/ingest, operator: Exists}
---
# Source: drainwell/templates/admission-policies.yaml
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: drainwell-pod-keys
  labels:
    app.kubernetes.io/name: drainwell
    app.kubernetes.io/part-of: drainwell
    app.kubernetes.io/version: "0.2.0"
spec:
  policyName: drainwell-pod-keys
  validationActions: [Deny]
---
# Source: drainwell/templates/admission-policies.yaml
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: drainwell-groups
  labels:
    app.kubernetes.io/name: drainwell
    app.kubernetes.io/part-of: drainwell
    app.kubernetes.io/version: "0.2.0"
spec:
  policyName: drainwell-groups
  validationActions: [Deny]

apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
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
            description: >-
              The drain of one workload. The coordinator creates it; people and autoscalers
              write its spec.
            properties:
              cancelled:
                default: false
                description: >-
                  Reopens the draining pods and keeps them. Cleared by itself once no pod is
                  wanted gone.
                type: boolean
              replicas:
                default: 0
                description: >-
                  The wanted size of every workload whose `drainwell.dev/replicas-from` names
                  this Drain.
                format: int32
                maximum: 2147483647.0
                minimum: 0.0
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
                description: "The Drain whose `spec.cancelled` holds this workload: this one, or another zone's in its group."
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
                description: >-
                  The namespace of the coordinator, whose Lease says whether this status is being
                  kept up.
                type: string
              current:
                default: 0
                description: The pods that exist and are not terminating.
                format: int32
                type: integer
              keys:
                default: []
                description: >-
                  The workload's last valid keys, as `KEY=VALUE`. If it opts out, its pods are
                  drained under these.
                items:
                  type: string
                type: array
              leaving:
                default: []
                description: The pods that are wanted gone or are being reopened, at most 200 of them.
                items:
                  description: A pod that is not simply open.
                  properties:
                    cause:
                      description: scale-down, update or eviction; absent while the pod is being reopened.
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
                      description: When its ingest stopped, by its own clock (RFC 3339).
                      nullable: true
                      type: string
                    state:
                      default: ""
                      description: open, closing, draining, sealed, released, reopening or missing.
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
                description: How often in a row something else has overwritten that size.
                format: int32
                type: integer
              overwrittenAt:
                description: When that last happened (RFC 3339).
                nullable: true
                type: string
              peak:
                description: >-
                  The greatest size that the workload has had in an update that goes on and is
                  not drained.
                format: int32
                nullable: true
                type: integer
              phase:
                default: ""
                description: Idle, Draining, Blocked, Cancelled or Invalid.
                type: string
              pods:
                default: []
                description: >-
                  The pods whose end is still to be reported, as `PREFIX{SUFFIX:TAG,...}`. A tag
                  is the end of a UID.
                items:
                  type: string
                type: array
              reason:
                default: ""
                description: Why, in one line.
                type: string
              removed:
                default: []
                description: The last 20 pods that ended, in the order in which they were reported.
                items:
                  description: A pod that has ended.
                  properties:
                    cause:
                      default: ""
                      description: scale-down, update, eviction, deletion, workload-deleted, finished or unknown.
                      type: string
                    check:
                      description: The last values of its `drained-when`.
                      nullable: true
                      type: string
                    connectionsMoved:
                      description: How many of its clients' connections the sidecar ended.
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
                      description: When it was deleted, or else when its end was noticed (RFC 3339).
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
                description: "Mirrors `spec.replicas`: the true count would make an autoscaler cancel the drain."
                format: int32
                type: integer
              selector:
                default: ""
                description: Selects the workload's open pods.
                type: string
              sizedGeneration:
                description: >-
                  In hold mode, where updates are not drained, the workload's generation up to
                  which no size has been missed.
                format: int64
                nullable: true
                type: integer
              turnUntil:
                description: "In a group: when this zone's last turn to remove pods ends or ended (RFC 3339). The gap counts from here."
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

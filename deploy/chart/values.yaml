# docs/install.md has the steps of an install. An unknown or mistyped value is an error.

coordinator:
  # A whole image reference. No images are published: build and push your own. The pull policy is IfNotPresent.
  image: drainwell-coordinator:0.2.0
  # As in a pod: [{name: regcred}].
  imagePullSecrets: []
  # All answer webhooks and the API, and one acts. With one, managed pods cannot be created while it is down.
  replicas: 2
  # error, warn, info, debug or trace; or a list such as info,drainwell_coordinator=debug.
  logLevel: info
  # text or json.
  logFormat: text
  # Further flags; see drainwell-coordinator --help.
  extraArgs: []
  resources:
    requests: {cpu: 50m, memory: 64Mi}
    limits: {memory: 512Mi}
  # It names no user, so that OpenShift can choose one. The image's is 65532.
  podSecurityContext:
    runAsNonRoot: true
    seccompProfile: {type: RuntimeDefault}
  # For an API server that has no route to pods. The two ports must then be free on each node.
  # An upgrade stops a replica before it starts the next, and networkPolicy does not apply.
  hostNetwork: false
  metricsPort: 9830
  # drainwell.dev/ labels are refused, since the coordinator must not depend on its own webhooks.
  # To keep it out of a mesh, set the label sidecar.istio.io/inject: "false" or the annotation linkerd.io/inject: disabled.
  podLabels: {}
  podAnnotations: {}
  # Give it a priority above the workloads that it manages.
  priorityClassName: ""
  nodeSelector: {}
  tolerations: []
  # Empty: the replicas prefer different nodes.
  affinity: {}

sidecar:
  # For pods that are created from now on.
  image: drainwell-sidecar:0.2.0
  # For pods that do not set drainwell.dev/intercept. `redirect` keeps each client's address, with an init container that
  # needs NET_ADMIN. `port` needs no privilege, but applications then see every client as the pod's own address, and so
  # do their allow lists and trusted networks.
  intercept: redirect
  # Added to every injected pod, so they must exist in its namespace.
  imagePullSecrets: []
  # Keep both requests: an HPA on utilisation fails for a pod with a container that has none.
  # A Burstable pod gets these, a Guaranteed one requests that equal the limits, and a BestEffort one or one with
  # pod-level resources none. A limit is left out if the application has none of its kind, and is at most the
  # application's; with no ingest port it is at most 100m or 64Mi. To keep a pod's class or fit a LimitRange, a request is
  # raised up to 250m or 256Mi; past that, the limit is lowered. drainwell.dev/sidecar-resources is taken as it stands.
  resources:
    requests: {cpu: 10m, memory: 16Mi}
    limits: {cpu: "1", memory: 128Mi}

# Empty: every namespace. Otherwise the rights become a Role in each, so they must exist, and a labelled pod elsewhere
# gets no protection. Before you take one off the list, run: drainwell-coordinator uninstall-check --watch-namespaces NAME
watchNamespaces: []

# Also act on rollout-operator's labels and annotations.
grafanaAnnotations: false

# Kinds that `drainwell.dev/replicas-from` names, so that they are watched and not polled every 5 s:
#   - apiGroups: [example.com]
#     resources: [widgets]
scaleSources: []

crd:
  # Turn off for all but one release in a cluster.
  install: true

webhooks:
  # The port of the coordinator's pods that the API server connects to.
  port: 9443
  # Whose pod deletions wait for the drain.
  controllers:
    - system:serviceaccount:kube-system:statefulset-controller
    - system:serviceaccount:kube-system:replicaset-controller
    - system:kube-controller-manager
  # While no coordinator answers, the evictions of managed pods are refused. Fail refuses those of all other pods too.
  evictionFailurePolicy: Ignore
  # On both webhook configurations, for example cert-manager.io/inject-ca-from. cert-manager has not been tested.
  # admissions.enforcer/disabled is "true" unless you set it, so that AKS leaves their selectors alone.
  annotations: {}

tls:
  # A Secret with tls.crt and tls.key. Empty: the coordinator makes and rotates its own certificate.
  # The files are read again every 2 s, and a pair that does not match is ignored.
  secretName: ""
  # With secretName: the PEM that the API server should trust, unless something else injects it.
  caBundle: ""

# Fails an install or upgrade unless the API server reaches the webhooks in this time.
installCheck:
  enabled: true
  timeoutSeconds: 180

# Refuses `helm upgrade` beforehand if a workload could then create no pod, since redirect cannot work there. Its log names them:
#   kubectl -n drainwell logs job/drainwell-no-workload-would-be-refused
upgradeCheck:
  enabled: true

# Refuses `helm uninstall` while a pod is leaving. It looks once, so pause autoscalers first. Its log names the pods:
#   kubectl -n drainwell logs job/drainwell-no-pod-is-draining
uninstallCheck:
  enabled: true

# For the coordinators.
serviceMonitor:
  enabled: false
  labels: {}
  interval: 30s

# For the sidecars.
podMonitor:
  enabled: false
  labels: {}
  interval: 30s

# Isolates the coordinator's pods, and admits their two ports.
networkPolicy:
  enabled: false
  # Who may reach the webhooks and the API. It must cover the API servers. Empty: anyone.
  httpsFrom: []
  # Who may scrape the coordinators, and the sidecars in isolatedNamespaces. Empty: anyone may scrape the coordinators.
  metricsFrom: []
  # It must cover the API server, and port 9820 of managed pods; for those with hostNetwork, ports 63300 to 65502 of the nodes.
  egress: [{}]
  # Only namespaces that already deny ingress by default: a policy isolates the pods that it selects.
  isolatedNamespaces: []

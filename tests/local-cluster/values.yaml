# The chart's values for the demo and the tests, beside the images.
coordinator:
  # One starts and stops sooner. The tests of failover ask for two.
  replicas: 1
sidecar:
  # Requests are kept small so that one node has room for every test's pods.
  resources:
    requests: {cpu: 1m, memory: 8Mi}
# Their Jobs would add seconds to every install. One test turns each on.
installCheck:
  enabled: false
upgradeCheck:
  enabled: false
# The kind that the test of replicas-from defines.
scaleSources:
  - {apiGroups: [example.com], resources: [sizes]}

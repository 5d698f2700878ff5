summary: Hands its hash slots to the other primaries, and then leaves the cluster.
run-against: Redis 8.8.0
needs:
  - that: The image has a shell and redis-cli, which reaches port 6379 without TLS. Any password is in REDISCLI_AUTH.
    for: [on-prepare, drained-when, on-seal, on-cancel]
  - that: Clients follow the cluster's redirections.
  - that: Something else joins a new pod to the cluster.
keys:
  delay: 0s
  # A deleted pod comes back to its claim, and when all are deleted at once there is nowhere to move anything.
  delete-grace: 0s
  # Otherwise slots could be moved to a primary that is leaving too.
  max-draining: "1"
  # A move that was broken off leaves a slot open, which fix closes. Without that setting an emptied primary would turn
  # into a replica, and a cancel could not tell that it had had slots. The other nodes are told the address that
  # redis-cli is given, so that is not loopback.
  on-prepare: |
    - exec:
        - sh
        - -ec
        - |
          redis-cli -e cluster nodes | grep -q 'myself.* connected .' || exit 0
          redis-cli -e config set cluster-allow-replica-migration no
          redis-cli --cluster fix "$1:6379" </dev/null >/dev/null
          redis-cli --cluster rebalance "$1:6379" --cluster-weight "$$(redis-cli cluster myid)=0" >/dev/null
        - "-"
        - $(POD_IP)
      timeout: 1h
  drained-when: |
    - exec: [sh, -c, redis-cli -e cluster nodes | grep myself]
      expect: body.endsWith('connected')
  on-seal: |
    - exec: [sh, -c, redis-cli --cluster del-node 127.0.0.1:6379 "$$(redis-cli cluster myid)"]
  on-cancel: |
    - exec:
        - sh
        - -ec
        - |
          redis-cli -e cluster nodes | grep -q myself,master || exit 0
          redis-cli --cluster fix "$1:6379" </dev/null >/dev/null
          redis-cli --cluster rebalance "$1:6379" --cluster-use-empty-masters >/dev/null
        - "-"
        - $(POD_IP)
      timeout: 1h

summary: Takes its Kafka partition out of the ring, and answers queries until its traces are in the object store.
run-against: Tempo 3.0.3
chart:
  name: tempo-distributed
  version: 3.3.0
  values: |
    # Pass the values of the preset tempo-block-builder too.
    liveStore:
      podLabels:
        drainwell.dev/enabled: "true"
      podAnnotations:
        drainwell.dev/preset: tempo
      config:
        partition_ring: {delete_inactive_partition_after: 35m}
program:
  name: tempo
  config: {flags: [-config.file]}
needs:
  - that: The pods are live-stores.
    test: setting('-target', 'target', 'all') == 'live-store'
    fix: Give the label and the name in the values liveStore.podLabels and liveStore.podAnnotations only.
  - that: HTTP is on port 3200.
    for: [on-prepare, on-seal, on-cancel, on-start]
    test: setting('-server.http-listen-port', 'server.http_listen_port', '3200') == '3200'
    fix: Set the value server.httpListenPort to 3200.
  - that: An inactive partition is deleted within the delay. The default is 13h, and queries of recent traces fail while a partition has no pod.
    test: >-
      [seconds(setting('-live-store.partition-ring.delete-inactive-partition-after',
        'live_store.partition_ring.delete_inactive_partition_after', '13h'))].all(after, after > 0.0 && after <= delay)
    fix: Set the value liveStore.config.partition_ring.delete_inactive_partition_after to the delay.
  - that: The block-builders have the preset tempo-block-builder, and you scale both to the same size. Without it, only the delay gives them time to store the partition.
keys:
  # Longer than query_frontend.search.query_backend_after, for which only live-stores are asked.
  delay: 35m
  # A pod that replaces another reads its partition again from Kafka.
  drain-on: scale-down
  # Once a partition's live-store has gone, no block-builder reads it. So its block-builder must finish first.
  group: tempo
  group-order: "1"
  on-prepare: POST :3200/live-store/prepare-partition-downscale
  # Despite its name, this only sets a marker for the shutdown. It is refused while the partition is active.
  on-seal: POST :3200/live-store/prepare-downscale
  on-cancel: DELETE :3200/live-store/prepare-downscale, DELETE :3200/live-store/prepare-partition-downscale
  # The partition's state is kept in the ring, and a new pod leaves it as it finds it.
  on-start: DELETE :3200/live-store/prepare-partition-downscale

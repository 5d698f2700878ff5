summary: Takes its Kafka partition out of the ring, and answers queries until its traces are in the object store.
run-against: Tempo 3.0.3
needs:
  - The pods are live-stores, with HTTP on port 3200, as in the chart tempo-distributed.
  - live_store.partition_ring.delete_inactive_partition_after is no longer than the delay. Its default is 13h, and queries of recent traces fail while a partition has no pod.
  - The block-builders have the preset tempo-block-builder, and you scale both to the same size. Without it, only the delay gives them time to store the partition.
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

summary: Takes its Kafka partition out of the ring, and stays until its chunks are in the object store.
run-against: Loki 3.7.8
needs:
  - The pods are ingesters that read from Kafka. Without it, Loki has no way to stop writes that can be undone.
  - HTTP is on port 3100, and common.path_prefix is set, as in the chart loki.
  - They are in one zone. Zones share partitions, so with several set drain-on to scale-down, and give them claims.
  - ingester.chunk_retain_period is 0, its default with TSDB, or is shorter than the delay.
keys:
  # The index of the last chunks is built within 15 minutes, uploaded within 1, and fetched by queriers within 5.
  delay: 30m
  # Time to flush. The index is uploaded when the pod is stopped.
  delete-grace: 2m
  on-prepare: POST :3100/ingester/prepare_partition_downscale
  # Each flush also forgets the chunks that an earlier one has stored. Distributors hear of the partition's new state
  # by gossip, hence the `for`.
  drained-when: |
    - http: POST :3100/flush
      after-prepare: true
    - http: GET :3100/metrics
      expect: metric('loki_ingester_memory_chunks') == 0
      for: 10s
  # Makes it leave the rings when it is stopped.
  on-seal: POST :3100/ingester/prepare_shutdown
  on-cancel: DELETE :3100/ingester/prepare_shutdown, DELETE :3100/ingester/prepare_partition_downscale
  # The partition's state is kept in the ring, and a new pod leaves it as it finds it.
  on-start: DELETE :3100/ingester/prepare_partition_downscale

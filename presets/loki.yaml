summary: For Loki with Kafka. Takes its Kafka partition out of the ring, and stays until its chunks are in the object store.
run-against: Loki 3.7.6
chart:
  name: loki
  version: 18.11.0
  values: |
    # For deploymentMode Distributed. These move Loki's writes onto Kafka, which the chart does not install.
    loki:
      structuredConfig:
        kafka_config:
          topic: loki
          reader_config: {address: "kafka.example:9092"}
          writer_config: {address: "kafka.example:9092"}
        distributor: {kafka_writes_enabled: true, ingester_writes_enabled: false}
        ingester:
          kafka_ingestion: {enabled: true}
    ingester:
      # The chart makes three zones. With claims, only a scale-down is drained.
      persistence: {enabled: true}
      podLabels:
        drainwell.dev/enabled: "true"
      podAnnotations:
        drainwell.dev/preset: loki
program:
  name: loki
  config: {flags: [-config.file]}
needs:
  - that: The pods are ingesters.
    test: values('-target', 'target').exists(target, target in ['ingester', 'write', 'all']) || !isSet('-target', 'target')
    fix: Give the label and the name in the values ingester.podLabels and ingester.podAnnotations only.
  - that: They read from Kafka.
    for: [on-prepare]
    test: setting('-ingester.kafka-ingestion-enabled', 'ingester.kafka_ingestion.enabled', 'false') == 'true'
    fix: Use the preset loki-classic, or set the value loki.structuredConfig.ingester.kafka_ingestion.enabled to true, and the other values for Kafka.
  - that: HTTP is on port 3100.
    for: [on-prepare, drained-when, on-seal, on-cancel, on-start]
    test: setting('-server.http-listen-port', 'server.http_listen_port', '3100') == '3100'
    fix: Set the value loki.server.http_listen_port to 3100.
  - that: It has a folder for its shutdown marker.
    for: [on-seal, on-cancel]
    test: isSet('-common.path-prefix', 'common.path_prefix', '-ingester.shutdown-marker-path', 'ingester.shutdown_marker_path')
    fix: Set the value loki.commonConfig.path_prefix.
  - that: Zones share partitions, so with several the pods have claims, and only a scale-down is drained.
    for: [on-prepare]
    test: >-
      claims && drains.all(cause, cause == 'scale-down')
      || setting('-ingester.availability-zone', 'ingester.lifecycler.availability_zone', '') in ['', 'zone-default']
      || !('rollout-group' in labels) && unseen('nothing shows whether there are other zones')
    fix: Set the value ingester.persistence.enabled to true, and leave drainwell.dev/drain-on out.
  - that: ingester.chunk_retain_period is 0, its default with TSDB, or is shorter than the delay.
    for: [drained-when]
    level: warning
    test: >-
      [seconds(setting('-ingester.chunks-retain-period', 'ingester.chunk_retain_period', '0'))]
        .all(period, period == 0.0 || period < delay)
    fix: Lower the value loki.ingester.chunk_retain_period, or raise drainwell.dev/delay.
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

summary: Stays until it has stored all of its Kafka partition. The partition's live-store waits for that.
run-against: Tempo 3.0.3
chart:
  name: tempo-distributed
  version: 3.3.0
  values: |
    # Pass the values of the preset tempo too.
    blockBuilder:
      podLabels:
        drainwell.dev/enabled: "true"
      podAnnotations:
        drainwell.dev/preset: tempo-block-builder
program:
  name: tempo
  config: {flags: [-config.file]}
needs:
  - that: The pods are block-builders.
    test: setting('-target', 'target', 'all') == 'block-builder'
    fix: Give the label and the name in the values blockBuilder.podLabels and blockBuilder.podAnnotations only.
  - that: HTTP is on port 3200.
    for: [drained-when]
    test: setting('-server.http-listen-port', 'server.http_listen_port', '3200') == '3200'
    fix: Set the value server.httpListenPort to 3200.
  - that: Each block-builder reads one partition.
    test: >-
      isSet('-block-builder.assigned-partitions') || size(each('block_builder.assigned_partitions')) > 0
      ? unseen('its partitions are assigned by name')
      : setting('-block-builder.partitions-per-instance', 'block_builder.partitions_per_instance', '0') == '1'
    fix: Set the value blockBuilder.config.partitions_per_instance to 1.
  - that: The live-stores have the preset tempo, and you scale both to the same size at the same time.
keys:
  # Time for the live-store to stop the partition's writes, and for the lag to be measured again, which takes a minute.
  delay: 10m
  # A pod that replaces another goes on from the same offset.
  drain-on: scale-down
  group: tempo
  ingest-ports: none
  drained-when: |
    - http: GET :3200/metrics
      expect: metric('tempo_ingest_group_partition_lag') == 0
      after-prepare: true

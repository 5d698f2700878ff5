summary: Stays until it has stored all of its Kafka partition. The partition's live-store waits for that.
run-against: Tempo 3.0.3
needs:
  - Each block-builder reads one partition, and has HTTP on port 3200, as in the chart tempo-distributed.
  - The live-stores have the preset tempo, and you scale both to the same size at the same time.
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

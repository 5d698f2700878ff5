# Values to add to the chart grafana/loki, in Distributed mode, for ingesters that read from Kafka.
# Written from the chart and the source. Not run against Loki.
ingester:
  podLabels:
    drainwell.dev/enabled: "true"
  podAnnotations:
    # A drained update would take the whole delay for each pod.
    drainwell.dev/drain-on: scale-down
    # Longer than query_ingesters_within.
    drainwell.dev/delay: 4h
    # Marks the partition inactive. Loki spells its paths with underscores.
    drainwell.dev/on-prepare: POST :http-metrics/ingester/prepare_partition_downscale
    # Answers 500 unless -ingester.shutdown-marker-path is set.
    drainwell.dev/on-seal: POST :http-metrics/ingester/prepare_shutdown
    drainwell.dev/on-cancel: DELETE :http-metrics/ingester/prepare_shutdown, DELETE :http-metrics/ingester/prepare_partition_downscale
    # Reopens the partition that an earlier scale-down left inactive.
    drainwell.dev/on-start: DELETE :http-metrics/ingester/prepare_partition_downscale

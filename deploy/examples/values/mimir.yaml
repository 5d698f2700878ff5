# Values to add to the chart grafana/mimir-distributed, with ingest storage, which is its default since 6.0.
# Written from the chart and the source. Not run against Mimir.
ingester:
  podLabels:
    drainwell.dev/enabled: "true"
  podAnnotations:
    # A drained update would take the whole delay for each pod, and stop writes to a partition that other zones share.
    drainwell.dev/drain-on: scale-down
    # Longer than -querier.query-store-after, so that queriers have turned to the store for what this pod holds.
    drainwell.dev/delay: 13h
    # Marks the partition inactive. Here prepare-instance-ring-downscale answers 405.
    drainwell.dev/on-prepare: POST :http-metrics/ingester/prepare-partition-downscale
    # Makes it flush and leave the ring when it is stopped. Its DELETE always answers 405, so a cancel in the moment
    # between the seal and the removal reopens the partition and leaves this marker set.
    drainwell.dev/on-seal: POST :http-metrics/ingester/prepare-shutdown
    drainwell.dev/on-cancel: DELETE :http-metrics/ingester/prepare-partition-downscale
    # Reopens the partition that an earlier scale-down left inactive.
    drainwell.dev/on-start: DELETE :http-metrics/ingester/prepare-partition-downscale

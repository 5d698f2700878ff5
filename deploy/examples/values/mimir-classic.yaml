# Values to add to the chart grafana/mimir-distributed, for ingesters without ingest storage.
# Written from the chart and the source. Not run against Mimir; the cluster tests run the hooks against a stand-in.
ingester:
  podLabels:
    drainwell.dev/enabled: "true"
  podAnnotations:
    # A drained update would take the whole delay for each pod.
    drainwell.dev/drain-on: scale-down
    # Longer than -querier.query-store-after, so that queriers have turned to the store for what this pod holds.
    drainwell.dev/delay: 13h
    # Distributors find ingesters through the ring, so no port is gated. This makes the ingester read-only there.
    drainwell.dev/on-prepare: POST :http-metrics/ingester/prepare-instance-ring-downscale
    # Makes it flush and leave the ring when it is stopped.
    drainwell.dev/on-seal: POST :http-metrics/ingester/prepare-shutdown
    drainwell.dev/on-cancel: DELETE :http-metrics/ingester/prepare-shutdown, DELETE :http-metrics/ingester/prepare-instance-ring-downscale
    # Reopens a ring entry that an earlier scale-down left read-only.
    drainwell.dev/on-start: DELETE :http-metrics/ingester/prepare-instance-ring-downscale

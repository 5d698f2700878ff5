# Values to add to the chart tempo-distributed, for the live-stores of Tempo 3.
# Written from the source. Not run against Tempo.
liveStore:
  podLabels:
    drainwell.dev/enabled: "true"
  podAnnotations:
    # A drained update would take the whole delay for each pod.
    drainwell.dev/drain-on: scale-down
    # Longer than queriers ask live-stores for recent traces.
    drainwell.dev/delay: 1h
    # Marks the partition inactive.
    drainwell.dev/on-prepare: POST :http-metrics/live-store/prepare-partition-downscale
    # Despite its name, this only sets a marker for the shutdown. It is refused while the partition is active.
    drainwell.dev/on-seal: POST :http-metrics/live-store/prepare-downscale
    drainwell.dev/on-cancel: DELETE :http-metrics/live-store/prepare-downscale, DELETE :http-metrics/live-store/prepare-partition-downscale
    # Reopens the partition that an earlier scale-down left inactive.
    drainwell.dev/on-start: DELETE :http-metrics/live-store/prepare-partition-downscale

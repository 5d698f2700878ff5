# Values to add to the chart tempo-distributed, for the live-stores of Tempo 3.
# Written from the source. Not run against Tempo.
liveStore:
  podLabels:
    drainwell.dev/enabled: "true"
  podAnnotations:
    # Keep this. A drained update would run on-prepare in every pod, and nothing undoes that in the replacement.
    # Caution: after a scale-down, a pod that you add again may find its partition inactive,
    # and take no writes. Send it DELETE /live-store/prepare-partition-downscale.
    drainwell.dev/drain-on: scale-down
    # Longer than queriers ask live-stores for recent traces.
    drainwell.dev/delay: 1h
    # Marks the partition inactive.
    drainwell.dev/on-prepare: POST :http-metrics/live-store/prepare-partition-downscale
    # Despite its name, this only sets a marker for the shutdown. It is refused while the partition is active.
    drainwell.dev/on-seal: POST :http-metrics/live-store/prepare-downscale
    drainwell.dev/on-cancel: DELETE :http-metrics/live-store/prepare-downscale, DELETE :http-metrics/live-store/prepare-partition-downscale

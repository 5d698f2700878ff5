# Values to add to the chart open-telemetry/opentelemetry-collector, in deployment or statefulset mode.
# Written from the chart and the documentation. Not run against the Collector.
podLabels:
  drainwell.dev/enabled: "true"
podAnnotations:
  # Longer than the batch processor's timeout: what waits there is in no queue yet.
  drainwell.dev/delay: 1m
  # The chart's Service targets these ports by number, so the ports themselves are redirected.
  # List every receiver that you use; the chart also opens Jaeger's and Zipkin's unless you turn them off.
  drainwell.dev/ingest-ports: 4317, 4318
  drainwell.dev/intercept: redirect
  # The Collector's own metrics must be on, and an exporter must have a sending_queue.
  # An exporter that gives up empties its queue too. Add the counters of the other signals that you send.
  drainwell.dev/drained-when: |
    - http: GET :8888/metrics
      expect: metric('otelcol_exporter_queue_size') == 0
      losses: metric('otelcol_exporter_send_failed_spans', 0)

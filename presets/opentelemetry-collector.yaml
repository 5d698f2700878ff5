summary: Hands telemetry to the other pods, and stays until its exporters' queues are empty.
run-against: OpenTelemetry Collector 0.159.0
needs:
  - Its own metrics are on port 8888, as in the chart opentelemetry-collector, and each exporter has a sending_queue.
  - Each exporter has retry_on_failure.max_elapsed_time 0s. By default it drops data after 5 minutes of an outage, which Drainwell can only report.
  - The namespace allows an init container with NET_ADMIN, since the chart's Service targets the ports by number.
  - Any pod may take any request. With tail sampling, set late-writes to refuse, and the delay to more than decision_wait.
keys:
  # What waits in the batch processor is in no queue yet, so this must be longer than its timeout.
  delay: 10s
  # The default of 30 s is no longer than one of its pauses between retries.
  delete-grace: 2m
  # The TCP ports of the chart's receivers: OTLP, Jaeger and Zipkin. Jaeger's UDP port cannot be gated.
  ingest-ports: 4317, 4318, 14250, 14268, 9411
  intercept: redirect
  # The chart's Service selects closed pods too.
  late-writes: forward
  # The queue's size includes the requests that are being retried. A counter appears with its first failure.
  drained-when: |
    - http: GET :8888/metrics
      expect: metric('otelcol_exporter_queue_size') == 0
      losses: >-
        metric('otelcol_exporter_send_failed_spans', 0)
        + metric('otelcol_exporter_send_failed_log_records', 0)
        + metric('otelcol_exporter_send_failed_metric_points', 0)
        + metric('otelcol_exporter_send_failed_spans_total', 0)
        + metric('otelcol_exporter_send_failed_log_records_total', 0)
        + metric('otelcol_exporter_send_failed_metric_points_total', 0)

summary: Moves forward connections to the other pods, and stays until its buffers are empty.
run-against: Fluentd 1.18.0
chart:
  name: fluentd-aggregator
  version: 1.0.0
  values: |
    podLabels:
      drainwell.dev/enabled: "true"
    podAnnotations:
      drainwell.dev/preset: fluentd
needs:
  - that: A forward source listens on 24224 without TLS.
    for: [ingest-ports]
  - that: The sources prometheus and prometheus_output_monitor serve its metrics on 24231, as they do in the chart.
    for: [drained-when]
  - that: It has one worker. Each further one has metrics of its own, on the next port.
    for: [drained-when]
  - that: Each buffer is flushed within delete-grace, or at shutdown. Otherwise a deleted pod can run out of time.
keys:
  # The buffers' metrics are renewed every 5 s, so an earlier reading may be from before the last record.
  delay: 10s
  # The default flush_interval is a minute.
  delete-grace: 90s
  ingest-ports: 24224/tcp
  # The chart's Service selects closed pods too.
  late-writes: forward
  # Only an output with a buffer has the first series, and the second shows that the monitor runs.
  drained-when: |
    - http: GET :24231/metrics
      expect: metric('fluentd_output_status_buffer_total_bytes', 0) == 0 && metric('fluentd_output_status_emit_count') >= 0

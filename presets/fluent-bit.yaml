summary: Moves forward connections to the other pods, and stays until it holds no chunk.
run-against: Fluent Bit 5.1.1
needs:
  - A forward input listens on 24224 without TLS, as in the chart fluent-bit-aggregator. Under intercept port, that container port also has a name.
  - Its HTTP server is on port 2020, as in that chart, and the service has storage.metrics on.
  - Each output has retry_limit no_limits. By default it drops a chunk after one retry, which Drainwell can only report.
keys:
  # The storage metrics are renewed every 5 s, so an earlier reading may be from before the last record.
  delay: 10s
  ingest-ports: 24224/tcp
  # The chart's Service selects closed pods too.
  late-writes: forward
  drained-when: |
    - http: GET :2020/api/v2/metrics/prometheus
      expect: metric('fluentbit_input_storage_chunks') == 0
      losses: metric('fluentbit_output_dropped_records_total')

summary: Hands telemetry to the other pods, and stays until its exporters' queues are empty.
run-against: OpenTelemetry Collector 0.159.0
chart:
  name: opentelemetry-collector
  version: 0.170.0
  values: |
    podLabels:
      drainwell.dev/enabled: "true"
    podAnnotations:
      drainwell.dev/preset: opentelemetry-collector
    # The chart's only exporter, debug, sends nothing. If you have exporters, give each of them this retry instead.
    config:
      exporters:
        otlp_http:
          endpoint: http://backend.example:4318
          retry_on_failure: {max_elapsed_time: 0s}
      service:
        pipelines:
          logs: {exporters: [otlp_http]}
          metrics: {exporters: [otlp_http]}
          traces: {exporters: [otlp_http]}
program:
  name: otelcol(-[a-z0-9]+)?
  config: {flags: [--config], overridden-by: [--set]}
needs:
  - that: Its own metrics are on port 8888.
    for: [drained-when]
    test: >-
      setting('service.telemetry.metrics.level', '') != 'none' && (
        isSet('service.telemetry.metrics.readers')
        ? '8888' in values('service.telemetry.metrics.readers.*.pull.exporter.prometheus.port')
        : setting('service.telemetry.metrics.address', ':8888').endsWith(':8888'))
    fix: Give the value config.service.telemetry.metrics a pull reader on that port, and a level other than none.
  # An exporter that is not in `exporters` is a connector.
  - that: A pipeline has an exporter with a sending_queue, which the check reads.
    for: [drained-when]
    test: >-
      values('service.pipelines.*.exporters').exists(name, isSet('exporters.' + name) && (
        isSet('exporters.' + name + '.sending_queue') || name.startsWith('otlp')
        ? setting('exporters.' + name + '.sending_queue.enabled', 'true') == 'true'
        : !name.matches('^(debug|nop)(/|$)') && unseen("an exporter's defaults are not known")))
    fix: Add one such as otlp_http to the value config.exporters, and name it in config.service.pipelines.
  - that: Behind a batch processor, no exporter has its sending_queue switched off. The check would not see what that one holds.
    for: [drained-when]
    test: >-
      each('service.pipelines').all(pipeline, !values(pipeline + '.processors').exists(name, name.matches('^batch(/|$)'))
        || values(pipeline + '.exporters').all(name, name.matches('^debug(/|$)')
          || setting('exporters.' + name + '.sending_queue.enabled', 'true') == 'true'))
    fix: Remove sending_queue.enabled from each of the value config.exporters.
  - that: Each exporter retries without a limit. By default it drops data after 5 minutes of an outage, which Drainwell can only report.
    level: warning
    test: >-
      values('service.pipelines.*.exporters').all(name, !isSet('exporters.' + name) || name.matches('^(debug|nop)(/|$)')
        || setting('exporters.' + name + '.retry_on_failure.enabled', 'true') == 'true'
          && seconds(setting('exporters.' + name + '.retry_on_failure.max_elapsed_time', '5m')) == 0.0
        || !name.startsWith('otlp') && unseen("an exporter's defaults are not known"))
    fix: Set retry_on_failure.max_elapsed_time to 0s in each of the value config.exporters.
  - that: The delay is longer than the batch processor's timeout, and than tail sampling's decision_wait.
    test: >-
      values('service.pipelines.*.processors').all(name,
        name.matches('^batch(/|$)') ? seconds(setting('processors.' + name + '.timeout', '0')) <= delay
        : !name.matches('^tail_sampling(/|$)') || seconds(setting('processors.' + name + '.decision_wait', '30s')) < delay)
    fix: Raise drainwell.dev/delay in the value podAnnotations.
  - that: Any pod may take any request, which is not so with tail sampling.
    for: [late-writes]
    level: warning
    test: "!values('service.pipelines.*.processors').exists(name, name.matches('^tail_sampling(/|$)'))"
    fix: Set drainwell.dev/late-writes to refuse in the value podAnnotations.
keys:
  # What waits in the batch processor is in no queue yet, so this must be longer than its timeout.
  delay: 10s
  # The default of 30 s is no longer than one of its pauses between retries.
  delete-grace: 2m
  # The TCP ports of the chart's receivers: OTLP, Jaeger and Zipkin. Jaeger's UDP port cannot be gated.
  ingest-ports: 4317, 4318, 14250, 14268, 9411
  # The chart's Service targets the ports by number. The namespace must allow an init container with NET_ADMIN.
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

summary: Moves forward connections to the other pods, and stays until it holds no chunk.
run-against: Fluent Bit 5.1.1
chart:
  name: fluent-bit-aggregator
  version: 1.1.1
  values: |
    podLabels:
      drainwell.dev/enabled: "true"
    podAnnotations:
      drainwell.dev/preset: fluent-bit
program:
  name: fluent-bit
  config: {flags: [--config, -c], format: fluent-bit}
needs:
  - that: A forward input listens on 24224 without TLS.
    for: [ingest-ports]
    test: >-
      each('pipeline.inputs').exists(input, setting(input + '.name', '') == 'forward'
        && setting(input + '.port', '24224') == '24224' && !(setting(input + '.tls', 'off') in ['on', 'true', 'yes']))
      || isSet('--input', '-i') && unseen('an input is given by flags')
    fix: Add it to the value config.pipeline.inputs. For an agent that reads files, use the preset fluent-bit-agent.
  - that: Its HTTP server is on port 2020.
    for: [drained-when]
    test: >-
      setting('--http', '--http_server', '-H', 'service.http_server', 'off') in ['on', 'true', 'yes']
      && setting('--http_port', '-P', 'service.http_port', '2020') == '2020'
    fix: Switch http_server on, and set http_port to 2020, which is the value service.httpPort.
  - that: Its storage metrics are on, as they are by default.
    for: [drained-when]
    test: setting('service.storage.metrics', 'on') in ['on', 'true', 'yes']
    fix: Remove storage.metrics from the value config.service.
  - that: Each output retries without a limit. By default it drops a chunk after one retry, which Drainwell can only report.
    level: warning
    test: >-
      each('pipeline.outputs').all(output, setting(output + '.name', '') in ['stdout', 'null']
        || setting(output + '.retry_limit', '1') in ['no_limits', 'false', 'off'])
    fix: Set retry_limit to no_limits in each of the value config.pipeline.outputs.
keys:
  # The storage metrics are renewed every 5 s, so an earlier reading may be from before the last record.
  delay: 10s
  # Under intercept port, that container port needs a name.
  ingest-ports: 24224/tcp
  # The chart's Service selects closed pods too.
  late-writes: forward
  drained-when: |
    - http: GET :2020/api/v2/metrics/prometheus
      expect: metric('fluentbit_input_storage_chunks') == 0
      losses: metric('fluentbit_output_dropped_records_total')

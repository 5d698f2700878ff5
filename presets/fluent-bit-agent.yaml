summary: Stays until no chunk waits to be sent again. The next pod on its node reads on from where it stopped.
run-against: Fluent Bit 5.1.1
chart:
  name: fluent-bit
  version: 0.58.1
  values: |
    podLabels:
      drainwell.dev/enabled: "true"
    podAnnotations:
      drainwell.dev/preset: fluent-bit-agent
    config:
      # The chart's own inputs, each with a DB on the node.
      inputs: |
        [INPUT]
            Name tail
            Path /var/log/containers/*.log
            multiline.parser docker, cri
            Tag kube.*
            Mem_Buf_Limit 5MB
            Skip_Long_Lines On
            DB /var/log/fluent-bit-containers.db

        [INPUT]
            Name systemd
            Tag host.*
            Systemd_Filter _SYSTEMD_UNIT=kubelet.service
            Read_From_Tail On
            DB /var/log/fluent-bit-systemd.db
program:
  name: fluent-bit
  config: {flags: [--config, -c], format: fluent-bit}
needs:
  - that: Each input that reads files or the journal has a DB. Otherwise the next pod skips what was written while none ran.
    test: >-
      each('pipeline.inputs').all(input, !(setting(input + '.name', '') in ['tail', 'systemd']) || isSet(input + '.db'))
    fix: Give each of them a DB under /var/log, in the value config.inputs.
  - that: Its HTTP server is on port 2020.
    for: [drained-when]
    test: >-
      setting('--http', '--http_server', '-H', 'service.http_server', 'off') in ['on', 'true', 'yes']
      && setting('--http_port', '-P', 'service.http_port', '2020') == '2020'
    fix: Switch HTTP_Server on in the value config.service, and set the value metricsPort to 2020.
  - that: Its storage metrics are on, as they are by default.
    for: [drained-when]
    test: setting('service.storage.metrics', 'on') in ['on', 'true', 'yes']
    fix: Remove storage.metrics from the value config.service.
  - that: Each output retries without a limit. By default it drops a chunk after one retry, which Drainwell can only report.
    level: warning
    test: >-
      each('pipeline.outputs').all(output, setting(output + '.name', '') in ['stdout', 'null']
        || setting(output + '.retry_limit', '1') in ['no_limits', 'false', 'off'])
    fix: Set Retry_Limit to False in each of the value config.outputs.
keys:
  # The storage metrics are renewed every 5 s.
  delay: 10s
  # The pause before a retry grows with the outage.
  delete-grace: 2m
  # Nothing stops it from reading files.
  ingest-ports: none
  # It always has a new chunk, which it sends when it is stopped. A busy one is being sent, or waits for a retry.
  drained-when: |
    - http: GET :2020/api/v2/metrics/prometheus
      expect: metric('fluentbit_input_storage_chunks_busy') == 0
      losses: metric('fluentbit_output_dropped_records_total')

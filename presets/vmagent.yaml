summary: Hands pushes to the other pods, and stays until every block has reached the remote storage.
run-against: vmagent 1.150.0
chart:
  name: victoria-metrics-agent
  version: 0.46.0
  values: |
    podLabels:
      drainwell.dev/enabled: "true"
    podAnnotations:
      drainwell.dev/preset: vmagent
program:
  name: vmagent(-prod)?
# The chart has it read each flag from the environment too, with the prefix VM_.
needs:
  - that: It listens on 8429.
    for: [ingest-ports, drained-when]
    test: >-
      !isSet('-httpListenAddr', '$VM_httpListenAddr')
      || values('-httpListenAddr', '$VM_httpListenAddr').exists(address, address.endsWith(':8429'))
    fix: Set the value extraArgs.httpListenAddr to :8429.
  - that: Its metrics need no TLS, password or path prefix.
    for: [drained-when]
    test: >-
      setting('-tls', '$VM_tls', 'false').contains('false')
      && setting('-httpAuth.username', '$VM_httpAuth_username', '') == ''
      && setting('-metricsAuthKey', '$VM_metricsAuthKey', '') == ''
      && setting('-http.pathPrefix', '$VM_http_pathPrefix', '') in ['', '/']
    fix: Write drainwell.dev/drained-when in the value podAnnotations, with tls, headers or that path.
  - that: The delay is at least two flush intervals, since the check sees only what has been flushed.
    level: warning
    test: 2.0 * seconds(setting('-remoteWrite.flushInterval', '$VM_remoteWrite_flushInterval', '1s')) <= delay
    fix: Raise drainwell.dev/delay in the value podAnnotations.
  - that: Any pod may take any push, which is not so with stream aggregation.
    for: [late-writes]
    level: warning
    test: "!isSet('-streamAggr.config', '-remoteWrite.streamAggr.config')"
    fix: In the value podAnnotations, set drainwell.dev/late-writes to refuse, and the delay to more than the aggregation's interval.
keys:
  # Samples wait for up to two -remoteWrite.flushInterval before they become a block.
  delay: 5s
  # Under intercept port, that container port needs a name.
  ingest-ports: "8429"
  # The chart's Service selects closed pods too.
  late-writes: forward
  # The pending gauge leaves out the blocks that are being sent or retried, so those are counted: what was made, with
  # what came off the disk and without what went onto it. A restart and a full disk then leave the sum right.
  drained-when: |
    - http: GET :8429/metrics
      expect: metric('vmagent_remotewrite_pending_data_bytes') == 0
      losses: metric('vmagent_remotewrite_packets_dropped_total') + metric('vm_persistentqueue_blocks_dropped_total')
    - http: GET :8429/metrics
      expect: >-
        metric('vmagent_remotewrite_block_size_rows_count', 0)
        + metric('vm_persistentqueue_blocks_read_total')
        - metric('vm_persistentqueue_blocks_written_total')
        - metric('vm_persistentqueue_blocks_dropped_total')
        <= metric('vmagent_remotewrite_blocks_sent_total') + metric('vmagent_remotewrite_packets_dropped_total')

summary: Hands pushes to the other pods, and stays until every block has reached the remote storage.
run-against: vmagent 1.140.0
needs:
  - It listens on 8429 without TLS or a password, as in the chart victoria-metrics-agent. Under intercept port, that container port also has a name.
  - Any pod may take any push. With stream aggregation, set late-writes to refuse, and the delay to more than its interval.
keys:
  # Samples wait for up to two -remoteWrite.flushInterval before they become a block.
  delay: 5s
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

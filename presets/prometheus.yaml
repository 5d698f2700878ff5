summary: Hands pushes to the other pods, and stays until remote write has caught up. Its own storage goes with it.
run-against: Prometheus 3.14.0 and 2.42.0
needs:
  - It listens on 9090 without TLS, a password or a route prefix, as in the chart prometheus with server.statefulSet.enabled.
  - It has exactly one remote_write, and the samples are kept there.
  - The namespace allows an init container with NET_ADMIN, since the chart's Service targets the port by number.
keys:
  # Longer than the check's 40 s, so that an ordinary drain is not reported as blocked.
  delay: 45s
  delete-grace: 2m
  ingest-ports: "9090"
  intercept: redirect
  # Queries are POSTs too.
  ingest-routes: POST /api/v1/write, POST /api/v1/otlp/*
  # The chart's Service selects closed pods too.
  late-writes: forward
  # One that scrapes never has an empty queue, and sends the last few seconds when it is stopped. So it is drained when
  # it is no further behind than that, and its backend is answering: a send that hangs is retried after 30 s.
  drained-when: |
    - http: GET :9090/metrics
      expect: >-
        metric('prometheus_remote_storage_highest_timestamp_in_seconds')
        <= metric('prometheus_remote_storage_queue_highest_sent_timestamp_seconds') + 10.0
      losses: metric('prometheus_remote_storage_samples_failed_total')
      timeout: 30s
    - http: GET :9090/metrics
      unchanged: metric('prometheus_remote_storage_samples_retried_total')
      for: 40s
      # One slow answer would start the count again.
      timeout: 30s

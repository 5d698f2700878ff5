summary: Hands pushes to the other pods, and stays until remote write has caught up. Its own storage goes with it.
run-against: Prometheus 3.14.0 and 2.42.0
chart:
  name: prometheus
  version: 29.27.0
  values: |
    server:
      podLabels:
        drainwell.dev/enabled: "true"
      podAnnotations:
        drainwell.dev/preset: prometheus
      remoteWrite:
        - url: http://storage.example/api/v1/write
program:
  name: prometheus
  config: {flags: [--config.file]}
needs:
  - that: It listens on 9090 without TLS, a password or a route prefix.
    for: [ingest-ports, drained-when]
    test: >-
      (!isSet('--web.listen-address') || values('--web.listen-address').exists(address, address.endsWith(':9090')))
      && (isSet('--web.route-prefix') ? setting('--web.route-prefix', '') in ['', '/']
        : !setting('--web.external-url', '').matches('^([a-z]+://[^/]*)?/[^/]'))
      && (!isSet('--web.config.file') || unseen('its web.config.file may ask for TLS or a password'))
    fix: Remove the value server.prefixURL, the path of server.baseURL, and any web.listen-address.
  # The check sums over all queues, so with two it would pass however far behind they were.
  - that: It has exactly one remote_write.
    for: [drained-when]
    test: size(each('remote_write')) == 1
    fix: Give the value server.remoteWrite one entry.
  - that: The samples are kept where it writes them.
keys:
  # Longer than the check's 40 s, so that an ordinary drain is not reported as blocked.
  delay: 45s
  delete-grace: 2m
  ingest-ports: "9090"
  # The chart's Service targets the port by number. The namespace must allow an init container with NET_ADMIN.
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

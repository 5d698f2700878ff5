# Values to add to the chart vector/vector, in the role Aggregator or Stateless-Aggregator.
# Written from the chart and the documentation. Not run against Vector.
podLabels:
  drainwell.dev/enabled: "true"
podAnnotations:
  # Longer than the interval of the internal metrics, and than any transform holds an event.
  drainwell.dev/delay: 1m
  # The vector source is gRPC; the fluent and logstash sources are raw streams. List the sources that you use.
  # The chart's Service targets them by number, so this must be redirect whatever the install's default is.
  drainwell.dev/ingest-ports: 6000, 24224/tcp, 5044/tcp
  drainwell.dev/intercept: redirect
  # The chart's Service selects closed pods too.
  drainwell.dev/late-writes: forward
  # The sink needs `buffer: {type: disk}`. A memory buffer's gauge falls when the sink takes an event, and so reads 0
  # while the sink is still retrying it; a disk buffer's falls when the event is acknowledged.
  # Needs an internal_metrics source that feeds a prometheus_exporter sink on 9090. Name your own sink here: the
  # exporter's buffer keeps filling. Older releases call the metric vector_buffer_events.
  drainwell.dev/drained-when: metric :9090/metrics vector_buffer_size_events{component_id="my_sink"} <= 0

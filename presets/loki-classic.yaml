summary: For Loki without Kafka. One ingester at a time leaves the ring, and stays until its chunks are in the object store.
run-against: Loki 3.7.6
chart:
  name: loki
  version: 18.11.0
  values: |
    # For deploymentMode Distributed.
    ingester:
      # With claims, only a scale-down is drained. Without them, an update takes the whole delay for each pod.
      persistence: {enabled: true}
      podLabels:
        drainwell.dev/enabled: "true"
      podAnnotations:
        drainwell.dev/preset: loki-classic
program:
  name: loki
  config: {flags: [-config.file]}
needs:
  - that: The pods are ingesters.
    test: values('-target', 'target').exists(target, target in ['ingester', 'write', 'all']) || !isSet('-target', 'target')
    fix: Give the label and the name in the values ingester.podLabels and ingester.podAnnotations only.
  - that: They take writes from the distributors, and not from Kafka.
    for: [on-seal]
    test: setting('-ingester.kafka-ingestion-enabled', 'ingester.kafka_ingestion.enabled', 'false') == 'false'
    fix: Use the preset loki.
  - that: HTTP is on port 3100.
    for: [on-prepare, drained-when, on-seal, on-cancel]
    test: setting('-server.http-listen-port', 'server.http_listen_port', '3100') == '3100'
    fix: Set the value loki.server.http_listen_port to 3100.
  - that: The ingesters have claims, so that an update or an eviction needs no drain.
    level: warning
    test: claims || !setting('-target', 'target', 'all').matches('ingester|write|all')
    fix: Set the value ingester.persistence.enabled to true.
keys:
  # An ingester uploads its index when it is stopped, and queriers fetch that within 5 minutes. Until then the other
  # replicas answer for it. The delay keeps the pods of one zone that far apart, and the gap those of different zones.
  delay: 10m
  max-draining: "1"
  group: loki-ingester
  group-gap: 6m
  # Time to flush.
  delete-grace: 3m
  # Without Kafka, Loki cannot stop writes and then resume them. So the pod takes writes until its seal, and this flush
  # only shows that the store works before that. A flush that fails is tried again within a minute.
  on-prepare: POST :3100/flush
  drained-when: |
    - http: GET :3100/metrics
      expect: metric('loki_ingester_flush_queue_length') == 0
      unchanged: metric('loki_ingester_chunks_flush_failures_total')
      for: 65s
  # Takes it off the ring, and flushes until the store has every chunk. A second call is answered with 503.
  on-seal: |
    - http: GET :3100/services
      expect: body.matches('(?m)^ingester => (Running|Stopping|Terminated)')
    - http: POST :3100/ingester/shutdown?flush=true&delete_ring_tokens=true&terminate=false
      expect: status == 204 || status == 503
    - http: GET :3100/services
      expect: body.matches('(?m)^ingester => Terminated')
  # Fails, and so keeps the pod closed, if the seal has stopped the ingester.
  on-cancel: GET :3100/ready

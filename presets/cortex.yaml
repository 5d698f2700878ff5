summary: Turns read-only in the ring, ships its blocks, and answers queries until the store-gateways have taken over.
run-against: Cortex 1.21.1
chart:
  name: cortex
  version: 3.3.4
  values: |
    ingester:
      # With claims, only a scale-down is drained. A Deployment's update would take the whole delay for each pod.
      statefulSet: {enabled: true}
      podLabels:
        drainwell.dev/enabled: "true"
      podAnnotations:
        drainwell.dev/preset: cortex
program:
  name: cortex
  config: {flags: [-config.file]}
needs:
  - that: The pods are ingesters.
    test: values('-target', 'target').exists(target, target in ['ingester', 'all']) || !isSet('-target', 'target')
    fix: Give the label and the name in the values ingester.podLabels and ingester.podAnnotations only.
  - that: It is Cortex 1.19 or later, which can be read-only.
    for: [on-prepare, on-cancel, on-start]
    test: >-
      image.matches(':v[0-9]') ? !image.matches(':v(0|1[.][0-9]|1[.]1[0-8])[.]') : unseen('the image has no version')
    fix: Raise the value image.tag.
  - that: HTTP is on port 8080.
    for: [on-prepare, drained-when, on-seal, on-cancel, on-start]
    test: setting('-server.http-listen-port', 'server.http_listen_port', '80') == '8080'
    fix: Set the value config.server.http_listen_port to 8080.
  - that: Within the delay, queriers turn to the store for a new sample, and find a new block there.
    test: >-
      seconds(setting('-querier.query-store-after', 'querier.query_store_after', '0')) <= delay
      && 3.0 * seconds(setting('-blocks-storage.bucket-store.sync-interval', 'blocks_storage.bucket_store.sync_interval', '15m')) <= delay
    fix: >-
      Raise drainwell.dev/delay in the value ingester.annotations to at least config.querier.query_store_after, and to
      three times config.blocks_storage.bucket_store.sync_interval.
  - that: The ingesters have claims, so that an update or an eviction needs no drain.
    level: warning
    test: claims || !setting('-target', 'target', 'all').matches('ingester|all')
    fix: Set the values ingester.statefulSet.enabled and ingester.persistentVolume.enabled to true.
keys:
  # This is how long an ingester keeps a block by default, and so the most that query_store_after can be.
  delay: 6h
  # Time to ship what is in memory.
  delete-grace: 2m
  # Every zone's release joins one group, in which one ingester at a time is down.
  group: cortex-ingester
  max-unavailable: "1"
  # Each hook waits for /ready, since a change of mode would cut short the joining of the ring, and leave no tokens.
  # The delay counts from the end of this one, and so from when the store has the blocks.
  on-prepare: |
    - GET :8080/ready
    - POST :8080/ingester/mode?mode=READONLY
    - POST :8080/ingester/flush?wait=true
    - http: GET :8080/metrics
      expect: metric('cortex_ingester_oldest_unshipped_block_timestamp_seconds') == 0
  # Distributors hear of the mode by gossip, so a few samples come after the first flush.
  drained-when: |
    - http: POST :8080/ingester/flush?wait=true
      timeout: 5m
      after-prepare: true
    - http: GET :8080/metrics
      expect: >-
        metric('cortex_ingester_memory_series') == 0
        && metric('cortex_ingester_oldest_unshipped_block_timestamp_seconds') == 0
  # Takes it off the ring, which a restart need not do.
  on-seal: POST :8080/ingester/shutdown
  on-cancel: GET :8080/ready, POST :8080/ingester/mode?mode=ACTIVE
  # A tokens file keeps the mode for the next pod on the same claim.
  on-start: GET :8080/ready, POST :8080/ingester/mode?mode=ACTIVE

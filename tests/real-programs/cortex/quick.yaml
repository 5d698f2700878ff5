# What every release gets on top of the chart's defaults: a folder as the object store, and seconds for its minutes.
image: {repository: localhost/cortex, tag: test}
config:
  blocks_storage:
    backend: filesystem
    filesystem: {dir: /store}
    tsdb: {ship_interval: 2s}
    # A querier looks for a new index only once a minute, so it scans the store instead.
    bucket_store: {sync_interval: 5s, ignore_deletion_mark_delay: 2s, bucket_index: {enabled: false}}
  # Until the zones' blocks are merged, a query of the store can show the gap that a restart left in one of them.
  compactor: {compaction_interval: 4s, data_dir: /data/compactor}
  ingester:
    lifecycler:
      join_after: 2s
      observe_period: 1s
      min_ready_duration: 1s
      final_sleep: 2s
      ring: {zone_awareness_enabled: true}
  memberlist: {abort_if_cluster_join_fails: false, rejoin_interval: 10s}
  server: {log_level: warn}
distributor: &front
  replicas: 1
  nodeSelector: {kubernetes.io/hostname: local}
  resources: &resources {requests: {cpu: 40m}}
  startupProbe: {initialDelaySeconds: 0, periodSeconds: 2, failureThreshold: 100}
  readinessProbe: &probe {periodSeconds: 2, timeoutSeconds: 10}
  livenessProbe: null
querier: *front
store_gateway: &unclaimed
  <<: *front
  persistentVolume: {enabled: false}
compactor:
  <<: *unclaimed
  startupProbe: null
ingester:
  resources: *resources
  readinessProbe: *probe

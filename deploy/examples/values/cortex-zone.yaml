# Values for one zone's ingesters, as a release of the chart cortex of its own. Add those that
# `kubectl drainwell presets cortex` prints. The release named cortex has the other components, and no ingesters.
# Every release needs the same `config`, with ingester.lifecycler.ring.zone_awareness_enabled on, and
# distributor.extend_writes off.
fullnameOverride: zone-a
config:
  memberlist:
    join_members: [cortex-memberlist]
ingester:
  extraArgs:
    ingester.availability-zone: a
    # Two zones that each had an ingester JOINING would fail writes.
    ingester.observe-period: 0s
    # An ingester that is only restarted stays in the ring, so that queriers know that its zone is not whole.
    ingester.unregister-on-shutdown: "false"
  lifecycle: null
  # Drainwell then updates one zone at a time.
  statefulStrategy: {type: OnDelete}
alertmanager: {enabled: false}
compactor: {enabled: false}
distributor: {enabled: false}
memcached-blocks: {enabled: false}
memcached-blocks-index: {enabled: false}
memcached-blocks-metadata: {enabled: false}
memcached-frontend: {enabled: false}
nginx: {enabled: false}
querier: {enabled: false}
query_frontend: {enabled: false}
ruler: {enabled: false}
store_gateway: {enabled: false}

summary: Has its shards moved to the other nodes, and stays until it has none.
run-against: OpenSearch 3.5.0
needs:
  - Port 9200 has no TLS and no password, as with DISABLE_SECURITY_PLUGIN. Otherwise copy these keys, and add tls and headers.
  - The pods are data nodes that cannot be cluster manager, and each node has its pod's name, as in the chart opensearch.
  - Nothing else sets cluster.routing.allocation.exclude._name.
  - The nodes that stay can hold every replica. If they cannot, the pod stays too.
keys:
  delay: 0s
  # The setting has room for one pod's name.
  max-draining: "1"
  on-prepare: |
    - http: PUT :9200/_cluster/settings
      body: {persistent: {cluster.routing.allocation.exclude._name: $(POD_NAME)}}
  # Another pod's hook may have changed the setting, so the check makes it again.
  drained-when: |
    - http: PUT :9200/_cluster/settings
      body: {persistent: {cluster.routing.allocation.exclude._name: $(POD_NAME)}}
      timeout: 30s
      after-prepare: true
    - http: GET :9200/_cat/allocation/_local?format=json
      expect: json.exists(row, row.node == '$(POD_NAME)' && row.shards == '0')
      timeout: 30s
  on-cancel: |
    - http: PUT :9200/_cluster/settings
      body: {persistent: {cluster.routing.allocation.exclude._name: ""}}
  # The setting outlives the pod, and would keep its successor empty.
  on-start: |
    - http: PUT :9200/_cluster/settings
      body: {persistent: {cluster.routing.allocation.exclude._name: ""}}

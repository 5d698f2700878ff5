summary: For OpenSearch with TLS and passwords, as its chart has it. Gives up its shards and its vote, and stays until it has neither.
run-against: OpenSearch 3.5.0
chart:
  name: opensearch
  version: 3.6.0
  values: |
    # The chart has no podLabels.
    labels:
      drainwell.dev/enabled: "true"
    podAnnotations:
      drainwell.dev/preset: opensearch-secure
program:
  name: opensearch
  # The chart copies it out of its ConfigMap.
  config: {file: opensearch.yml}
needs:
  - that: Port 9200 has TLS.
    for: [on-prepare, drained-when, on-cancel, on-start]
    test: >-
      setting('$DISABLE_SECURITY_PLUGIN', '') != 'true'
      && setting('$plugins.security.disabled', 'plugins.security.disabled', 'false') != 'true'
      && setting('$plugins.security.ssl.http.enabled', 'plugins.security.ssl.http.enabled', 'true') == 'true'
    fix: Use the preset opensearch, or set plugins.security.ssl.http.enabled to true in the value config.
  - that: The user admin has the password in OPENSEARCH_INITIAL_ADMIN_PASSWORD.
    for: [on-prepare, drained-when, on-cancel, on-start]
    test: isSet('$OPENSEARCH_INITIAL_ADMIN_PASSWORD')
    fix: Give that variable in the value extraEnvs, from a Secret.
  - that: The pods are data nodes, which may be cluster managers too.
    for: [drained-when]
    test: setting('$node.roles', '-Enode.roles', 'node.roles', 'data').contains('data')
    fix: Opt in only a release that has data in the value roles.
  - that: Each node has its pod's name.
    for: [on-prepare, drained-when]
    test: setting('$node.name', '-Enode.name', 'node.name', '<pod name>') == '<pod name>'
    fix: Remove node.name from the values extraEnvs and config.
  - that: Nothing else sets cluster.routing.allocation.exclude._name, or excludes nodes from voting.
  - that: The nodes that stay can hold every replica. If they cannot, the pod stays too.
keys:
  delay: 0s
  # The setting has room for one pod's name.
  max-draining: "1"
  # A cluster manager also gives up its vote, or the last nodes would lose their quorum. Those exclusions pile up until
  # the next pod starts, and by default there is room for only ten.
  on-prepare: |
    - http: PUT https://:9200/_cluster/settings
      headers: {Authorization: "Basic admin:$(OPENSEARCH_INITIAL_ADMIN_PASSWORD)"}
      body: {persistent: {cluster.routing.allocation.exclude._name: $(POD_NAME), cluster.max_voting_config_exclusions: 1000}}
  # Another pod's hook may have undone either exclusion, so the check makes them again.
  drained-when: |
    - http: PUT https://:9200/_cluster/settings
      headers: {Authorization: "Basic admin:$(OPENSEARCH_INITIAL_ADMIN_PASSWORD)"}
      body: {persistent: {cluster.routing.allocation.exclude._name: $(POD_NAME)}}
      timeout: 30s
      after-prepare: true
    - http: POST https://:9200/_cluster/voting_config_exclusions?node_names=$(POD_NAME)&timeout=10s
      headers: {Authorization: "Basic admin:$(OPENSEARCH_INITIAL_ADMIN_PASSWORD)"}
      timeout: 30s
      after-prepare: true
    - http: GET https://:9200/_cat/allocation/_local?format=json
      headers: {Authorization: "Basic admin:$(OPENSEARCH_INITIAL_ADMIN_PASSWORD)"}
      expect: json.exists(row, row.node == '$(POD_NAME)' && row.shards == '0')
      timeout: 30s
  on-cancel: |
    - http: PUT https://:9200/_cluster/settings
      headers: {Authorization: "Basic admin:$(OPENSEARCH_INITIAL_ADMIN_PASSWORD)"}
      body: {persistent: {cluster.routing.allocation.exclude._name: ""}}
    - http: DELETE https://:9200/_cluster/voting_config_exclusions?wait_for_removal=false
      headers: {Authorization: "Basic admin:$(OPENSEARCH_INITIAL_ADMIN_PASSWORD)"}
  # The exclusions outlive the pod, and would keep its successor empty and without a vote.
  on-start: |
    - http: PUT https://:9200/_cluster/settings
      headers: {Authorization: "Basic admin:$(OPENSEARCH_INITIAL_ADMIN_PASSWORD)"}
      body: {persistent: {cluster.routing.allocation.exclude._name: ""}}
    - http: DELETE https://:9200/_cluster/voting_config_exclusions?wait_for_removal=false
      headers: {Authorization: "Basic admin:$(OPENSEARCH_INITIAL_ADMIN_PASSWORD)"}

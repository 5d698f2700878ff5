summary: For OpenSearch with its security off. Gives up its shards and its vote, and stays until it has neither.
run-against: OpenSearch 3.5.0
chart:
  name: opensearch
  version: 3.6.0
  values: |
    # THIS SWITCHES OFF TLS AND PASSWORDS. To keep them, use the preset opensearch-secure.
    extraEnvs:
      - {name: DISABLE_SECURITY_PLUGIN, value: "true"}
    # The chart has no podLabels.
    labels:
      drainwell.dev/enabled: "true"
    podAnnotations:
      drainwell.dev/preset: opensearch
program:
  name: opensearch
  # The chart copies it out of its ConfigMap.
  config: {file: opensearch.yml}
needs:
  - that: Port 9200 has no TLS and no password.
    for: [on-prepare, drained-when, on-cancel, on-start]
    test: >-
      setting('$DISABLE_SECURITY_PLUGIN', '') == 'true'
      || setting('$plugins.security.disabled', 'plugins.security.disabled', 'false') == 'true'
      || !image.matches('(^|/)opensearchproject/opensearch([:@]|$)') && unseen('the image may lack the security plugin')
    fix: Use the preset opensearch-secure. Or switch security off, with DISABLE_SECURITY_PLUGIN in the value extraEnvs.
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
    - http: PUT :9200/_cluster/settings
      body: {persistent: {cluster.routing.allocation.exclude._name: $(POD_NAME), cluster.max_voting_config_exclusions: 1000}}
  # Another pod's hook may have undone either exclusion, so the check makes them again.
  drained-when: |
    - http: PUT :9200/_cluster/settings
      body: {persistent: {cluster.routing.allocation.exclude._name: $(POD_NAME)}}
      timeout: 30s
      after-prepare: true
    - http: POST :9200/_cluster/voting_config_exclusions?node_names=$(POD_NAME)&timeout=10s
      timeout: 30s
      after-prepare: true
    - http: GET :9200/_cat/allocation/_local?format=json
      expect: json.exists(row, row.node == '$(POD_NAME)' && row.shards == '0')
      timeout: 30s
  on-cancel: |
    - http: PUT :9200/_cluster/settings
      body: {persistent: {cluster.routing.allocation.exclude._name: ""}}
    - http: DELETE :9200/_cluster/voting_config_exclusions?wait_for_removal=false
  # The exclusions outlive the pod, and would keep its successor empty and without a vote.
  on-start: |
    - http: PUT :9200/_cluster/settings
      body: {persistent: {cluster.routing.allocation.exclude._name: ""}}
    - http: DELETE :9200/_cluster/voting_config_exclusions?wait_for_removal=false

summary: Has its shards moved to the other nodes, and stays until it has none.
run-against: OpenSearch 3.5.0
chart:
  name: opensearch
  version: 3.6.0
  values: |
    # For a release of data nodes. The cluster managers are another release, which does not opt in.
    nodeGroup: data
    roles: [data, ingest]
    # THIS SWITCHES OFF TLS AND PASSWORDS, and the managers need the same. To keep them, leave it out, and write the
    # preset's hooks and check in podAnnotations, with tls and headers.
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
    fix: >-
      Write drainwell.dev/on-prepare, drained-when, on-cancel and on-start in the value podAnnotations, with tls and
      headers. Or switch security off, with DISABLE_SECURITY_PLUGIN in the value extraEnvs.
  - that: The pods are data nodes that cannot be cluster manager.
    test: >-
      isSet('$node.roles', '-Enode.roles', 'node.roles')
      ? !setting('$node.roles', '-Enode.roles', 'node.roles', '').matches('master|cluster_manager')
      : setting('$node.master', '-Enode.master', 'node.master', 'true') == 'false'
    fix: Opt in a release of its own, with the value nodeGroup set to data, and roles to [data, ingest].
  - that: Each node has its pod's name.
    for: [on-prepare, drained-when]
    test: setting('$node.name', '-Enode.name', 'node.name', '<pod name>') == '<pod name>'
    fix: Remove node.name from the values extraEnvs and config.
  - that: Nothing else sets cluster.routing.allocation.exclude._name.
  - that: The nodes that stay can hold every replica. If they cannot, the pod stays too.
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

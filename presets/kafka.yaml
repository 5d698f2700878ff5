summary: Has its partitions' replicas moved to the other brokers, and stays until it has none.
run-against: Apache Kafka 4.3.2
needs:
  - that: The image has a shell, awk and the scripts of Kafka 4, on PATH or in /opt/kafka/bin.
    for: [drained-when]
  - that: The listener on port 9092 needs no TLS and no password, and is advertised under the pod's name or address.
    for: [drained-when]
  - that: The pods are brokers only, and not controllers.
  - that: The brokers that stay can hold every replica. If they cannot, the pod stays too.
  - that: Moves may take all the bandwidth that they can get, and a cancel need not move anything back.
keys:
  delay: 0s
  # A deleted pod comes back to its claim, and when all are deleted at once there is nowhere to move anything.
  delete-grace: 0s
  # Otherwise a replica could be moved to a broker that is leaving too.
  max-draining: "1"
  # Producers follow a partition's leader by themselves.
  ingest-ports: none
  # A new partition can be placed here at any time, so it is the check that moves them: each to the broker of the same
  # rack, if there is one, that has the fewest. The other replicas stay where they are.
  drained-when: |
    - exec:
        - sh
        - -ec
        - |
          export PATH="$PATH:/opt/kafka/bin" KAFKA_HEAP_OPTS=-Xmx256m KAFKA_OPTS= JMX_PORT=
          brokers=$$(kafka-cluster.sh list-endpoints --bootstrap-server localhost:9092)
          partitions=$$(kafka-topics.sh --describe --bootstrap-server localhost:9092)
          plan=$$(printf '%s\n%s\n' "$brokers" "$partitions" | awk -v pod="$1" -v address="$2" '
            $1 ~ /^[0-9]+$/ { rack[$1] = $4; if ($2 == address || index($2 ".", pod ".") == 1) own = $1 }
            match($0, /\tPartition: .*\tReplicas: [0-9,]+\tIsr/) {
              match($0, /\tReplicas: [0-9,]+/)
              replicas = substr($0, RSTART + 11, RLENGTH - 11)
              for (i = split(replicas, ids, ","); i > 0; i--) load[ids[i]]++
              if (!index("," replicas ",", "," own ",")) next
              left++
              match($0, /Partition: [0-9]+/)
              if (!/Removing Replicas/) moves["\"topic\":\"" $2 "\",\"partition\":" substr($0, RSTART + 11, RLENGTH - 11)] = "," replicas ","
            }
            function cost(id) { return load[id] + (rack[id] != rack[own]) * 1e9 }
            END {
              if (own == "") { print "no broker is advertised as " pod > "/dev/stderr"; exit 1 }
              for (partition in moves) {
                best = ""
                for (id in rack) if (!index(moves[partition], "," id ",") && (best == "" || cost(id) < cost(best))) best = id
                if (best == "") continue
                load[best]++
                replicas = moves[partition]
                sub("," own ",", "," best ",", replicas)
                list = list (list ? "," : "") "{" partition ",\"replicas\":[" substr(replicas, 2, length(replicas) - 2) "]}"
              }
              print left + 0, list
            }')
          left=${plan%% *} moves=${plan#* }
          [ -z "$moves" ] || echo "{\"version\":1,\"partitions\":[$moves]}" | kafka-reassign-partitions.sh \
            --bootstrap-server localhost:9092 --execute --additional --reassignment-json-file /dev/stdin >&2
          [ "$left" = 0 ] || sleep 5
          echo "$left"
        - "-"
        - $(POD_NAME)
        - $(POD_IP)
      expect: json == 0
      timeout: 5m
      after-prepare: true

summary: Has its JetStream streams moved to the other servers, and then leaves the cluster's quorum.
run-against: NATS 2.14.5
chart:
  name: nats
  version: 2.14.2
  values: |
    config:
      cluster: {enabled: true}
      jetstream: {enabled: true}
      # Only the system account may move a stream. Clients without a user still get the default account.
      merge:
        accounts:
          $SYS:
            users: [{user: drainwell, password: << $NATS_SYSTEM_PASSWORD >>}]
    container:
      env:
        # Make this Secret first. The password starts with a letter, and has only letters and digits.
        NATS_SYSTEM_PASSWORD:
          valueFrom: {secretKeyRef: {name: nats-system, key: password}}
    podTemplate:
      merge:
        metadata:
          labels:
            drainwell.dev/enabled: "true"
          annotations:
            drainwell.dev/preset: nats
program:
  name: nats-server
needs:
  - that: The system account has the user drainwell, whose password is in NATS_SYSTEM_PASSWORD.
    for: [drained-when, on-seal]
    test: isSet('$NATS_SYSTEM_PASSWORD')
    fix: Add it to the value container.env, and add the user to config.merge.accounts.$SYS.users.
  - that: The image has a shell, awk, nc and wget, as the alpine one does.
    for: [drained-when, on-seal]
    test: >-
      image.contains('alpine')
      || !image.matches('(^|/)nats([:@]|$)') && unseen('the image is not the official one')
    fix: Set the value container.image.tag to one that ends in -alpine.
  - that: Ports 4222 and 8222 take connections without TLS, each server has its pod's name, and its store is in /data.
    for: [drained-when, on-seal]
  - that: The servers that stay can hold every replica. If they cannot, the pod stays too, or its streams go to another cluster of a supercluster.
  - that: A scale-up can wait. For five minutes after a server has left, NATS does not take one of that name back.
keys:
  delay: 0s
  # A deleted pod comes back to its claim, and when all are deleted at once there is nowhere to move anything.
  delete-grace: 0s
  # Otherwise a stream could be moved to a server that is leaving too.
  max-draining: "1"
  # Any server takes writes for any stream, and the chart's own preStop sends clients away.
  ingest-ports: none
  # A new stream can be placed here at any time, so it is the check that asks for the moves.
  drained-when: |
    - exec:
        - sh
        - -ec
        - |
          wget -qO- 'http://127.0.0.1:8222/jsz?accounts=true&streams=true' | awk -F'"' -v server="$1" '
            BEGIN {
              printf "CONNECT {\"user\":\"drainwell\",\"pass\":\"%s\"}\r\n", ENVIRON["NATS_SYSTEM_PASSWORD"]
              request = "{\"server\":\"" server "\"}"
            }
            /^      "id":/ { account = $4 }
            /^          "name":/ {
              printf "PUB $JS.API.ACCOUNT.STREAM.MOVE.%s.%s moved %d\r\n%s\r\n", account, $4, length(request), request
            }
            END { fflush(); system("sleep 1") }' | nc -w 1 127.0.0.1 4222 | awk '/^-ERR/ { print; exit 1 }'
        - "-"
        - $(POD_NAME)
      after-prepare: true
    # A server that is starting may not know of its streams yet. One that has left the quorum gives these errors.
    - http: GET :8222/healthz
      expect: status == 200 || body.matches('meta layer is not running|JetStream not enabled')
    - http: GET :8222/jsz
      expect: json.streams == 0
    # JetStream also switches itself off when its disk is full.
    - exec: [sh, -c, "! ls -d /data/jetstream/*/streams/*"]
  # The error 10044 says that it is no member.
  on-seal: |
    - exec:
        - sh
        - -ec
        - |
          state=$$(wget -qO- http://127.0.0.1:8222/jsz)
          echo "$state" | grep -q '"meta_cluster"' || exit 0
          request="{\"peer\":\"$1\"}"
          {
            printf 'CONNECT {"user":"drainwell","pass":"%s"}\r\nSUB removed.%s 1\r\n' "$NATS_SYSTEM_PASSWORD" "$1"
            printf 'PUB $JS.API.SERVER.REMOVE removed.%s %d\r\n%s\r\n' "$1" ${#request} "$request"
            sleep 2
          } | nc -w 2 127.0.0.1 4222 | grep -E '"success":true|"err_code":10044'
        - "-"
        - $(POD_NAME)

summary: Hands new sessions to the other pods, and stays until its queue is empty.
run-against: Postfix 3.7.11
needs:
  - that: It takes mail on port 25 only.
    for: [ingest-ports]
  - that: /var/spool/postfix is a volume, since the check runs in another container. If it is not, the pod stays.
    for: [drained-when]
  - that: The image has sh and find, and its user may read the queue.
    for: [drained-when]
keys:
  delay: 0s
  # A sender whose session is ended keeps its mail, and tries again.
  ingest-ports: 25/tcp
  late-writes: forward
  # A message that moves between two folders can be missed once, hence the `for`. Held mail keeps the pod too.
  drained-when: |
    - exec:
        - sh
        - -c
        - >-
          cd /var/spool/postfix && test -e pid/master.pid
          && files=$(find maildrop incoming active deferred hold -type f) && set -- $files && echo $#
      expect: json == 0
      for: 3s

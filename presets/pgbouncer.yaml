summary: Lets each transaction end, and then exits. That cannot be undone, so after a cancel the pod is replaced.
run-against: PgBouncer 1.18.0
needs:
  - that: It listens on 6432.
    for: [ingest-ports]
  - that: Its pool_mode is transaction or statement. Under session, the pod stays until its last client has left.
  - that: "Its Service selects drainwell.dev/ingest: open. Otherwise a client that comes to a closed pod must try again."
    for: [ingest-ports]
keys:
  delay: 0s
  # New connections are refused. One that was forwarded would be cut when this pod goes.
  ingest-ports: 6432/tcp
  # Only PgBouncer can tell a pause within a transaction from one between two.
  connections: finish
  on-close: |
    - signal: INT pgbouncer
  on-cancel: replace
  drained-when: exit

summary: Cannot be paused, so it goes at a moment when it runs no activity. Idle workers leave first.
run-against: Temporal's Python SDK 1.38.0
needs:
  - that: The SDK's Prometheus metrics are on port 9090, with their default prefix.
  - that: On SIGTERM the worker shuts down gracefully, since it may take one more activity between the check and the signal.
  - that: A worker is idle now and then. One that never is stays, until force-after if you set that.
keys:
  delay: 0s
  delete-grace: 5m
  ingest-ports: none
  drained-when: |
    - http: GET :9090/metrics
      expect: >-
        metric('temporal_worker_task_slots_used{worker_type="ActivityWorker"}')
        + metric('temporal_worker_task_slots_used{worker_type="LocalActivityWorker"}', 0) == 0

summary: Stops consuming, and stays until its tasks are done. Idle workers leave first.
run-against: Celery 5.7.0
needs:
  - The celery command is on PATH, and finds the broker without arguments, as it does with CELERY_BROKER_URL.
  - The broker supports remote control, as Redis and RabbitMQ do, and the worker has its default name, celery@HOSTNAME.
  - The worker consumes only the queue celery. For others, write on-prepare and on-cancel with a command for each.
keys:
  delay: 5s
  delete-grace: 5m
  on-prepare: |
    - exec: [celery, control, --timeout=5, -d, "celery@$(POD_NAME)", cancel_consumer, celery]
  on-cancel: |
    - exec: [celery, control, --timeout=5, -d, "celery@$(POD_NAME)", add_consumer, celery]
  # The first holds a worker that has another queue. Reserved tasks become active, so they are read before those.
  drained-when: |
    - exec: [celery, inspect, --timeout=5, -d, "celery@$(POD_NAME)", --json, active_queues]
      expect: size(json['celery@$(POD_NAME)']) == 0
      after-prepare: true
    - exec: [celery, inspect, --timeout=5, -d, "celery@$(POD_NAME)", --json, reserved]
      expect: size(json['celery@$(POD_NAME)']) == 0
    - exec: [celery, inspect, --timeout=5, -d, "celery@$(POD_NAME)", --json, active]
      expect: size(json['celery@$(POD_NAME)']) == 0

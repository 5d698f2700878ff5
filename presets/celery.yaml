summary: Stops consuming, and stays until its tasks are done. Idle workers leave first.
run-against: Celery 5.7.0
program:
  name: celery|airflow
needs:
  - that: The celery command is on PATH, and finds the broker without arguments, as it does with CELERY_BROKER_URL.
    for: [on-prepare, on-cancel, drained-when]
    test: >-
      isSet('$CELERY_BROKER_URL', '$CELERY_APP', '$CELERY_CONFIG_MODULE')
      || !command.contains('airflow celery worker') && unseen('the image may name the broker')
    fix: Add CELERY_BROKER_URL to the worker's env, which is the value workers.env in Airflow's chart.
  - that: The broker supports remote control, as Redis and RabbitMQ do.
  - that: The worker has its default name, celery@HOSTNAME.
    for: [on-prepare, on-cancel, drained-when]
    test: setting('--hostname', '-n', '--celery-hostname', '-H', '%h').matches('^(celery@)?(%h|%n|<pod name>)$')
    fix: Remove --hostname, or write drainwell.dev/on-prepare, on-cancel and drained-when with that name.
  - that: The worker consumes only the queue celery.
    for: [on-prepare, on-cancel]
    test: >-
      isSet('--queues', '-Q', '-q') ? values('--queues', '-Q', '-q').all(queue, queue == 'celery')
      : command.contains('airflow celery worker') ? setting('$AIRFLOW__OPERATORS__DEFAULT_QUEUE', 'default') == 'celery'
      : unseen("the application's code may name other queues")
    fix: >-
      Write drainwell.dev/on-prepare and on-cancel with a command for each queue. In Airflow's chart the queue is named
      default, and they go in the value workers.podAnnotations.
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

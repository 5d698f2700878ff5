# Celery workers, unchanged. A leaving worker stops consuming and finishes its tasks, and idle ones leave first.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: celery
  annotations:
    drainwell.dev/delay: 5s
spec:
  replicas: 4
  selector:
    matchLabels: {app: celery}
  template:
    metadata:
      labels:
        app: celery
        drainwell.dev/enabled: "true"
      annotations:
        drainwell.dev/on-prepare: |
          - exec: [celery, control, --timeout=5, -d, "celery@$(POD_NAME)", cancel_consumer, celery]
        drainwell.dev/on-cancel: |
          - exec: [celery, control, --timeout=5, -d, "celery@$(POD_NAME)", add_consumer, celery]
        # Reserved tasks become active, so they are read first.
        drainwell.dev/drained-when: |
          - exec: [celery, inspect, --timeout=5, -d, "celery@$(POD_NAME)", --json, reserved]
            expect: size(json['celery@$(POD_NAME)']) == 0
          - exec: [celery, inspect, --timeout=5, -d, "celery@$(POD_NAME)", --json, active]
            expect: size(json['celery@$(POD_NAME)']) == 0
    spec:
      securityContext:
        runAsNonRoot: true
        runAsUser: 65532
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: worker
          image: registry.example/worker:1
          command: [celery, --app=tasks, worker]
          env:
            - {name: CELERY_BROKER_URL, value: "redis://redis:6379/0"}
          securityContext:
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}

# Celery workers, unchanged. A leaving worker stops consuming and finishes its tasks, and idle ones leave first.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: celery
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
        drainwell.dev/preset: celery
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

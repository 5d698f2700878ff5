# Sidekiq workers, unchanged. TSTP stops a worker's fetching for good, so a cancelled one is replaced.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: sidekiq
spec:
  replicas: 2
  selector:
    matchLabels: {app: sidekiq}
  template:
    metadata:
      labels:
        app: sidekiq
        drainwell.dev/enabled: "true"
      annotations:
        drainwell.dev/preset: sidekiq
    spec:
      securityContext:
        runAsNonRoot: true
        runAsUser: 65532
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: worker
          image: registry.example/worker:1
          command: [sidekiq, --require, ./jobs.rb]
          env:
            - {name: REDIS_URL, value: "redis://redis:6379/0"}
          securityContext:
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}

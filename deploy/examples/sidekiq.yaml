# Sidekiq workers, unchanged. TSTP stops a worker's fetching for good, so a cancelled one is replaced.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: sidekiq
  annotations:
    drainwell.dev/delay: 0s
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
        drainwell.dev/on-prepare: |
          - signal: TSTP sidekiq
        drainwell.dev/on-cancel: replace
        # The process's title says how many threads are busy. It is renewed only with each heartbeat, hence the `for`.
        drainwell.dev/drained-when: |
          - exec: [pgrep, -f, '^sidekiq .*\[0 of']
            for: 15s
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

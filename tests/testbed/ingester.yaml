# The test ingester under Drainwell, and the ledger that writes to it. tests/packages and tests/picture apply this.
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: ingester
  annotations:
    drainwell.dev/delay: 2m
spec:
  replicas: 2
  serviceName: ingester
  podManagementPolicy: Parallel
  selector:
    matchLabels: {app: ingester}
  template:
    metadata:
      labels: {app: ingester, drainwell.dev/enabled: "true"}
      annotations:
        drainwell.dev/ingest-ports: http
        drainwell.dev/shed-period: 1s
        drainwell.dev/drained-when: metric :8080/metrics queue_size <= 0
    spec:
      containers:
        - name: ingester
          image: localhost/drainwell-testbed:dev
          args: [ingester]
          env: [{name: FLUSH_AFTER_MS, value: "30000"}]
          ports: [{name: http, containerPort: 8080}]
          readinessProbe:
            httpGet: {path: /ready, port: http}
            periodSeconds: 1
            timeoutSeconds: 10
---
apiVersion: v1
kind: Service
metadata: {name: ingester-write}
spec:
  selector: {app: ingester, drainwell.dev/ingest: open}
  ports: [{port: 8080, targetPort: http}]
---
apiVersion: v1
kind: Pod
metadata:
  name: ledger
  labels: {role: ledger}
spec:
  containers:
    - name: ledger
      image: localhost/drainwell-testbed:dev
      args: [ledger, "--targets=ingester-write:8080", --rate=40]
---
apiVersion: v1
kind: Service
metadata: {name: ledger}
spec:
  selector: {role: ledger}
  ports: [{port: 8080}]

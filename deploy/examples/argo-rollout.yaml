# A blue-green Argo Rollout with a declared size; docs/argo.md explains it.
# It runs the test ingester. Put in your own image, ports, routes and drained check.
apiVersion: v1
kind: Service
metadata:
  name: ingester-write
spec:
  selector:
    app: ingester
    drainwell.dev/ingest: open
  ports:
    - port: 8080
      targetPort: http
---
apiVersion: argoproj.io/v1alpha1
kind: Rollout
metadata:
  name: ingester
  annotations:
    drainwell.dev/delay: 5m
    drainwell.dev/replicas: "2" # in place of spec.replicas
    drainwell.dev/retry-window: 30m
spec:
  progressDeadlineSeconds: 900 # longer than the delay
  strategy:
    blueGreen:
      activeService: ingester-write
  selector:
    matchLabels:
      app: ingester
  template:
    metadata:
      labels:
        app: ingester
        drainwell.dev/enabled: "true"
        drainwell.dev/ingest: open # Argo wants every label that its Services select on to be here
      annotations:
        drainwell.dev/ingest-ports: http
        drainwell.dev/ingest-routes: POST /push
        drainwell.dev/drained-when: GET :8080/drained
    spec:
      securityContext:
        runAsNonRoot: true
        seccompProfile:
          type: RuntimeDefault
      containers:
        - name: ingester
          image: localhost/drainwell-testbed:dev
          args: [ingester]
          ports:
            - name: http
              containerPort: 8080
          readinessProbe:
            httpGet:
              path: /ready
              port: 8080
            periodSeconds: 2
            timeoutSeconds: 5
          securityContext:
            allowPrivilegeEscalation: false
            capabilities:
              drop: [ALL]

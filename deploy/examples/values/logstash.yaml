# Values to add to the chart elastic/logstash.
# Written from the chart and the documentation. Not run against Logstash.
labels:
  drainwell.dev/enabled: "true"
podAnnotations:
  # The delay alone has to outlast a backlog, unless you add a drained-when on your pipelines in :9600/_node/stats.
  drainwell.dev/delay: 10m
  drainwell.dev/ingest-ports: beats/tcp
extraPorts:
  - name: beats
    containerPort: 5044
service:
  type: ClusterIP
  ports:
    - name: beats
      port: 5044
      targetPort: beats

"""The Collector's core build, which lacks the chart's health check and all its receivers but OTLP."""

import senders
from application import Application, Sender
from cluster import Json


class Scenario(Application):
    programs = ["otelcol"]
    chart, size_value = "opentelemetry-collector", "replicaCount"
    shows_backlog = can_give_up = True

    def install(self) -> Json:
        retry = {"initial_interval": "1s", "max_interval": "2s"} | ({"max_elapsed_time": "60s"} if self.gives_up else {})
        probe = {"httpGet": {"port": 8888, "path": "/metrics"}, "periodSeconds": 2, "timeoutSeconds": 10}
        config = {
            "receivers": dict.fromkeys(["jaeger", "prometheus", "zipkin"]),
            "extensions": {"health_check": None},
            "exporters": {"otlp_http": {"endpoint": self.backend.url, "retry_on_failure": retry}},
            "service": {"pipelines": {name: {"receivers": ["otlp"]} for name in ["metrics", "traces"]}},
        }
        return self.usual_values("otelcol") | {
            "mode": "deployment",
            "config": config,
            # The chart refuses a configuration that does not name the health check.
            "command": {"extraArgs": ["--set=service.extensions=[]"]},
            "readinessProbe": probe,
            "livenessProbe": probe,
            "resources": {"requests": {"cpu": "20m"}},
        }

    def connect(self) -> Sender:
        return senders.spans(f"{self.namespace.host('app')}:4317")

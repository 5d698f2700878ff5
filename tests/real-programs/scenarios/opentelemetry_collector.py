"""The Collector, with the ports, the Service and the telemetry of the chart opentelemetry-collector 0.170."""

import senders
from application import Application, Sender
from cluster import Json, pod, service

PORTS = {"otlp": 4317, "otlp-http": 4318, "jaeger-grpc": 14250, "jaeger-thrift": 14268, "zipkin": 9411}
IP = "${env:MY_POD_IP}"


class Scenario(Application):
    programs = ["otelcol"]
    can_give_up = True

    def install(self) -> Json:
        retry = {"initial_interval": "1s", "max_interval": "2s", "max_elapsed_time": "60s" if self.gives_up else "0s"}
        pipeline = {"receivers": ["otlp"], "processors": ["batch"], "exporters": ["otlp_http"]}
        metrics = {"readers": [{"pull": {"exporter": {"prometheus": {"host": IP, "port": 8888}}}}]}
        config = {
            "receivers": {"otlp": {"protocols": {"grpc": {"endpoint": f"{IP}:4317"}}}},
            "processors": {"batch": {}},
            "exporters": {"otlp_http": {"endpoint": self.backend.url, "retry_on_failure": retry}},
            "service": {"pipelines": {"traces": pipeline}, "telemetry": {"metrics": metrics}},
        }
        self.namespace.configure(main=config)
        self.namespace.create(service("app", {port: port for port in PORTS.values()}))
        return pod("otelcol", ["--config=/config/main.yaml"], PORTS, (8888, "/metrics"))

    def connect(self) -> Sender:
        return senders.spans(f"{self.namespace.host('app')}:4317")

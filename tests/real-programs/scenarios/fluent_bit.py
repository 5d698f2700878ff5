"""Fluent Bit, with the ports, the Service and the storage of the chart fluent-bit-aggregator 1.1."""

from fluent.sender import FluentSender

from application import Application, Sender
from cluster import HOST, Json, pod, service


class Scenario(Application):
    programs = ["fluent-bit"]
    kind = "StatefulSet"
    pod_management = "OrderedReady"
    can_give_up = True

    def install(self) -> Json:
        settings = {"http_server": True, "storage.path": "/data", "storage.metrics": True}
        settings |= {"scheduler.base": 1, "scheduler.cap": 2}
        source = {"name": "forward", "port": 24224, "storage.type": "filesystem"}
        output = {"name": "http", "match": "*", "host": HOST, "port": self.backend.port, "format": "json"}
        output["retry_limit"] = 12 if self.gives_up else "no_limits"
        self.namespace.configure(main={"service": settings, "pipeline": {"inputs": [source], "outputs": [output]}})
        self.namespace.create(service("app", {2020: "http", 24224: "http-forward"}))
        ports = {"http": 2020, "http-forward": 24224}
        return pod("fluent-bit", ["--config=/config/main.yaml"], ports, (2020, "/"))

    def connect(self) -> Sender:
        """This client asks for no acknowledgement, so an item counts as acknowledged once its socket has taken it."""
        sender = FluentSender("items", host=self.namespace.host("app"))
        return lambda name: bool(sender.emit(None, {"name": name}))

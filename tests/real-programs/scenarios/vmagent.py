"""vmagent, with the port, the Service and the emptyDir of the chart victoria-metrics-agent 0.46."""

import senders
from application import Application, Sender
from cluster import Json, pod, service


class Scenario(Application):
    programs = ["vmagent"]
    shows_backlog = True

    def install(self) -> Json:
        self.namespace.create(service("app", {8429: "http"}))
        args = [
            f"--remoteWrite.url={self.backend.url}/api/v1/write",
            "--remoteWrite.tmpDataPath=/data",
            "--remoteWrite.forcePromProto",
            "--remoteWrite.retryMaxInterval=2s",
            # Enough to take all of an outage's blocks, so that the pending gauges stay at 0.
            "--remoteWrite.queues=64",
        ]
        return pod("vmagent", args, {"http": 8429}, (8429, "/health"))

    def connect(self) -> Sender:
        return senders.samples(f"http://{self.namespace.host('app')}:8429/api/v1/write")

"""vmagent, which takes pushes."""

import senders
from application import Application, Sender
from cluster import Json


class Scenario(Application):
    programs = ["vmagent"]
    chart, size_value = "victoria-metrics-agent", "replicaCount"
    shows_backlog = True

    def install(self) -> Json:
        flags = {
            "remoteWrite.forcePromProto": True,
            "remoteWrite.retryMaxInterval": "2s",
            # Enough to take all of an outage's blocks, so that the pending gauges stay at 0.
            "remoteWrite.queues": 64,
        }
        return self.usual_values("vmagent") | {
            "remoteWrite": [{"url": f"{self.backend.url}/api/v1/write"}],
            "extraArgs": flags,
            "service": {"enabled": True},
            # By default it scrapes the cluster, with a ClusterRole that has the release's name.
            "config": {"scrape_configs": []},
            "rbac": {"create": False},
        }

    def connect(self) -> Sender:
        return senders.samples(f"http://{self.namespace.host('app')}:8429/api/v1/write")

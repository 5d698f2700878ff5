"""Prometheus, which scrapes, receives and remote-writes."""

import senders
from application import Application, Sender
from cluster import Json

SUBCHARTS = ["alertmanager", "kube-state-metrics", "prometheus-node-exporter", "prometheus-pushgateway"]


class Scenario(Application):
    programs = packages = ["prometheus"]
    chart, size_value = "prometheus", "server.replicaCount"
    kind = "StatefulSet"
    size = 2

    def install(self) -> Json:
        own = [{"targets": ["127.0.0.1:9090"]}]
        scrape = {"job_name": "self", "scrape_interval": "2s", "metrics_path": "/-/healthy", "static_configs": own}
        server = self.usual_values("prometheus") | {
            "statefulSet": {"enabled": True},
            "persistentVolume": {"enabled": False},
            "remoteWrite": [{"url": self.backend.url}],
            "extraFlags": ["web.enable-remote-write-receiver"],
            "readinessProbeInitialDelay": 1,
        }
        return {name: {"enabled": False} for name in SUBCHARTS} | {
            "server": server,
            "configmapReload": {"prometheus": {"enabled": False}},
            # By default it scrapes the cluster, with a ClusterRole that has the release's name.
            "scrapeConfigs": None,
            "serverFiles": {"prometheus.yml": {"scrape_configs": [scrape]}},
            "rbac": {"create": False},
        }

    def connect(self) -> Sender:
        return senders.samples(f"http://{self.namespace.host('app')}/api/v1/write")

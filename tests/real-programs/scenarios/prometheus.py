"""Prometheus, which scrapes, receives and remote-writes, with the port and the Service of the chart prometheus 29.27."""

import senders
from application import Application, Sender
from cluster import Json, pod, service


class Scenario(Application):
    programs = packages = ["prometheus"]
    kind = "StatefulSet"
    pod_management = "OrderedReady"
    size = 2

    def install(self) -> Json:
        own = [{"targets": ["127.0.0.1:9090"]}]
        scrape = {"job_name": "self", "scrape_interval": "2s", "metrics_path": "/-/healthy", "static_configs": own}
        self.namespace.configure(main={"scrape_configs": [scrape], "remote_write": [{"url": self.backend.url}]})
        self.namespace.create(service("app", {80: 9090}))
        args = ["--config.file=/config/main.yaml", "--storage.tsdb.path=/data", "--web.enable-remote-write-receiver"]
        spec = pod("prometheus", args, ready=(9090, "/-/ready"))
        spec["containers"][0]["ports"] = [{"containerPort": 9090}]
        return spec

    def connect(self) -> Sender:
        return senders.samples(f"http://{self.namespace.host('app')}/api/v1/write")

"""What Grafana's ingesters need around them: Kafka, a partition ring kept by gossip, and a folder as object store."""

import subprocess
from abc import abstractmethod

import requests

from application import Application
from backend import items_in
from cluster import Json, pod, service, wait

# As the ring's page numbers it.
ACTIVE = 2


class RingMember(Application):
    kind = "StatefulSet"
    size = 2
    # One query has to return them all.
    items_a_second = 2.0
    grace = 30
    patience = 60
    # The port of every component's HTTP API.
    port: int

    def start_kafka(self) -> None:
        """`kfake --listen ADDRESS` is any program that serves franz-go's package of that name, with a topic `ingest`."""
        self.namespace.start("kafka", pod("kfake", ["--listen=$(MY_POD_IP):9092"], ready=9092), 9092)
        self.namespace.create(service("gossip", {7946: 7946}, {"app": "front"}, clusterIP="None", publishNotReadyAddresses=True))

    def memberlist(self) -> Json:
        members = [f"dns+{self.namespace.host('gossip')}:7946"]
        return {"join_members": members, "abort_if_cluster_join_fails": False, "gossip_interval": "500ms"}

    def set_backend_down(self, is_down: bool) -> None:
        subprocess.run(["chmod", "--recursive", "--quiet", "a-w" if is_down else "a+w", self.store])

    @abstractmethod
    def query(self) -> requests.Response:
        """Asks for every item."""

    def arrived(self) -> set[str]:
        answer = self.query()
        if not answer.ok:
            print(f"{self.namespace.name}: a query failed: {answer.text[:200].strip()}", flush=True)
        return items_in(answer.content)

    def verify(self, size: int) -> None:
        def active() -> list[int]:
            url = f"http://{self.namespace.host('front')}:{self.port}/partition-ring"
            ring = requests.get(url, headers={"Accept": "application/json"}, timeout=30).json()
            return sorted(partition["id"] for partition in ring["partitions"] if partition["state"] == ACTIVE)

        wait(f"just the partitions below {size} to be ACTIVE", lambda: active() == list(range(size)), limit=60)

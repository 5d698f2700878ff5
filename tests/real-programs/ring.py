"""What Grafana's ingesters need around them: Kafka, a partition ring kept by gossip, and a folder as object store."""

import shutil
from abc import abstractmethod

import requests

import kafka_broker
from application import Application
from backend import items_in
from cluster import Json, service, set_store_down, wait

# As the ring's page numbers it.
ACTIVE = 2
# Otherwise each client tries to change the broker's number of partitions, which Kafka refuses.
TOPIC = {"topic": "ingest", "auto_create_topic_default_partitions": 0}


class RingMember(Application):
    kind = "StatefulSet"
    size = 2
    # One query has to return them all.
    items_a_second = 2.0
    grace = 30
    patience = 60
    # The port of every component's HTTP API.
    port: int
    broker: kafka_broker.Broker | None = None

    @classmethod
    def fetch(cls) -> None:
        if not cls.missing():
            kafka_broker.fetch()

    @classmethod
    def missing(cls) -> list[str]:
        return super().missing() + [program for program in ["java", "mvn"] if not shutil.which(program)]

    def start_kafka(self) -> str:
        """Returns its address."""
        self.broker = kafka_broker.Broker(partitions=self.size)
        self.broker.wait_until_listening()
        return self.broker.address

    def stop(self) -> None:
        if self.broker:
            self.broker.stop()

    def start_gossip(self) -> Json:
        """Returns the `memberlist` settings."""
        self.namespace.create(service("gossip", {7946: 7946}, {"app": "front"}, clusterIP="None", publishNotReadyAddresses=True))
        members = [f"dns+{self.namespace.host('gossip')}:7946"]
        return {"join_members": members, "abort_if_cluster_join_fails": False, "gossip_interval": "500ms"}

    def set_backend_down(self, is_down: bool) -> None:
        set_store_down(self.store, is_down)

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

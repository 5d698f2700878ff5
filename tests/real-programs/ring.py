"""What Grafana's ingesters need around them: a folder as object store, and for most of them Kafka."""

import shutil
from abc import abstractmethod
from pathlib import Path

import requests

import kafka_broker
from application import Application
from backend import items_in
from cluster import Json, host_folders, set_store_down, wait

# As the ring's page numbers it.
ACTIVE = 2
# Otherwise each client tries to change the broker's number of partitions, which Kafka refuses.
TOPIC = {"topic": "ingest", "auto_create_topic_default_partitions": 0}
QUICK_PROBE = {"readinessProbe": {"initialDelaySeconds": 1, "periodSeconds": 2, "timeoutSeconds": 10}}


class RingMember(Application):
    kind = "StatefulSet"
    size = 2
    # One query has to return them all.
    items_a_second = 2.0
    grace = 30
    patience = 60
    # The port of every component's HTTP API.
    port: int

    @property
    def bucket(self) -> Path:
        return self.store / "bucket"

    def with_bucket(self) -> Json:
        """The values that mount it at /store."""
        self.bucket.mkdir()
        self.bucket.chmod(0o777)
        return host_folders(store=self.bucket)

    def url(self, component: str) -> str:
        return f"http://{self.namespace.host(f'app-{component}')}:{self.port}"

    def set_backend_down(self, is_down: bool) -> None:
        set_store_down(self.bucket, is_down)

    @abstractmethod
    def query(self) -> requests.Response:
        """Asks for every item."""

    def arrived(self) -> set[str]:
        try:
            answer = self.query()
        except requests.ConnectionError:
            # Only the workloads are waited for, so the querier may not listen yet.
            return set()
        if not answer.ok:
            print(f"{self.namespace.name}: a query failed: {answer.text[:200].strip()}", flush=True)
        return items_in(answer.content)

    def read_ring(self, page: str) -> Json:
        ring: Json = requests.get(f"{self.url('distributor')}/{page}", headers={"Accept": "application/json"}, timeout=30).json()
        return ring


class PartitionOwner(RingMember):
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

    def verify(self, size: int) -> None:
        def active() -> list[int]:
            return sorted(it["id"] for it in self.read_ring("partition-ring")["partitions"] if it["state"] == ACTIVE)

        wait(f"just the partitions below {size} to be ACTIVE", lambda: active() == list(range(size)), limit=60)

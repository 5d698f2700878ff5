"""Loki's ingesters, with the ports and the emptyDir of the chart loki 18.11. An item has arrived if a query finds it."""

import requests

import senders
from application import Sender
from cluster import Json, pod
from ring import TOPIC, RingMember


class Scenario(RingMember):
    programs = ["loki"]
    port = 3100
    delay = "10s"

    def install(self) -> Json:
        kafka = {"address": self.start_kafka()}
        schema = {"from": "2024-01-01", "store": "tsdb", "object_store": "filesystem", "schema": "v13"}
        config = {
            "auth_enabled": False,
            "analytics": {"reporting_enabled": False},
            "server": {"http_listen_port": self.port, "log_level": "warn"},
            "common": {
                "path_prefix": "/data",
                "storage": {"filesystem": {"chunks_directory": "/store", "rules_directory": "/data/rules"}},
                "replication_factor": 1,
                "ring": {"kvstore": {"store": "memberlist"}},
                "compactor_address": "http://front:3100",
            },
            "memberlist": self.start_gossip(),
            "kafka_config": TOPIC | {"reader_config": kafka, "writer_config": kafka},
            "distributor": {"kafka_writes_enabled": True, "ingester_writes_enabled": False},
            "ingester": {
                "kafka_ingestion": {"enabled": True, "partition_ring": {"min_partition_owners_duration": "1s"}},
                "lifecycler": {"min_ready_duration": "0s"},
                "flush_op_backoff": {"min_period": "1s", "max_period": "2s"},
            },
            "schema_config": {"configs": [schema | {"index": {"prefix": "index_", "period": "24h"}}]},
            "storage_config": {"tsdb_shipper": {"resync_interval": "3s"}},
        }
        self.namespace.configure(main=config)
        self.namespace.start("front", self.component("distributor,querier", self.port), self.port)
        return self.component("ingester", (self.port, "/ready"))

    def component(self, target: str, ready: tuple[int, str] | int) -> Json:
        ports = {"http-metrics": self.port, "grpc": 9095, "http-memberlist": 7946}
        return pod("loki", ["-config.file=/config/main.yaml", f"-target={target}"], ports, ready, store=self.store)

    def connect(self) -> Sender:
        return senders.lines(f"http://{self.namespace.host('front')}:{self.port}/otlp/v1/logs")

    def query(self) -> requests.Response:
        url = f"http://{self.namespace.host('front')}:{self.port}/loki/api/v1/query_range"
        return requests.get(url, {"query": '{service_name=~".+"}', "limit": "5000"}, timeout=120)

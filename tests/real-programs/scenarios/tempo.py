"""Tempo's live-stores and block-builders, with the ports and the emptyDir of the chart tempo-distributed 3.3.

An item has arrived if a search finds it.
"""

import time

import requests

import senders
from application import Sender
from cluster import Json, pod
from ring import TOPIC, RingMember


class Scenario(RingMember):
    programs = ["tempo"]
    port = 3200
    delay = "20s"
    companion = "tempo-block-builder"

    def install(self) -> Json:
        store = {"backend": "local", "local": {"path": "/store"}, "wal": {"path": "/data/wal"}, "blocklist_poll": "5s"}
        # No backend worker runs here to renew the index of blocks.
        store["blocklist_poll_stale_tenant_index"] = "1s"
        search = {"query_backend_after": "15s", "max_result_limit": 0}
        kafka = TOPIC | {"address": self.start_kafka(), "consumer_group_lag_metric_update_interval": "2s"}
        config = {
            "usage_report": {"reporting_enabled": False},
            "server": {"http_listen_port": self.port, "log_level": "warn"},
            "memberlist": self.start_gossip(),
            "ingest": {"kafka": kafka},
            "distributor": {"receivers": {"otlp": {"protocols": {"grpc": {"endpoint": "0.0.0.0:4317"}}}}},
            "live_store": {
                "partition_ring": {"min_partition_owners_duration": "1s", "delete_inactive_partition_after": self.delay},
                "wal": {"path": "/data/live-store"},
                "shutdown_marker_dir": "/data/marker",
                "max_trace_idle": "1s",
            },
            "block_builder": {
                "partitions_per_instance": 1,
                "consume_cycle_duration": "15s",
                "wal": {"path": "/data/builder"},
            },
            "query_frontend": {"search": search, "query_end_cutoff": "0s"},
            "querier": {"frontend_worker": {"frontend_address": "query:9095"}},
            "storage": {"trace": store},
        }
        self.namespace.configure(main=config)
        self.namespace.start("front", self.component("distributor", 4317), self.port, 4317)
        self.namespace.start("query", self.component("query-frontend", self.port), self.port, 9095)
        self.namespace.start("querier", self.component("querier", self.port), self.port)
        return self.component("live-store", (self.port, "/ready"))

    def companion_pod(self) -> Json:
        return self.component("block-builder", (self.port, "/ready"))

    def component(self, target: str, ready: tuple[int, str] | int) -> Json:
        ports = {"http-metrics": self.port, "http-memberlist": 7946}
        return pod("tempo", ["-config.file=/config/main.yaml", f"-target={target}"], ports, ready, store=self.store)

    def connect(self) -> Sender:
        return senders.spans(f"{self.namespace.host('front')}:4317")

    def query(self) -> requests.Response:
        now = int(time.time())
        search = {"q": "{}", "limit": "10000", "start": str(now - 3600), "end": str(now)}
        return requests.get(f"http://{self.namespace.host('query')}:{self.port}/api/search", search, timeout=120)

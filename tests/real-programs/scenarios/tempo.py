"""Tempo's live-stores and block-builders. An item has arrived if a search finds it."""

import time

import requests

import senders
from application import Sender
from cluster import Json
from ring import QUICK_PROBE, TOPIC, PartitionOwner


class Scenario(PartitionOwner):
    programs = ["tempo"]
    chart = "tempo-distributed"
    workloads = ["app-live-store", "app-block-builder"]
    port = 3200
    delay = "20s"
    companion = "tempo-block-builder"

    def size_values(self, size: int) -> dict[str, int]:
        return {"liveStore.replicas": size, "blockBuilder.replicas": size}

    def install(self) -> Json:
        address = self.start_kafka()
        # No backend worker runs here to renew the index of blocks.
        store = {"local": {"path": "/store"}, "blocklist_poll": "5s", "blocklist_poll_stale_tenant_index": "1s"}
        config = {
            "server": {"log_level": "warn"},
            "ingest": {"kafka": TOPIC | {"consumer_group_lag_metric_update_interval": "2s"}},
            "live_store": {"max_trace_idle": "1s"},
            "block_builder": {"consume_cycle_duration": "15s"},
            "query_frontend": {"search": {"query_backend_after": "15s", "max_result_limit": 0}, "query_end_cutoff": "0s"},
            "storage": {"trace": store},
        }
        ring = {"min_partition_owners_duration": "1s", "delete_inactive_partition_after": self.delay}
        grace = {"terminationGracePeriodSeconds": self.grace}
        image = {"registry": "localhost", "repository": "tempo", "tag": "test"}
        return {
            "fullnameOverride": "app",
            "reportingEnabled": False,
            "tempo": QUICK_PROBE | {"image": image, "structuredConfig": config},
            "defaults": self.with_bucket() | {"resources": {"requests": {"cpu": "20m"}}},
            "traces": {"otlp": {"grpc": {"enabled": True}}},
            "ingest": {"kafka": {"address": address}},
            "liveStore": grace | {"config": {"partition_ring": ring}},
            "blockBuilder": grace,
            "backendScheduler": {"enabled": False},
            "backendWorker": {"replicas": 0},
            "memcached": {"enabled": False},
            "cache": {"caches": []},
        }

    def connect(self) -> Sender:
        return senders.spans(f"{self.namespace.host('app-distributor')}:4317")

    def query(self) -> requests.Response:
        now = int(time.time())
        search = {"q": "{}", "limit": "10000", "start": str(now - 3600), "end": str(now)}
        return requests.get(f"{self.url('query-frontend')}/api/search", search, timeout=120)

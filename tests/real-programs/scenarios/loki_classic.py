"""Loki's ingesters in the chart's three zones, with claims and no Kafka. An item has arrived if a query finds it."""

import requests

import senders
from application import Sender
from cluster import Json, wait
from ring import QUICK_PROBE, RingMember

ZONES = ["a", "b", "c"]
UNUSED = ["chunksCache", "compactor", "gateway", "indexGateway", "lokiCanary", "queryFrontend", "queryScheduler"]
UNUSED += ["resultsCache", "ruler", "test"]


class Scenario(RingMember):
    programs = ["loki"]
    chart = "loki"
    workloads = [f"app-ingester-zone-{zone}" for zone in ZONES]
    claim = "data"
    port = 3100
    delay = "10s"
    group_gap = "8s"

    def size_values(self, size: int) -> dict[str, int]:
        return {"ingester.replicas": size * len(ZONES)}

    def install(self) -> Json:
        loki = QUICK_PROBE | {
            "image": {"registry": "localhost", "repository": "loki", "tag": "test"},
            "auth_enabled": False,
            "analytics": {"reporting_enabled": False},
            "server": {"log_level": "warn"},
            # The chart insists on buckets, and the test schema then keeps everything in a folder.
            "useTestSchema": True,
            "storage": {"bucketNames": {"chunks": "unused", "ruler": "unused"}},
            "storage_config": {
                "filesystem": {"directory": "/store"},
                "tsdb_shipper": {"index_gateway_client": None, "resync_interval": "3s"},
            },
            "ingester": {
                "lifecycler": {"min_ready_duration": "0s"},
                "flush_op_backoff": {"min_period": "1s", "max_period": "2s"},
            },
            # So the querier answers by itself.
            "frontend": None,
            "frontend_worker": None,
        }
        # The cluster has one node.
        zones = {f"zone{zone.upper()}": {"extraAffinity": {"podAntiAffinity": {}}} for zone in ZONES}
        return (
            {name: {"enabled": False} for name in UNUSED}
            | {name: {"replicas": 0} for name in ["backend", "read", "singleBinary", "write"]}
            | {name: {"replicas": 1} for name in ["distributor", "querier"]}
            | {
                "fullnameOverride": "app",
                "deploymentMode": "Distributed",
                "rbac": {"namespaced": True},
                "defaults": self.with_bucket() | {"resources": {"requests": {"cpu": "20m"}}},
                "loki": loki,
                "ingester": {"terminationGracePeriodSeconds": self.grace, "zoneAwareReplication": zones},
            }
        )

    def connect(self) -> Sender:
        return senders.lines(f"{self.url('distributor')}/otlp/v1/logs")

    def query(self) -> requests.Response:
        every_item = {"query": '{service_name=~".+"}', "limit": "5000"}
        return requests.get(f"{self.url('querier')}/loki/api/v1/query_range", every_item, timeout=120)

    def verify(self, size: int) -> None:
        def states() -> list[str]:
            return [ingester["state"] for ingester in self.read_ring("ring")["shards"]]

        wait("the ring to have just the pods", lambda: states() == ["ACTIVE"] * size * len(ZONES), limit=60)

"""The same three zones as loki-classic, reading from Kafka."""

from cluster import Json, merged
from ring import TOPIC, PartitionOwner
from scenarios import loki_classic


class Scenario(PartitionOwner, loki_classic.Scenario):
    group_gap = None

    def install(self) -> Json:
        kafka = {"address": self.start_kafka()}
        config = {
            "kafka_config": TOPIC | {"reader_config": kafka, "writer_config": kafka},
            "ingester": {"kafka_ingestion": {"partition_ring": {"min_partition_owners_duration": "1s"}}},
        }
        return merged(super().install(), {"loki": {"structuredConfig": config}})

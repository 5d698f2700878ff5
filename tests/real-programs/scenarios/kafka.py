"""Kafka's brokers, with claims, and a controller that is no broker. One topic has two replicas, and another one.

An item has arrived if a consumer can read it from the start of its topic.
"""

import shutil
from contextlib import closing
from pathlib import Path

from kafka import KafkaAdminClient, KafkaConsumer, KafkaProducer, TopicPartition
from kafka.admin import NewTopic

import kafka_broker
from application import Scripted, Sender
from cluster import Json, script_pod, service

START = """
cat >/tmp/server.properties <<END
node.id=$(if [ "$ROLE" = broker ]; then echo "${HOSTNAME#app-}"; else echo 100; fi)
process.roles=$ROLE
controller.quorum.voters=100@controller:9093
controller.listener.names=CONTROLLER
log.dirs=/data/log
offsets.topic.num.partitions=1
offsets.topic.replication.factor=2
$LISTENERS
END
kafka-storage.sh format --ignore-formatted --cluster-id drainwell-tests-000000 --config /tmp/server.properties
exec kafka-server-start.sh /tmp/server.properties
"""
# The jars come without Kafka's scripts, each of which starts one class.
SCRIPTS = {
    "cluster": "org.apache.kafka.tools.ClusterTool",
    "reassign-partitions": "org.apache.kafka.tools.reassign.ReassignPartitionsCommand",
    "server-start": "kafka.Kafka",
    "storage": "kafka.tools.StorageTool",
    "topics": "org.apache.kafka.tools.TopicCommand",
}
# Each topic's replicas.
TOPICS = {"once": 1, "twice": 2}
PARTITIONS = 3


class Scenario(Scripted):
    programs = ["java", "mvn"]
    kind = "StatefulSet"
    claim = "data"
    size, least = 3, 2
    items_a_second = 2.0
    grace = 30
    held_by = None

    @classmethod
    def fetch(cls) -> None:
        if not cls.missing():
            kafka_broker.fetch()

    def install(self) -> Json:
        scripts = self.store / "bin"
        scripts.mkdir()
        for name, main in SCRIPTS.items():
            script = scripts / f"kafka-{name}.sh"
            script.write_text(f'#!/bin/sh\nset -f\nexec {" ".join(kafka_broker.JAVA)} {main} "$@"\n')
            script.chmod(0o755)
        self.namespace.create(service("app", {9092: 9092}))
        self.namespace.start("controller", self.node("controller", "listeners=CONTROLLER://:9093", 9093), 9093)
        return self.node("broker", "listeners=PLAINTEXT://:9092\nadvertised.listeners=PLAINTEXT://$(MY_POD_IP):9092", 9092)

    def node(self, role: str, listeners: str, port: int) -> Json:
        home = Path(shutil.which("java") or "").resolve().parents[1]
        folders = [self.store / "bin", kafka_broker.JARS, home, *Path("/etc").glob("java*")]
        env = {"PATH": f"{self.store}/bin:{home}/bin:/usr/bin", "ROLE": role, "LISTENERS": listeners}
        return script_pod(START, port, *folders, env=env)

    def server(self) -> str:
        return f"{self.namespace.host('app')}:9092"

    def prepare(self) -> None:
        with closing(KafkaAdminClient(bootstrap_servers=self.server())) as admin:
            admin.create_topics([NewTopic(name, PARTITIONS, count) for name, count in TOPICS.items()])

    def connect(self) -> Sender:
        """An item without a key goes to a partition that has a leader."""
        timeouts = {"metadata_max_age_ms": 2000, "request_timeout_ms": 5000, "delivery_timeout_ms": 20000}
        producer = KafkaProducer(bootstrap_servers=self.server(), acks="all", **timeouts)
        return lambda name: bool(producer.send(list(TOPICS)[int(name[-6:]) % len(TOPICS)], name.encode()).get(25))

    def arrived(self) -> set[str]:
        with closing(KafkaConsumer(bootstrap_servers=self.server(), consumer_timeout_ms=4000)) as consumer:
            partitions = [TopicPartition(name, at) for name in TOPICS for at in range(PARTITIONS)]
            consumer.assign(partitions)
            for partition in partitions:
                consumer.seek(partition, 0)
            return {message.value.decode() for message in consumer}

"""RabbitMQ, with claims. One quorum queue has three replicas, and the others one each, on every node.

An item has arrived if its queue still has it. Nothing is ever acknowledged by a consumer.
"""

from contextlib import suppress

import pika

from application import Scripted, Sender
from cluster import Json, prefix_of, script_pod, service

START = """
cat >/tmp/rabbitmq.conf <<END
loopback_users = none
log.console = true
cluster_formation.peer_discovery_backend = classic_config
cluster_formation.classic_config.nodes.1 = rabbit@app-0.pods.$NAMESPACE.svc.cluster.local
END
echo '[].' >/tmp/plugins
exec rabbitmq-server
"""
# Each queue's first node and its replicas.
QUEUES = {"q0": (0, 1), "q1": (1, 1), "q2": (2, 1), "q3": (2, 3)}


class Scenario(Scripted):
    programs = ["rabbitmq-server"]
    packages = ["rabbitmq-server=conda:rabbitmq-server=4.2"]
    kind = "StatefulSet"
    pod_management = "OrderedReady"
    claim = "data"
    size, least = 3, 2
    items_a_second = 2.0
    held_by = None

    def install(self) -> Json:
        self.namespace.create(service("app", {5672: 5672}))
        self.namespace.create(service("pods", {5672: 5672}, {"app": "app"}, clusterIP="None", publishNotReadyAddresses=True))
        prefix = prefix_of("rabbitmq-server")
        # Each scheduler thread spins while it waits for work.
        quiet = "+S 1 +sbwt none +sbwtdcpu none +sbwtdio none -setcookie onlyForThisRun"
        env = {
            "PATH": f"{prefix}/lib/rabbitmq/sbin:{prefix}/bin:/usr/bin",
            "HOME": "/data",
            "NAMESPACE": self.namespace.name,
            "RABBITMQ_NODENAME": f"rabbit@$(MY_POD_NAME).pods.{self.namespace.name}.svc.cluster.local",
            "RABBITMQ_USE_LONGNAME": "true",
            "RABBITMQ_CONFIG_FILE": "/tmp/rabbitmq.conf",
            "RABBITMQ_ENABLED_PLUGINS_FILE": "/tmp/plugins",
            "RABBITMQ_MNESIA_BASE": "/data/store",
            "RABBITMQ_LOG_BASE": "/tmp",
            "RABBITMQ_LOGS": "-",
            "RABBITMQ_SERVER_ADDITIONAL_ERL_ARGS": quiet,
            "RABBITMQ_CTL_ERL_ARGS": quiet,
            "LANG": "C.UTF-8",
        }
        return script_pod(START, 5672, prefix, env=env)

    def open(self, host: str) -> pika.BlockingConnection:
        return pika.BlockingConnection(pika.ConnectionParameters(host, socket_timeout=5, heartbeat=0))

    def prepare(self) -> None:
        for name, (ordinal, replicas) in QUEUES.items():
            with self.open(f"app-{ordinal}.{self.namespace.host('pods')}") as connection:
                arguments = {"x-queue-type": "quorum", "x-quorum-initial-group-size": replicas, "x-delivery-limit": -1}
                connection.channel().queue_declare(name, durable=True, arguments=arguments)

    def connect(self) -> Sender:
        """A queue with one replica is away while its node restarts, so an item goes to the first that confirms it."""

        def publish(queue: str, name: str) -> None:
            with self.open(self.namespace.host("app")) as connection:
                # Nothing else ends the wait for a confirmation.
                connection._impl.ioloop.call_later(3, connection._impl.close)
                channel = connection.channel()
                channel.confirm_delivery()
                channel.basic_publish("", queue, name.encode(), mandatory=True)

        def send(name: str) -> bool:
            first = int(name[-6:]) % len(QUEUES)
            for queue in (2 * list(QUEUES))[first : first + len(QUEUES)]:
                with suppress(pika.exceptions.AMQPError):
                    publish(queue, name)
                    return True
            return False

        return send

    def arrived(self) -> set[str]:
        found = set()
        for queue in QUEUES:
            with suppress(pika.exceptions.AMQPError), self.open(self.namespace.host("app")) as connection:
                for _, _, body in connection.channel().consume(queue, inactivity_timeout=1):
                    if body is None:
                        break
                    found.add(body.decode())
        return found

"""Redis Cluster, with claims and no replicas. An item is a key, and has arrived if a primary has it."""

import subprocess
import time
from contextlib import suppress

import redis
from redis.backoff import NoBackoff
from redis.retry import Retry

from application import Scripted, Sender
from cluster import Json, prefix_of, script_pod, service, wait

START = """
exec redis-server --dir /data --appendonly yes --protected-mode no --cluster-enabled yes --cluster-node-timeout 5000 \\
  --cluster-require-full-coverage no --cluster-announce-ip "$MY_POD_IP"
"""
ATTEMPTS = 10


class Scenario(Scripted):
    programs = ["redis-cli"]
    packages = ["redis-cli=conda:redis-server"]
    kind = "StatefulSet"
    claim = "data"
    size, least = 3, 2
    items_a_second = 2.0
    patience = 10
    held_by = "hook"

    def install(self) -> Json:
        self.namespace.create(service("app", {6379: 6379}))
        prefix = prefix_of("redis-cli")
        return script_pod(START, 6379, prefix, env={"PATH": f"{prefix}/bin:/usr/bin"})

    def nodes(self) -> dict[str, redis.Redis]:
        addresses = [pod["status"].get("podIP") for pod in self.namespace.list("pods", "app=app")]
        return {address: redis.Redis(address, socket_timeout=5) for address in addresses if address}

    def tend(self, size: int) -> None:
        nodes = self.nodes()
        first, *others = nodes
        if nodes[first].cluster("info")["cluster_slots_assigned"] == "0":
            nodes[first].execute_command("CLUSTER ADDSLOTSRANGE 0 16383")

        def have_met() -> bool:
            """For a minute the others refuse a node that has left."""
            for address in others:
                nodes[first].execute_command("CLUSTER MEET", address, 6379)
            time.sleep(1)
            return all(len(node.cluster("nodes")) >= size for node in nodes.values())

        if any(node.cluster("info")["cluster_known_nodes"] == "1" for node in nodes.values()):
            command = ["redis-cli", "--cluster", "rebalance", f"{first}:6379", "--cluster-use-empty-masters"]
            wait("every node to meet", have_met, 120)
            wait("the slots to be shared out", lambda: subprocess.run(command, capture_output=True).returncode == 0, 120)

    def connect(self) -> Sender:
        """A key's primary is away while it restarts."""

        def send(name: str) -> bool:
            for _ in range(ATTEMPTS):
                with suppress(redis.RedisError, redis.exceptions.RedisClusterException):
                    options = {"socket_timeout": 1, "socket_connect_timeout": 1, "retry": Retry(NoBackoff(), 0)}
                    with redis.RedisCluster(self.namespace.host("app"), require_full_coverage=False, **options) as client:
                        return bool(client.set(name, ""))
                time.sleep(1)
            return False

        return send

    def set_backend_down(self, is_down: bool) -> None:
        """No key can move."""
        for node in self.nodes().values():
            with suppress(redis.RedisError):
                node.execute_command("ACL SETUSER default", "-migrate" if is_down else "+migrate")

    def arrived(self) -> set[str]:
        return {key.decode() for node in self.nodes().values() for key in node.keys()}

    def verify(self, size: int) -> None:
        def is_whole(node: redis.Redis) -> bool:
            known = node.cluster("nodes").values()
            return len(known) == size and all(other["slots"] for other in known)

        wait("every node to know the others, each with slots", lambda: all(map(is_whole, self.nodes().values())), 60)

"""Sidekiq workers. Their timeout is within the grace period, so a job that is cut off goes back to its queue."""

import socket

from application import Sender, Worker
from cluster import Json

REDIS = {"REDIS_URL": "redis://redis:6379/0"}


class Scenario(Worker):
    def install(self) -> Json:
        self.start_redis()
        self.namespace.start("client", self.worker_pod(["ruby", "client.rb"], 7000, **REDIS), 7000)
        command = ["sidekiq", "--require", "./jobs.rb", "--concurrency", "2", "--timeout", "4"]
        return self.worker_pod(command, None, **REDIS)

    def connect(self) -> Sender:
        def send(name: str) -> bool:
            with socket.create_connection((self.namespace.host("client"), 7000), timeout=10) as client:
                client.sendall(f"{name}\n".encode())
                return client.recv(100) != b""

        return send

"""Celery workers on Redis, with the default of acknowledging a task before it runs."""

from celery import Celery

from application import Sender, Worker
from cluster import Json


class Scenario(Worker):
    def install(self) -> Json:
        self.start_redis()
        command = ["celery", "--app=tasks", "worker", "--concurrency=2", "--without-mingle", "--without-gossip"]
        return self.worker_pod(command, 7000, CELERY_BROKER_URL="redis://redis:6379/0")

    def connect(self) -> Sender:
        client = Celery(broker=f"redis://{self.namespace.host('redis')}:6379/0", set_as_current=False)
        return lambda name: bool(client.send_task("tasks.deliver", [name]).id)

"""Workers of Temporal's Python SDK, with its development server. An activity that is cut off is retried."""

import asyncio

from temporalio.client import Client

from application import Sender, Worker
from cluster import Json, pod


class Scenario(Worker):
    programs = ["temporal"]
    packages = ["temporal=conda:temporalio-cli"]
    items_a_second = 1.0
    stops_intake = False

    def install(self) -> Json:
        args = ["server", "start-dev", "--ip=0.0.0.0", "--headless", "--db-filename=/data/temporal.db"]
        self.namespace.start("temporal", pod("temporal", args, ready=7233, env={"HOME": "/data"}), 7233)
        return self.worker_pod(["python3", "temporal_worker.py"], 9090)

    def connect(self) -> Sender:
        run = asyncio.new_event_loop().run_until_complete
        client = run(Client.connect(f"{self.namespace.host('temporal')}:7233"))
        return lambda name: bool(run(client.start_workflow("Deliver", name, id=name, task_queue="items")))

"""A Temporal worker with the SDK's metrics on, which shuts down gracefully on SIGTERM."""

import asyncio
import signal
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta

from temporalio import activity, workflow
from temporalio.client import Client
from temporalio.runtime import PrometheusConfig, Runtime, TelemetryConfig
from temporalio.worker import Worker

from deliver import deliver


@activity.defn
def deliver_item(name: str) -> None:
    deliver(name, activity.heartbeat)


@workflow.defn(sandboxed=False)
class Deliver:
    @workflow.run
    async def run(self, name: str) -> None:
        hour, heartbeat = timedelta(hours=1), timedelta(seconds=15)
        await workflow.execute_activity(deliver_item, name, start_to_close_timeout=hour, heartbeat_timeout=heartbeat)


async def main() -> None:
    stop = asyncio.Event()
    asyncio.get_running_loop().add_signal_handler(signal.SIGTERM, stop.set)
    runtime = Runtime(telemetry=TelemetryConfig(metrics=PrometheusConfig(bind_address="0.0.0.0:9090")))
    async with Worker(
        await Client.connect("temporal:7233", runtime=runtime),
        task_queue="items",
        workflows=[Deliver],
        activities=[deliver_item],
        activity_executor=ThreadPoolExecutor(2),
        max_concurrent_activities=2,
        graceful_shutdown_timeout=timedelta(seconds=4),
    ):
        await stop.wait()


asyncio.run(main())

"""NATS with JetStream, and claims. One stream has three replicas, and the others one each, on every server.

An item has arrived if its stream gives it back.
"""

import asyncio
import shutil
import threading
from collections.abc import Coroutine
from contextlib import suppress
from typing import Any, TypeVar

import nats
import requests
from nats.js import JetStreamContext

from application import Application, Sender
from backend import items_in
from cluster import RUNNER, Json, load_image, wait

T = TypeVar("T")
# Each stream's replicas. NATS places a stream on the servers that have the fewest.
STREAMS = {"s0": 1, "s1": 1, "s2": 1, "s3": 1, "s4": 3}
LOOP = asyncio.new_event_loop()
threading.Thread(target=LOOP.run_forever, daemon=True).start()


def run(call: Coroutine[Any, Any, T]) -> T:
    return asyncio.run_coroutine_threadsafe(call, LOOP).result(120)


class Scenario(Application):
    programs = ["nats-server"]
    chart, size_value = "nats", "config.cluster.replicas"
    kind = "StatefulSet"
    claim = "app-js"
    size, least = 4, 3
    items_a_second = 2.0
    held_by = None

    @classmethod
    def load_images(cls) -> None:
        """Like the alpine image, it has BusyBox."""
        applets = [f"{shutil.which('busybox')}=/usr/local/bin/{name}" for name in ["awk", "grep", "nc", "sh", "sleep", "wget"]]
        load_image("nats-alpine", "nats-server", *RUNNER, *(word for copy in applets for word in ["--copy", copy]))

    def install(self) -> Json:
        secret = {"kind": "Secret", "metadata": {"name": "nats-system"}, "stringData": {"password": "onlyForThisRun"}}
        self.namespace.create(secret)
        self.clients: list[nats.NATS] = []
        return {
            "fullnameOverride": "app",
            "container": {"image": {"repository": "localhost/nats-alpine", "tag": "test"}},
            "reloader": {"enabled": False},
            "natsBox": {"enabled": False},
        }

    def jetstream(self) -> JetStreamContext:
        self.clients.append(run(nats.connect(f"nats://{self.namespace.host('app')}", max_reconnect_attempts=-1)))
        return self.clients[-1].jetstream(timeout=3)

    def prepare(self) -> None:
        self.reader = self.jetstream()

        def add_streams() -> bool:
            with suppress(nats.errors.Error):
                return all(run(self.reader.add_stream(name=name, num_replicas=count)) for name, count in STREAMS.items())
            return False

        wait("the streams to be made", add_streams, limit=120)

    def connect(self) -> Sender:
        """A stream with one replica is away while its server restarts, so an item goes to the first that answers."""
        client = self.jetstream()

        async def publish(name: str) -> bool:
            first = int(name[-6:]) % len(STREAMS)
            for stream in (2 * list(STREAMS))[first : first + len(STREAMS)]:
                try:
                    return bool(await client.publish(stream, name.encode()))
                except nats.errors.Error:
                    continue
            return False

        return lambda name: run(publish(name))

    def arrived(self) -> set[str]:
        async def read(stream: str) -> bytes:
            try:
                last = (await self.reader.stream_info(stream)).state.last_seq
                return b"".join([(await self.reader.get_msg(stream, at + 1)).data or b"" for at in range(last)])
            except nats.errors.Error:
                return b""

        return items_in(b"".join(run(read(stream)) for stream in STREAMS))

    def verify(self, size: int) -> None:
        url = f"http://app-0.{self.namespace.host('app-headless')}:8222/jsz"
        # A server that has left is taken back only after five minutes.
        wait("the quorum to be of the pods", lambda: requests.get(url).json()["meta_cluster"]["cluster_size"] == size)

    def stop(self) -> None:
        for client in self.clients:
            run(client.close())

"""OpenSearch as its chart has it: three nodes with claims, each a cluster manager too. Its security is off.

The index has a replica while there is a node for one. An item has arrived if a search finds it.
"""

import os
import shutil
from contextlib import suppress
from pathlib import Path

from opensearchpy import OpenSearch, OpenSearchException

from application import Application, Sender
from cluster import Failure, Json, host_folders, load_image, prefix_of, wait


class Scenario(Application):
    programs = ["opensearch", "socat"]
    packages = ["opensearch=conda:opensearch=3.5", "socat=debian:socat"]
    chart, size_value = "opensearch", "replicas"
    kind = "StatefulSet"
    claim = "app"
    restarts_on_resize = True
    items_a_second = 2.0
    grace = 30
    patience = 40
    modules = ["transport-netty4"]
    client_options: Json = {}

    @classmethod
    def load_images(cls) -> None:
        """The image has the C library, and what the chart's init containers run. Java and OpenSearch are mounted."""
        names = ["libm.so.6", "libdl.so.2", "libpthread.so.0", "librt.so.1"]
        files = [f"{next(Path('/lib').glob(f'*-linux-gnu/{name}'))}=/usr/lib/{name}" for name in names]
        files += [f"{Path(__file__).parents[1]}/opensearch-start=/start", f"{shutil.which('busybox')}=/usr/local/bin/sh"]
        options = [f"--copy {file}" for file in files] + [f"--program {name}" for name in ["chown", "cp", "socat"]]
        load_image("opensearch", "bash", "--arg", "/start", *(word for option in options for word in option.split(" ", 1)))

    @property
    def home(self) -> Path:
        return self.store / "home"

    def install(self) -> Json:
        package = Path(shutil.which("opensearch") or "").resolve().parents[1]
        for folder in ["agent", "lib", *(f"modules/{name}" for name in self.modules)]:
            shutil.copytree(package / folder, self.home / folder, copy_function=os.link)
        shutil.copytree(package / "config", self.home / "config")
        for folder in ["bin", "plugins"]:
            (self.home / folder).mkdir()
        return (
            self.usual_values("opensearch")
            | host_folders(opensearch=self.home, conda=prefix_of("opensearch"))
            | {
                "majorVersion": "3",
                "masterService": "app",
                "terminationGracePeriod": self.grace,
                "persistence": {"image": "localhost/opensearch", "imageTag": "test"},
                "resources": {"requests": {"cpu": "100m"}},
                "startupProbe": {"periodSeconds": 2, "failureThreshold": 150},
            }
        )

    def client(self) -> OpenSearch:
        return OpenSearch([{"host": self.namespace.host("app")}], timeout=30, retry_on_timeout=True, **self.client_options)

    def patiently(self, method: str, path: str, body: Json | None = None, limit: int = 180) -> Json:
        def call() -> Json | None:
            with suppress(OpenSearchException):
                answer: Json = self.client().transport.perform_request(method, path, body=body)
                return answer
            return None

        return wait(f"an answer to {method} {path}", call, limit)

    def prepare(self) -> None:
        self.patiently("PUT", "/items", {"settings": {"number_of_shards": 6, "auto_expand_replicas": "0-1"}})

    def connect(self) -> Sender:
        return lambda name: bool(self.patiently("PUT", f"/items/_doc/{name}", {"name": name}, limit=20))

    def set_backend_down(self, is_down: bool) -> None:
        """No shard can move, while those of a node that restarts still come back."""
        rate = {"cluster.routing.allocation.node_concurrent_incoming_recoveries": 0 if is_down else None}
        with suppress(Failure):
            self.patiently("PUT", "/_cluster/settings", {"persistent": rate}, limit=60)

    def arrived(self) -> set[str]:
        with suppress(OpenSearchException):
            return {hit["_id"] for hit in self.client().search(index="items", size=10000)["hits"]["hits"]}
        return set()

    def verify(self, size: int) -> None:
        def used() -> int:
            nodes = self.patiently("GET", "/_cluster/state/routing_nodes")["routing_nodes"]["nodes"]
            return sum(any(shard["index"] == "items" for shard in shards) for shards in nodes.values())

        wait("every node to hold shards", lambda: used() == size, limit=120)

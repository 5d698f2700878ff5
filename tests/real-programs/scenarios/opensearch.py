"""OpenSearch's data nodes, with the ports and the Service of the chart opensearch 3.6, and no claims.

The index has no replicas, which one node could not hold. An item has arrived if a search finds it.
"""

import os
import shutil
from pathlib import Path

import requests
from opensearchpy import OpenSearch

from application import Application, Sender
from backend import items_in
from cluster import Json, load_image, pod, service, wait

# OpenSearch insists on production's limits, such as 65,535 open files, unless its nodes talk over loopback. So each
# has a loopback port of its own, which socat joins to its pod. The launcher and the Java agent are left out, and the
# flags are chosen, so that it starts quickly.
START = """
declare -A ports=([manager]=9310 [app-0]=9311 [app-1]=9312)
own=${ports[$HOSTNAME]}
for node in "${!ports[@]}"; do
  [[ $node == "$HOSTNAME" ]] || socat "TCP4-LISTEN:${ports[$node]},bind=127.0.0.1,fork,backlog=64" "TCP4:$node:9300" &
done
socat TCP4-LISTEN:9300,fork,backlog=64 "TCP4:127.0.0.1:$own" &
cp -r /store/config /data
exec /conda/lib/jvm/bin/java -Xms384m -Xmx384m -XX:TieredStopAtLevel=1 -XX:+UseSerialGC \
  -XX:+UnlockDiagnosticVMOptions -XX:-BytecodeVerificationRemote \
  "-Xbootclasspath/a:$(echo /store/agent/opensearch-agent-bootstrap-*.jar)" \
  -Dopensearch.path.home=/store -Dopensearch.path.conf=/data/config \
  -Dopensearch.distribution.type=tar -Dlog4j2.disable.jmx=true -Dlog4j.shutdownHookEnabled=false \
  -cp '/store/lib/*' org.opensearch.bootstrap.OpenSearch "-Etransport.port=$own" "$@"
"""


class Scenario(Application):
    programs = ["opensearch", "socat"]
    packages = ["opensearch=conda:opensearch=3.5", "socat=debian:socat"]
    kind = "StatefulSet"
    size = 2
    items_a_second = 2.0
    patience = 10

    @classmethod
    def load_images(cls) -> None:
        """The image has the C library. Java and OpenSearch are mounted."""
        names = ["libm.so.6", "libdl.so.2", "libpthread.so.0", "librt.so.1"]
        libraries = [f"{next(Path('/lib').glob(f'*-linux-gnu/{name}'))}=/usr/lib/{name}" for name in names]
        copies = [word for library in libraries for word in ["--copy", library]]
        load_image("opensearch", "bash", "--program", "cp", "--program", "socat", *copies)

    def install(self) -> Json:
        home = Path(shutil.which("opensearch") or "").resolve().parents[1]
        self.conda = home.parents[1]
        for folder in ["agent", "config", "lib", "modules/transport-netty4"]:
            shutil.copytree(home / folder, self.store / folder, copy_function=os.link)
        self.namespace.create(service("app", {9200: 9200}))
        for name in ["app-0", "app-1"]:
            selector = {"statefulset.kubernetes.io/pod-name": name}
            self.namespace.create(service(name, {9300: 9300}, selector, publishNotReadyAddresses=True))
        self.namespace.start("manager", self.node("cluster_manager"), 9200, 9300)
        return self.node("data")

    def node(self, role: str) -> Json:
        settings = {
            "node.roles": role,
            "http.host": "0.0.0.0",
            "transport.host": "127.0.0.1",
            "path.data": "/data/data",
            "path.logs": "/data/logs",
            "discovery.seed_hosts": "127.0.0.1:9310",
            "cluster.initial_cluster_manager_nodes": "manager",
            "cluster.routing.allocation.disk.threshold_enabled": "false",
        }
        args = ["-c", START, "-", *(f"-E{key}={value}" for key, value in settings.items())]
        ports, resources = {"http": 9200, "transport": 9300}, {"requests": {"cpu": "150m"}}
        spec = pod("opensearch", args, ports, (9200, "/_cluster/health"), store=self.store, resources=resources)
        spec["volumes"].append({"name": "conda", "hostPath": {"path": str(self.conda)}})
        spec["containers"][0]["volumeMounts"].append({"name": "conda", "mountPath": "/conda", "readOnly": True})
        return spec

    def call(self, method: str, path: str, body: Json | None = None) -> requests.Response:
        return requests.request(method, f"http://{self.namespace.host('manager')}:9200/{path}", json=body, timeout=120)

    def prepare(self) -> None:
        self.call("PUT", "items", {"settings": {"number_of_shards": 4, "number_of_replicas": 0}}).raise_for_status()

    def connect(self) -> Sender:
        client = OpenSearch(f"http://{self.namespace.host('app')}:9200")
        return lambda name: bool(client.index(index="items", id=name, body={}, request_timeout=5))

    def set_backend_down(self, is_down: bool) -> None:
        """No shard can move."""
        setting = {"cluster.routing.allocation.enable": "none" if is_down else "all"}
        self.call("PUT", "_cluster/settings", {"persistent": setting}).raise_for_status()

    def arrived(self) -> set[str]:
        return items_in(self.call("GET", "items/_search?size=10000").content)

    def verify(self, size: int) -> None:
        def used() -> int:
            return sum(row["shards"] != "0" for row in self.call("GET", "_cat/allocation?format=json").json())

        wait("every node to hold shards", lambda: used() == size, limit=120)

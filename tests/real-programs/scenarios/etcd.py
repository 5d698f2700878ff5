"""etcd, with claims. An item is a key, and has arrived if a read that needs a quorum finds it."""

import base64
import shutil
import time
from contextlib import suppress
from pathlib import Path

import requests

from application import Scripted, Sender
from backend import items_in
from cluster import Json, script_pod, service, wait

# The first pod founds the cluster, and each other one adds itself unless the cluster lists it.
START = """
domain=pods.$NAMESPACE.svc.cluster.local
own=http://$HOSTNAME.$domain
export ETCD_INITIAL_CLUSTER=$HOSTNAME=$own:2380
if [ "$HOSTNAME" != app-0 ]; then
  first="etcdctl --endpoints=app-0.$domain:2379"
  until members=$($first member list); do sleep 1; done
  if ! echo "$members" | grep -q "$own"; then
    rm -rf /data/member
    until added=$($first member add "$HOSTNAME" --peer-urls="$own:2380"); do sleep 1; done
    eval "$(echo "$added" | sed -n '/^ETCD_INITIAL_CLUSTER/s/^/export /p')"
  fi
fi
exec etcd --name="$HOSTNAME" --data-dir=/data --listen-peer-urls=http://0.0.0.0:2380 --listen-client-urls=http://0.0.0.0:2379 \\
  --initial-advertise-peer-urls="$own:2380" --advertise-client-urls="$own:2379" --election-timeout=3000
"""
ATTEMPTS = 3


def encoded(text: str) -> str:
    return base64.b64encode(text.encode()).decode()


class Scenario(Scripted):
    programs = packages = ["etcd", "etcdctl"]
    kind = "StatefulSet"
    pod_management = "OrderedReady"
    claim = "data"
    items_a_second = 2.0
    patience = 10
    held_by = None

    def install(self) -> Json:
        self.namespace.create(service("app", {2379: 2379}))
        self.namespace.create(service("pods", {2380: 2380}, {"app": "app"}, clusterIP="None", publishNotReadyAddresses=True))
        folder = Path(shutil.which("etcd") or "").resolve().parent
        return script_pod(START, 2379, folder, env={"PATH": f"{folder}:/usr/bin", "NAMESPACE": self.namespace.name})

    def call(self, path: str, body: Json) -> Json:
        for _ in range(ATTEMPTS):
            with suppress(requests.RequestException):
                response = requests.post(f"http://{self.namespace.host('app')}:2379/v3/{path}", json=body, timeout=3)
                response.raise_for_status()
                return dict(response.json())
            time.sleep(1)
        return {}

    def connect(self) -> Sender:
        return lambda name: bool(self.call("kv/put", {"key": encoded(name)}))

    def arrived(self) -> set[str]:
        found = self.call("kv/range", {"key": encoded("item"), "range_end": encoded("iten")}).get("kvs", [])
        return items_in(b" ".join(base64.b64decode(entry["key"]) for entry in found))

    def verify(self, size: int) -> None:
        wait("only the pods to be members", lambda: len(self.call("cluster/member/list", {}).get("members", [])) == size, 60)

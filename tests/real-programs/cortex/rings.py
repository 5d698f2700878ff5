"""Cortex as four releases of its chart: one for the ingesters of each zone, and one for the other components."""

import contextlib
import json
import os
import subprocess
import tempfile
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import requests
import yaml

from cluster import ROOT, Failure, Json, Namespace, host_folders, is_ready, merged, pod, wait
from cortex.writer import Writer

ZONES = ["a", "b", "c"]
COMPONENTS = ["compactor", "distributor", "querier", "store_gateway"]
SIZE = 2
DELAY = "30s"
QUICK = Path(__file__).with_name("quick.yaml")
ZONE = ROOT / "deploy/examples/values/cortex-zone.yaml"


class Ring:
    """On plain Kubernetes, with the chart's own preStop hook, which flushes an ingester and takes it off the ring."""

    name = "plain"
    has_promise = False
    # Otherwise a query can meet two zones that each have an ingester going.
    takes_zones_in_turn = False
    # Without an on-seal, only the chart's preStop can take an ingester off the ring.
    leaves_ring_on_restart = True
    drains_nodes = True

    def __init__(self, chart: str) -> None:
        self.chart = chart
        self.namespace = Namespace(f"cortex-{self.name}")
        self.folder = Path(tempfile.mkdtemp(dir=os.environ["DRAINWELL_CLUSTER_DIR"]))
        self.store = self.open_folder("store")
        self.size, self.revision, self.delay = SIZE, 0, DELAY

    def open_folder(self, name: str) -> Path:
        (self.folder / name).mkdir()
        (self.folder / name).chmod(0o777)
        return self.folder / name

    def start(self) -> None:
        unused = {name: value for name, value in yaml.safe_load(ZONE.read_text()).items() if value == {"enabled": False}}
        front = {name: host_folders(store=self.store) | {"enabled": True} for name in COMPONENTS}
        config = {"distributor": {"extend_writes": self.leaves_ring_on_restart}}
        self.helm("cortex", unused | front | {"ingester": {"enabled": False}, "config": config})
        for name in [f"storage-zone-{zone}-ingester-{ordinal}" for zone in ZONES for ordinal in range(SIZE)]:
            self.namespace.offer_volume(name, self.open_folder(name))
        self.apply()
        self.wait_at_rest()
        wait("every component to be Ready", lambda: all(map(is_ready, self.namespace.list("pods"))))
        self.writer = Writer(self.folder, self.url("distributor"), self.url("querier"))
        self.writer.start_comparing()

    def url(self, component: str) -> str:
        return f"http://{self.namespace.host(f'cortex-{component}')}:8080"

    def helm(self, release: str, values: Json) -> None:
        self.namespace.helm(release, self.chart, values, "--values", str(QUICK))

    def own_values(self, zone: str) -> Json:
        """Nothing would update pods under OnDelete."""
        return {"ingester": {"statefulSet": {"enabled": True}, "statefulStrategy": {"type": "RollingUpdate"}}}

    def apply(self) -> None:
        """To every zone at once, as a GitOps controller does."""
        with ThreadPoolExecutor() as pool:
            list(pool.map(self.apply_zone, ZONES))

    def apply_zone(self, zone: str) -> None:
        term = {"matchExpressions": [{"key": "topology.kubernetes.io/zone", "operator": "In", "values": [zone]}]}
        # A zone has only one node, so its pods may go to another while that is drained.
        near = {"preferredDuringSchedulingIgnoredDuringExecution": [{"weight": 100, "preference": term}]}
        ingester = host_folders(store=self.store) | {
            "replicas": self.size,
            "extraArgs": {"ingester.availability-zone": zone},
            "podLabels": {"ring": self.name, "revision": str(self.revision)},
            "affinity": {"nodeAffinity": near, "podAntiAffinity": None},
        }
        values = merged(yaml.safe_load(ZONE.read_text()), {"fullnameOverride": f"zone-{zone}", "ingester": ingester})
        if self.leaves_ring_on_restart:
            del values["ingester"]["lifecycle"], values["ingester"]["extraArgs"]["ingester.unregister-on-shutdown"]
        self.helm(f"zone-{zone}", merged(values, self.own_values(zone)))

    def scale(self, size: int, delay: str = DELAY) -> None:
        self.size, self.delay = size, delay
        self.apply()

    def update(self) -> None:
        self.revision += 1
        self.apply()

    def update_zone_by_zone(self) -> None:
        self.revision += 1
        for zone in ZONES:
            self.apply_zone(zone)
            self.wait_at_rest(f"zone-{zone}")

    def set_opted_in(self, is_opted_in: bool) -> None:
        """Only a ring that Drainwell drives differs."""

    def ingesters(self) -> list[Json]:
        return self.namespace.list("pods", "ring")

    def states(self) -> list[str]:
        """Each member's, as the distributor knows it."""
        try:
            page = requests.get(f"{self.url('distributor')}/ingester/ring", headers={"Accept": "application/json"}, timeout=30)
            return sorted(member["state"] for member in page.json()["shards"] or [])
        except requests.RequestException:
            return []

    def wait_at_rest(self, updated: str = "") -> None:
        """The pods whose names begin with `updated` must have the present revision."""

        def serves(pod: Json) -> bool:
            is_due = pod["metadata"]["name"].startswith(updated)
            is_current = pod["metadata"]["labels"]["revision"] == str(self.revision) or not is_due
            return is_current and is_ready(pod) and "deletionTimestamp" not in pod["metadata"]

        def is_at_rest() -> bool:
            pods, wanted = self.ingesters(), self.size * len(ZONES)
            return len(pods) == wanted and all(map(serves, pods)) and self.states() == ["ACTIVE"] * wanted

        wait(f"{self.name} to have {self.size} active ingesters in each zone", is_at_rest, limit=400)


class DrainwellRing(Ring):
    name = "drainwell"
    has_promise = True
    takes_zones_in_turn = True
    leaves_ring_on_restart = False

    def set_opted_in(self, is_opted_in: bool) -> None:
        self.takes_zones_in_turn = is_opted_in

    def own_values(self, zone: str) -> Json:
        if not self.takes_zones_in_turn:
            return super().own_values(zone)
        preset = subprocess.check_output([os.environ["DRAINWELL_PLUGIN"], "presets", "cortex"], text=True)
        return merged(yaml.safe_load(preset), {"ingester": {"annotations": {"drainwell.dev/delay": self.delay}}})


class OperatorRing(Ring):
    """rollout-operator drives sidecars that were added by hand. Without its webhooks it has no part in evictions, and
    scales every zone down at once."""

    name = "rollout-operator"
    has_promise = True
    drains_nodes = False

    def start(self) -> None:
        # It does not start without this kind.
        names = {"kind": "ZoneAwarePodDisruptionBudget", "plural": "zoneawarepoddisruptionbudgets"}
        version = {"name": "v1", "served": True, "storage": True, "schema": {"openAPIV3Schema": {"type": "object"}}}
        spec: Json = {"group": "rollout-operator.grafana.com", "names": names, "scope": "Namespaced", "versions": [version]}
        definition = {"apiVersion": "apiextensions.k8s.io/v1", "kind": "CustomResourceDefinition", "spec": spec}
        definition["metadata"] = {"name": f"{names['plural']}.{spec['group']}"}
        subprocess.run(["kubectl", "apply", "--filename=-"], input=json.dumps(definition), text=True, check=True)
        # It delays only a size that it mirrors. A Deployment that has always been paused makes no pods.
        template = {"metadata": {"labels": {"app": "size"}}, "spec": pod("none", [])}
        spec = {"paused": True, "replicas": SIZE, "selector": {"matchLabels": {"app": "size"}}, "template": template}
        self.namespace.create({"kind": "Deployment", "metadata": {"name": "size"}, "spec": spec})
        account = f"--serviceaccount={self.namespace.name}:default"
        self.namespace.kubectl("create", "rolebinding", "operator", "--clusterrole=cluster-admin", account)
        flags = [f"-kubernetes.namespace={self.namespace.name}", "-reconcile.interval=1s", "-kubernetes.client-qps=0"]
        spec = pod("rollout-operator", flags, ready=(8001, "/ready")) | {"nodeName": "local"}
        self.namespace.start("rollout-operator", spec, 8001)
        threading.Thread(target=self.nudge, daemon=True).start()
        super().start()

    def own_values(self, zone: str) -> Json:
        mirror = "grafana.com/rollout-mirror-replicas-from-resource"
        annotations = {
            f"{mirror}-name": "size",
            f"{mirror}-kind": "Deployment",
            f"{mirror}-api-version": "apps/v1",
            f"{mirror}-write-back": "false",
            "grafana.com/rollout-delayed-downscale": self.delay,
            "grafana.com/rollout-prepare-delayed-downscale-url": "http://pod:9820/prepare-downscale",
        }
        sidecar = {
            "name": "drainwell",
            "image": "localhost/drainwell-sidecar:dev",
            "restartPolicy": "Always",
            "args": ["--preset=cortex", "--state-dir=/state", "--allow-unauthenticated"],
            "volumeMounts": [{"name": "state", "mountPath": "/state"}],
        }
        ingester = {
            "statefulSet": {"enabled": True},
            "annotations": annotations,
            "podLabels": {"name": f"zone-{zone}-ingester", "rollout-group": "ingester"},
            "initContainers": [sidecar],
            "extraVolumes": [*host_folders(store=self.store)["extraVolumes"], {"name": "state", "emptyDir": {}}],
        }
        return {"ingester": ingester}

    def apply_zone(self, zone: str) -> None:
        super().apply_zone(zone)
        # The chart has no value for a StatefulSet's own labels.
        labels = {"rollout-group": "ingester"}
        self.namespace.patch("statefulsets", f"zone-{zone}-ingester", {"metadata": {"labels": labels}})

    def scale(self, size: int, delay: str = DELAY) -> None:
        self.size, self.delay = size, delay
        for zone in ZONES:
            annotations = {"grafana.com/rollout-delayed-downscale": delay}
            self.namespace.patch("statefulsets", f"zone-{zone}-ingester", {"metadata": {"annotations": annotations}})
        self.namespace.patch("deployments", "size", {"spec": {"replicas": size}})

    def nudge(self) -> None:
        """It looks again only when a pod or a StatefulSet changes, or after five minutes."""
        with contextlib.suppress(Failure):
            for count in range(3600):
                self.namespace.patch("pods", "rollout-operator", {"metadata": {"annotations": {"nudge": str(count)}}})
                time.sleep(2)

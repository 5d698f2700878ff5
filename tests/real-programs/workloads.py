"""Creates and changes an application's workloads: through its official chart, or else from manifests of ours."""

import copy
import json
import os
import re
import subprocess
from abc import ABC, abstractmethod
from dataclasses import dataclass
from pathlib import Path

import yaml

from application import Application
from cluster import ROOT, Failure, Json, merged

DELAY = "drainwell.dev/delay"
ENABLED = "drainwell.dev/enabled"
PRESET = "drainwell.dev/preset"


@dataclass
class Wanted:
    size: int
    # An adoption starts without the keys, and ends without them.
    is_opted_in: bool
    # In place of the preset's.
    delay: str | None
    revision: int = 0


class Workloads(ABC):
    def __init__(self, app: Application, label: str, keys: Json | None) -> None:
        """`keys` has the pods' annotations by the workload's name. Without it, this is plain Kubernetes."""
        self.app, self.label, self.keys = app, label, keys or {}
        self.names = ["app", *filter(None, [app.companion])]
        self.plural = f"{app.kind.lower()}s"
        self.warnings: set[str] = set()

    @abstractmethod
    def create(self, wanted: Wanted) -> None: ...

    @abstractmethod
    def apply(self, wanted: Wanted) -> None: ...

    def pod_metadata(self, name: str, wanted: Wanted) -> Json:
        """As a merge patch, so what an opt-out removes is None."""
        labels = {"app": name, "revision": str(wanted.revision), ENABLED: "true" if wanted.is_opted_in else None}
        keys = self.keys.get(name, {})
        return {"labels": labels, "annotations": keys if wanted.is_opted_in else dict.fromkeys(keys)}

    def delay_patch(self, wanted: Wanted) -> Json:
        return {"metadata": {"annotations": {DELAY: wanted.delay if wanted.is_opted_in else None}}}

    def show(self, warnings: list[str]) -> None:
        for warning in sorted(set(filter(None, warnings)) - self.warnings):
            self.warnings.add(warning)
            print(f"{self.label}: warned when applied: {warning}", flush=True)


class Manifests(Workloads):
    def create(self, wanted: Wanted) -> None:
        app = self.app
        specs = {"app": app.install()} | ({app.companion: app.companion_pod()} if app.companion else {})
        self.select_open_pods(wanted)
        for name, spec in specs.items():
            template = {"spec": spec | {"terminationGracePeriodSeconds": app.grace}}
            workload: Json = {"selector": {"matchLabels": {"app": name}}, "template": template}
            if app.kind == "StatefulSet":
                workload |= {"serviceName": "pods", "podManagementPolicy": app.pod_management}
            if app.claim:
                spec["volumes"] = [volume for volume in spec["volumes"] if volume["name"] != app.claim]
                claim = {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}}
                workload["volumeClaimTemplates"] = [{"metadata": {"name": app.claim}, "spec": claim}]
            manifest = {"kind": app.kind, "metadata": {"name": name}, "spec": workload}
            self.show([app.namespace.create(without_none(merged(manifest, self.patch(name, wanted))))])

    def apply(self, wanted: Wanted) -> None:
        for name in self.names:
            self.app.namespace.patch(self.plural, name, self.patch(name, wanted))

    def patch(self, name: str, wanted: Wanted) -> Json:
        spec = {"replicas": wanted.size, "template": {"metadata": self.pod_metadata(name, wanted)}}
        return self.delay_patch(wanted) | {"spec": spec}

    def select_open_pods(self, wanted: Wanted) -> None:
        if wanted.is_opted_in and self.app.selects_open_pods:
            self.app.namespace.patch("services", "app", {"spec": {"selector": {"drainwell.dev/ingest": "open"}}})


class Release(Workloads):
    """Every change is a `helm upgrade`, with the values that the preset prints and then the scenario's."""

    def create(self, wanted: Wanted) -> None:
        preset = yaml.safe_load((ROOT / f"presets/{self.app.preset()}.yaml").read_text())
        self.values = merged(yaml.safe_load(preset["chart"]["values"]), self.app.install())
        self.apply(wanted)

    def apply(self, wanted: Wanted) -> None:
        values, metadata = copy.deepcopy(self.values), self.pod_metadata("app", wanted)
        for key, part in [(ENABLED, "labels"), (PRESET, "annotations")]:
            [place] = maps_with(key, values)
            del place[key]
            place |= without_none(metadata[part])
        chart = Path(os.environ["DRAINWELL_CHARTS"], self.app.chart or "")
        command = ["helm", "upgrade", "--install", "app", str(chart), "--namespace", self.app.namespace.name]
        command += ["--force-conflicts", "--values", "-"]
        command += ["--set", f"{self.app.size_value}={wanted.size}"] if self.app.size_value else []
        done = subprocess.run(command, input=json.dumps(values), capture_output=True, text=True, timeout=300)
        if done.returncode:
            raise Failure(f"helm: {done.stderr}")
        self.show(re.findall(r'"Warning: (.*)"', done.stderr))
        # Not every chart has a value for the workload's annotations.
        self.app.namespace.patch(self.plural, "app", self.delay_patch(wanted))


def maps_with(key: str, tree: Json) -> list[Json]:
    below = [found for child in tree.values() if isinstance(child, dict) for found in maps_with(key, child)]
    return [tree, *below] if key in tree else below


def without_none(tree: Json) -> Json:
    kept = {key: value for key, value in tree.items() if value is not None}
    return {key: without_none(value) if isinstance(value, dict) else value for key, value in kept.items()}

"""Creates and changes an application's workloads: through its official chart, or else from manifests of ours."""

import os
from abc import ABC, abstractmethod
from dataclasses import dataclass
from pathlib import Path

import yaml

from application import Application
from cluster import ROOT, Json, merged

DELAY = "drainwell.dev/delay"
ENABLED = "drainwell.dev/enabled"
GROUP_GAP = "drainwell.dev/group-gap"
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
    def __init__(self, app: Application, keys: Json | None) -> None:
        """`keys` has the pods' annotations by their label `app`. Without it, this is plain Kubernetes."""
        self.app, self.keys = app, keys or {}
        self.plural = f"{app.kind.lower()}s"

    @abstractmethod
    def create(self, wanted: Wanted) -> None: ...

    @abstractmethod
    def apply(self, wanted: Wanted) -> None: ...

    def pod_metadata(self, role: str, wanted: Wanted) -> Json:
        """As a merge patch, so what an opt-out removes is None."""
        labels = {"app": role, "revision": str(wanted.revision), ENABLED: "true" if wanted.is_opted_in else None}
        keys = self.keys.get(role, {})
        return {"labels": labels, "annotations": keys if wanted.is_opted_in else dict.fromkeys(keys)}

    def policy_patch(self, wanted: Wanted) -> Json:
        policy = {DELAY: wanted.delay, GROUP_GAP: self.app.group_gap}
        return {"metadata": {"annotations": policy if wanted.is_opted_in else dict.fromkeys(policy)}}


class Manifests(Workloads):
    def create(self, wanted: Wanted) -> None:
        app = self.app
        spec = app.install() | {"terminationGracePeriodSeconds": app.grace}
        self.select_open_pods(wanted)
        workload: Json = {"selector": {"matchLabels": {"app": "app"}}, "template": {"spec": spec}}
        if app.kind == "StatefulSet":
            workload |= {"serviceName": "pods", "podManagementPolicy": app.pod_management}
        if app.claim:
            spec["volumes"] = [volume for volume in spec["volumes"] if volume["name"] != app.claim]
            claim = {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}}
            workload["volumeClaimTemplates"] = [{"metadata": {"name": app.claim}, "spec": claim}]
        manifest = {"kind": app.kind, "metadata": {"name": "app"}, "spec": workload}
        app.namespace.create(without_none(merged(manifest, self.patch(wanted))))

    def apply(self, wanted: Wanted) -> None:
        self.app.namespace.patch(self.plural, "app", self.patch(wanted))

    def patch(self, wanted: Wanted) -> Json:
        spec = {"replicas": wanted.size, "template": {"metadata": self.pod_metadata("app", wanted)}}
        return self.policy_patch(wanted) | {"spec": spec}

    def select_open_pods(self, wanted: Wanted) -> None:
        if wanted.is_opted_in and self.app.selects_open_pods:
            self.app.namespace.patch("services", "app", {"spec": {"selector": {"drainwell.dev/ingest": "open"}}})


class Release(Workloads):
    """Every change is a `helm upgrade`, with the values that the presets print and then the scenario's."""

    def create(self, wanted: Wanted) -> None:
        self.own_values = self.app.install()
        self.apply(wanted)

    def apply(self, wanted: Wanted) -> None:
        app = self.app
        values = self.preset_values(app.preset(), "app", wanted)
        if app.companion:
            values = merged(values, self.preset_values(app.companion, app.companion, wanted))
        sizes = [f"--set={path}={size}" for path, size in app.size_values(wanted.size).items()]
        chart = Path(os.environ["DRAINWELL_CHARTS"], app.chart or "")
        app.namespace.helm("app", chart, merged(values, self.own_values), *sizes)
        # Not every chart has a value for the workload's annotations, or takes a size of 0.
        size = {} if wanted.size else {"spec": {"replicas": 0}}
        for name in app.workloads:
            app.namespace.patch(self.plural, name, self.policy_patch(wanted) | size)

    def preset_values(self, preset: str, role: str, wanted: Wanted) -> Json:
        """With the run's own labels and annotations where the preset has the label and the name."""
        values: Json = yaml.safe_load(yaml.safe_load((ROOT / f"presets/{preset}.yaml").read_text())["chart"]["values"])
        for key, part in [(ENABLED, "labels"), (PRESET, "annotations")]:
            [place] = maps_with(key, values)
            del place[key]
            place |= without_none(self.pod_metadata(role, wanted)[part])
        return values


def maps_with(key: str, tree: Json) -> list[Json]:
    below = [found for child in tree.values() if isinstance(child, dict) for found in maps_with(key, child)]
    return [tree, *below] if key in tree else below


def without_none(tree: Json) -> Json:
    kept = {key: value for key, value in tree.items() if value is not None}
    return {key: without_none(value) if isinstance(value, dict) else value for key, value in kept.items()}

"""An application on the cluster, with or without its preset: the changes made to it, and the count of its items."""

import itertools
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from application import Application, Sender
from backend import item
from cluster import Json, Namespace, is_ready, wait

# Enough that a pod which leaves nearly always has one.
CONNECTIONS = 6
DELAY = "drainwell.dev/delay"


@dataclass
class Count:
    sent: int
    acknowledged: int
    # Of those acknowledged.
    arrived: int
    # Jobs that were cut off, and run again from their start.
    redone: int


class Installation:
    def __init__(self, application: type[Application], label: str, keys: Json | None, gives_up: bool = False) -> None:
        """`keys` has the pods' annotations by the workload's name. Without it, this is plain Kubernetes."""
        self.label = label
        self.keys = keys
        self.is_drained = keys is not None
        # An adoption starts without the keys, and ends without them.
        self.is_opted_in = self.is_drained
        self.keeps_old_pods = False
        self.namespace = Namespace(label)
        self.app = application(self.namespace, gives_up)
        self.size = self.app.size
        self.revision = 0
        self.has_failed = False
        self.last_error = "none"
        self.sent: set[str] = set()
        self.acknowledged: set[str] = set()
        self.numbers = itertools.count()
        self.plural = f"{self.app.kind.lower()}s"
        self.workloads = ["app", *filter(None, [self.app.companion])]

    def start(self) -> None:
        spec = self.app.install()
        if self.is_opted_in and self.app.selects_open_pods:
            self.namespace.patch("services", "app", {"spec": {"selector": {"drainwell.dev/ingest": "open"}}})
        self.create_workload("app", spec)
        if self.app.companion:
            self.create_workload(self.app.companion, self.app.companion_pod())
        self.wait_at_rest()
        self.app.prepare()
        self.wait_for_a_first_item()

    def wait_for_a_first_item(self) -> None:
        """Otherwise an installation that never worked would count as a loss. This item is not counted."""
        name, send = item(next(self.numbers)), self.app.connect()
        wait("a first item to be acknowledged", lambda: self.is_acknowledged(send, name), limit=120)
        wait("a first item to arrive, before any pod is touched", lambda: name in self.app.arrived(), limit=120)

    def is_acknowledged(self, send: Sender, name: str) -> bool:
        try:
            return send(name)
        except Exception as error:  # Each library has errors of its own, and all mean "not acknowledged".
            self.last_error = str(error)[:200]
            return False

    def delete(self) -> None:
        self.namespace.delete()
        self.app.stop()

    def create_workload(self, name: str, spec: Json) -> None:
        spec = spec | {"terminationGracePeriodSeconds": self.app.grace}
        labels = {"app": name, "revision": "0"} | ({"drainwell.dev/enabled": "true"} if self.is_opted_in else {})
        keys = self.keys[name] if self.keys and self.is_opted_in else None
        template = {"metadata": {"labels": labels, "annotations": keys}, "spec": spec}
        workload = {"replicas": self.size, "selector": {"matchLabels": {"app": name}}, "template": template}
        if self.app.kind == "StatefulSet":
            workload |= {"serviceName": "pods", "podManagementPolicy": self.app.pod_management}
        annotations = {DELAY: self.app.delay} if self.is_opted_in and self.app.delay else {}
        metadata = {"name": name, "annotations": annotations}
        warnings = self.namespace.create({"kind": self.app.kind, "metadata": metadata, "spec": workload})
        if warnings:
            print(f"{self.label}: warned when applied: {warnings}", flush=True)

    def patch(self, change: Json) -> None:
        for name in self.workloads:
            self.namespace.patch(self.plural, name, change)

    def pods(self) -> list[Json]:
        return self.namespace.list("pods", f"app in ({','.join(self.workloads)})")

    def uids(self) -> set[str]:
        return {pod["metadata"]["uid"] for pod in self.pods()}

    def scale(self, size: int) -> None:
        self.size = size
        self.patch({"spec": {"replicas": size}})

    def update(self) -> None:
        self.revision += 1
        template = {"metadata": {"labels": {"revision": str(self.revision)}}}
        self.patch({"spec": {"template": template}})

    def set_delay(self, delay: str | None) -> None:
        if self.is_drained:
            self.patch({"metadata": {"annotations": {DELAY: delay}}})

    def drain_statuses(self) -> list[Json]:
        return [drain.get("status", {}) for drain in self.namespace.list("drains")]

    def leaving(self) -> list[Json]:
        return [pod for status in self.drain_statuses() for pod in status.get("leaving", [])]

    def wait_at_rest(self) -> None:
        def serves(pod: Json) -> bool:
            metadata = pod["metadata"]
            is_open = metadata["labels"].get("drainwell.dev/ingest") != "closed" and "deletionTimestamp" not in metadata
            return is_open and metadata["labels"]["revision"] == str(self.revision) and is_ready(pod)

        def is_at_rest() -> bool:
            pods = self.pods()
            phases = [status.get("phase") for status in self.drain_statuses()]
            is_idle = phases == (["Idle"] * len(self.workloads) if self.is_opted_in else [])
            return len(pods) == self.size * len(self.workloads) and all(map(serves, pods)) and is_idle

        wait(f"{self.size} open and Ready pods", is_at_rest)

    @contextmanager
    def sending(self) -> Iterator[None]:
        """Sends over new connections, from a few seconds before the block until a few seconds after it."""
        stop = threading.Event()
        pause = CONNECTIONS / self.app.items_a_second

        def send_until_stopped(offset: float) -> None:
            time.sleep(offset)
            send = self.app.connect()
            while not stop.is_set():
                name = item(next(self.numbers))
                self.sent.add(name)
                if self.is_acknowledged(send, name):
                    self.acknowledged.add(name)
                stop.wait(pause)

        offsets = [index * pause / CONNECTIONS for index in range(CONNECTIONS)]
        threads = [threading.Thread(target=send_until_stopped, args=[offset], daemon=True) for offset in offsets]
        for thread in threads:
            thread.start()
        try:
            time.sleep(4)
            yield
            time.sleep(4)
        finally:
            stop.set()
            for thread in threads:
                thread.join()

    @contextmanager
    def outage(self, seconds: float) -> Iterator[None]:
        """The backend is down from a few seconds before the block, and for `seconds` from its start."""
        self.app.set_backend_down(True)
        time.sleep(4)
        end = time.monotonic() + seconds
        try:
            yield
            time.sleep(max(0, end - time.monotonic()))
        finally:
            self.app.set_backend_down(False)

    def count(self) -> Count:
        """Everything so far, once all of it has arrived or no more does."""
        arrived, since = self.acknowledged & self.app.arrived(), time.monotonic()
        while arrived != self.acknowledged and time.monotonic() < since + self.app.patience:
            time.sleep(2)
            before, arrived = arrived, self.acknowledged & self.app.arrived()
            if len(arrived) > len(before):
                since = time.monotonic()
        redone = sum(starts > 1 for starts in list(self.app.backend.starts.values()))
        return Count(len(self.sent), len(self.acknowledged), len(arrived), redone)

    def require(self, holds: object, otherwise: str) -> None:
        """Only Drainwell has made a promise. The run goes on, to show what else is wrong."""
        if self.is_drained and not holds:
            print(f"{self.label}: FAILED: {otherwise}", flush=True)
            self.has_failed = True

    def describe(self) -> str:
        kubectl = self.namespace.kubectl
        logs = ["logs", "--selector=app", "--all-containers", "--prefix", "--tail=6", "--max-log-requests=50"]
        events = "\n".join(f"{event['reason']}: {event['message']}" for event in self.namespace.drain_warnings())
        sender = f"The sender's last error: {self.last_error}"
        return f"{sender}\n{kubectl('get', 'pods')}{self.drain_statuses()}\n{events}\n{kubectl(*logs)}"

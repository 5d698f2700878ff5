"""An application on the cluster, with or without its preset: the changes made to it, and the count of its items."""

import itertools
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Any

from application import Application, Sender
from backend import item
from cluster import Json, Namespace, is_ready, wait
from workloads import Manifests, Release, Wanted

# Enough that a pod which leaves nearly always has one.
CONNECTIONS = 6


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
        """`keys` has the pods' annotations by their label `app`. Without it, this is plain Kubernetes."""
        self.label = label
        self.keys = keys
        self.is_drained = keys is not None
        self.keeps_old_pods = False
        self.namespace = Namespace(label)
        self.app = application(self.namespace, gives_up)
        self.wanted = Wanted(self.app.size, self.is_drained, self.app.delay)
        self.workloads = (Release if self.app.chart else Manifests)(self.app, keys)
        self.has_failed = False
        self.last_error = "none"
        self.sent: set[str] = set()
        self.acknowledged: set[str] = set()
        self.numbers = itertools.count()

    def start(self) -> None:
        self.workloads.create(self.wanted)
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

    def pods(self) -> list[Json]:
        return self.namespace.list("pods", f"app in (app,{self.app.companion or 'app'})")

    def uids(self) -> set[str]:
        return {pod["metadata"]["uid"] for pod in self.pods()}

    def change(self, **changes: Any) -> None:
        self.wanted = replace(self.wanted, **changes)
        self.workloads.apply(self.wanted)

    def update(self, **changes: Any) -> None:
        self.change(revision=self.wanted.revision + 1, **changes)

    def drain_statuses(self) -> list[Json]:
        return [drain.get("status", {}) for drain in self.namespace.list("drains")]

    def leaving(self) -> list[Json]:
        return [pod for status in self.drain_statuses() for pod in status.get("leaving", [])]

    def wait_at_rest(self) -> None:
        def serves(pod: Json) -> bool:
            metadata = pod["metadata"]
            is_open = metadata["labels"].get("drainwell.dev/ingest") != "closed" and "deletionTimestamp" not in metadata
            return is_open and metadata["labels"]["revision"] == str(self.wanted.revision) and is_ready(pod)

        def is_at_rest() -> bool:
            pods = self.pods()
            phases = [status.get("phase") for status in self.drain_statuses()]
            if self.app.kind == "DaemonSet":
                # It has a Drain only while there is something to say.
                is_idle = phases in ([], ["Idle"])
            else:
                is_idle = phases == (["Idle"] * count if self.wanted.is_opted_in else [])
            return len(pods) == size * count and all(map(serves, pods)) and is_idle and self.is_updated()

        size, count = self.wanted.size, len(self.app.workloads)
        wait(f"{size} open and Ready pods", is_at_rest)
        self.app.tend(size)

    def is_updated(self) -> bool:
        """An update that a resize brings does not show in the label `revision`."""
        if not self.app.restarts_on_resize:
            return True
        [workload] = self.namespace.list(self.workloads.plural)
        status = workload["status"]
        is_observed = status["observedGeneration"] == workload["metadata"]["generation"]
        return is_observed and all(pod["metadata"]["labels"]["controller-revision-hash"] == status["updateRevision"] for pod in self.pods())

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

"""What a file in scenarios/ says about its application."""

import os
import shutil
import subprocess
import tempfile
from abc import ABC, abstractmethod
from collections.abc import Callable
from pathlib import Path

from backend import Backend
from cluster import ROOT, Json, Namespace, load_image, pod

# Sends one item over its own connection. It returns false, or raises, unless the item was acknowledged.
Sender = Callable[[str], bool]


class Application(ABC):
    """One installation, in a namespace of its own. Its Service is named `app`, and its pods have the label app=app."""

    # Each becomes an image of its name. Without one of them on PATH, the application is not run.
    programs: list[str] = []
    # Those of the programs that tests/tools can fetch, in its spelling.
    packages: list[str] = []
    # Its official chart, as a folder under --charts, and the value that sets its size.
    chart: str | None = None
    size_value: str | None = None
    kind = "Deployment"
    # They all have the same size. Only a chart makes more than one.
    workloads = ["app"]
    # Whether the chart writes the size into the pod template, so that a resize is an update too.
    restarts_on_resize = False
    # The name of its volume claim template.
    claim: str | None = None
    # Of a StatefulSet, as its chart has it.
    pod_management = "Parallel"
    size = 3
    # What it is scaled down to.
    least = 1
    items_a_second = 5.0
    # The pod's terminationGracePeriodSeconds. Outages last longer, as real ones outlast the usual 30 s.
    grace = 8
    # In place of the preset's, where that is too long to wait for.
    delay: str | None = None
    group_gap: str | None = None
    # How long acknowledged items may stay away, with no other arriving, before they count as lost.
    patience = 20
    # Otherwise a job can begin between the check and SIGTERM, and be cut off.
    stops_intake = True
    # Whether its Service gets Drainwell's label in its selector. A chart's Service has no place for that.
    selects_open_pods = False
    # What a pod that is to leave waits for while the backend is down; `None` if it has no backend.
    held_by: str | None = "drained-when"
    # Whether `check` can see from outside what a running pod holds while the backend is down.
    shows_backlog = False
    # Whether its senders keep their connections, so that a pod without a gate is never empty.
    is_never_idle = False
    # Whether `gives_up` changes its settings.
    can_give_up = False
    # The preset of one of the workloads, whose pods have that name as their label `app`.
    companion: str | None = None

    def __init__(self, namespace: Namespace, gives_up: bool) -> None:
        """With `gives_up`, it drops what it cannot deliver, but late enough that its drain has begun."""
        self.namespace = namespace
        self.gives_up = gives_up
        self.backend = Backend()
        # A folder that stands for an object store.
        self.store = Path(tempfile.mkdtemp(dir=os.environ["DRAINWELL_CLUSTER_DIR"]))
        self.store.chmod(0o777)
        pods = [f"{workload}-{ordinal}" for workload in self.workloads for ordinal in range(self.size)]
        for claim in [f"{self.claim}-{name}" for name in pods if self.claim]:
            (self.store / claim).mkdir()
            (self.store / claim).chmod(0o777)
            namespace.offer_volume(claim, self.store / claim)

    @classmethod
    def preset(cls) -> str:
        return cls.__module__.removeprefix("scenarios.").replace("_", "-")

    @classmethod
    def fetch(cls) -> None:
        """A program that cannot be fetched is missing, and the application is reported as not run."""
        for package in cls.packages:
            subprocess.run([ROOT / "tests/tools", package], stdout=subprocess.DEVNULL)

    @classmethod
    def load_images(cls) -> None:
        for program in cls.programs:
            # The second program brings the dynamic loader, which ldd does not list for all that need it.
            load_image(program, program, "--program", "true")

    @classmethod
    def missing(cls) -> list[str]:
        charts = os.environ.get("DRAINWELL_CHARTS")
        lacks_chart = cls.chart and not (charts and Path(charts, cls.chart, "Chart.yaml").exists())
        programs = [program for program in cls.programs if not shutil.which(program)]
        return [*programs, f"the chart {cls.chart}"] if lacks_chart else programs

    @abstractmethod
    def install(self) -> Json:
        """Creates all that stands around the workload, and returns its chart's values, or else the spec of its pods."""

    def usual_values(self, image: str) -> Json:
        """Those that most charts spell alike."""
        image_values = {"repository": f"localhost/{image}", "tag": "test"}
        return {"fullnameOverride": "app", "image": image_values, "terminationGracePeriodSeconds": self.grace}

    def size_values(self, size: int) -> dict[str, int]:
        """The chart's values that give each workload that size."""
        return {self.size_value: size} if self.size_value else {}

    def prepare(self) -> None:
        """Runs once the workload's first pods are Ready."""

    def tend(self, size: int) -> None:
        """What its operator does once its pods are Ready after any change, such as joining new ones to the others."""

    @abstractmethod
    def connect(self) -> Sender: ...

    def set_backend_down(self, is_down: bool) -> None:
        self.backend.is_down = is_down

    def arrived(self) -> set[str]:
        return set(self.backend.arrived)

    def verify(self, size: int) -> None:
        """Raises a Failure if anything else is wrong with Drainwell's installation, at rest at that size."""

    def stop(self) -> None:
        """Ends whatever `install` started outside the namespace."""


class Scripted(Application):
    """Its pods run this machine's programs; see `machine_files`."""

    @classmethod
    def load_images(cls) -> None:
        load_image("machine", "true")


class Worker(Application):
    """Takes jobs from a queue. A job delivers its item, and so runs for as long as the backend is down."""

    size = 2
    items_a_second = 2.0
    patience = 45

    @classmethod
    def load_images(cls) -> None:
        super().load_images()
        # All three share one image, whose files tests/presets has fetched.
        files = Path(os.environ["WORKER_FILES"])
        copies = [f"{ROOT}/tests/real-programs/jobs/.=/app", f"{files}/python=/app/python"]
        copies += [f"{files}/root/{name}/.=/{name}" for name in ["bin", "lib", "lib64", "usr"]]
        load_image("workers", "busybox", *(word for copy in copies for word in ["--copy", copy]))

    def worker_pod(self, command: list[str], ready: int | None = None, **env: str) -> Json:
        paths = {"PATH": "/usr/local/bin:/usr/bin:/bin:/app/python/bin", "PYTHONPATH": "/app/python"}
        env = paths | {"BACKEND": self.backend.url} | env
        # Each of Celery's commands takes about a second of processor time.
        resources = {"requests": {"cpu": "100m"}}
        ports = {"main": ready} if ready else {}
        return pod("workers", [], ports, ready, env, command=command, workingDir="/app", resources=resources)

    def start_redis(self) -> None:
        command = ["redis-server", "--save", "", "--protected-mode", "no"]
        self.namespace.start("redis", self.worker_pod(command, 6379), 6379)

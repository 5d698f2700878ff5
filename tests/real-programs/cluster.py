"""The cluster's API, and the manifests that every scenario is made of."""

import json
import os
import re
import shutil
import socket
import subprocess
import time
from collections.abc import Callable, Sequence
from functools import cache
from pathlib import Path
from typing import Any, TypeVar

import requests

Json = dict[str, Any]
T = TypeVar("T")

ROOT = Path(__file__).resolve().parents[2]
# Where pods reach this process.
HOST = "10.88.0.1"
OWN_FIELDS = {"MY_POD_IP": "status.podIP", "MY_POD_NAME": "metadata.name"}
# The sidecar's test build is not static, so an image in which it runs commands needs its libraries.
RUNNER = ["--program", str(Path(os.environ["DRAINWELL_PLUGIN"]).with_name("drainwell-sidecar"))]


class Failure(Exception):
    """What a run was to show does not hold."""


def wait(what: str, condition: Callable[[], T | None], limit: float = 600) -> T:
    deadline = time.monotonic() + limit
    while not (result := condition()):
        if time.monotonic() > deadline:
            raise Failure(f"waited {limit:.0f} s for {what}")
        time.sleep(1)
    return result


def merged(base: Json, change: Json) -> Json:
    both = {key: merged(base[key], value) for key, value in change.items() if isinstance(base.get(key), dict)}
    return base | change | both


@cache
def load_image(name: str, program: str, *options: str) -> None:
    subprocess.run([ROOT / "tests/cluster", "image", f"localhost/{name}:test", program, *options], check=True)


@cache
def api_server() -> str:
    """The URL of one `kubectl proxy`, which costs far less than a kubectl for each call. It ends with this process."""
    command = ["setpriv", "--pdeathsig", "KILL", "kubectl", "proxy", "--port=0"]
    proxy = subprocess.Popen(command, stdout=subprocess.PIPE, text=True)
    assert proxy.stdout
    return f"http://{proxy.stdout.readline().split()[-1]}"


class Namespace:
    """A new namespace. It allows privileged pods, for `intercept: redirect` and for folders of the host."""

    def __init__(self, prefix: str) -> None:
        self.prefix = prefix
        self.warnings: set[str] = set()
        manifest = {"metadata": {"generateName": f"{prefix}-"}}
        self.name: str = self._call("POST", "api/v1/namespaces", json=manifest).json()["metadata"]["name"]
        wait("its service account", lambda: self.list("serviceaccounts"))

    def create(self, manifest: Json) -> None:
        answer = self._call("POST", self._path(f"{manifest['kind'].lower()}s"), json=manifest)
        self._show([answer.headers.get("Warning", "")])

    def helm(self, release: str, chart: Path | str, values: Json, *flags: str) -> None:
        """Installs or upgrades the release. These values win over any file that the flags name."""
        command = ["helm", "upgrade", "--install", release, str(chart), "--namespace", self.name, "--force-conflicts"]
        done = subprocess.run([*command, *flags, "--values", "-"], input=json.dumps(values), capture_output=True, text=True, timeout=300)
        if done.returncode:
            raise Failure(f"helm: {done.stderr}")
        self._show(re.findall(r'"Warning: (.*)"', done.stderr))

    def list(self, plural: str, selector: str = "") -> list[Json]:
        items: list[Json] = self._call("GET", self._path(plural), params={"labelSelector": selector}).json()["items"]
        return items

    def patch(self, plural: str, name: str, change: Json) -> None:
        merge = {"Content-Type": "application/merge-patch+json"}
        self._call("PATCH", f"{self._path(plural)}/{name}", json=change, headers=merge)

    def kubectl(self, *words: str) -> str:
        command = ["kubectl", "--namespace", self.name, *words]
        return subprocess.run(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True, timeout=600).stdout

    def delete(self) -> None:
        self._call("DELETE", self._path("pods"), params={"gracePeriodSeconds": 1})
        self._call("DELETE", f"api/v1/namespaces/{self.name}")

    def offer_volume(self, claim: str, folder: Path) -> None:
        """Makes a PersistentVolume for the claim of that name. Every node has the folder."""
        spec = {"capacity": {"storage": "1Ti"}, "accessModes": ["ReadWriteOnce"], "hostPath": {"path": str(folder)}}
        spec["claimRef"] = {"namespace": self.name, "name": claim}
        self._call("POST", "api/v1/persistentvolumes", json={"metadata": {"name": f"{self.name}-{claim}"}, "spec": spec})

    def drain_warnings(self) -> Sequence[Json]:
        """Drainwell's Warning Events."""
        events = self.list("events")
        return [event for event in events if event["type"] == "Warning" and event["involvedObject"]["kind"] == "Drain"]

    def host(self, service: str) -> str:
        return f"{service}.{self.name}.svc.cluster.local."

    def start(self, name: str, spec: Json, *ports: int) -> None:
        """Starts a pod that stays for the whole run, with a Service of its name, and waits until that reaches it."""
        labels = {"app": name}
        spec = spec | {"terminationGracePeriodSeconds": 1}
        self.create({"kind": "Pod", "metadata": {"name": name, "labels": labels}, "spec": spec})
        self.create(service(name, {port: port for port in ports}))
        wait(f"the pod {name}", lambda: is_ready(self.list("pods", f"app={name}")[0]))
        wait(f"the Service {name}", lambda: accepts_connections(self.host(name), ports[0]))

    def _show(self, warnings: Sequence[str]) -> None:
        for warning in sorted(set(filter(None, warnings)) - self.warnings):
            self.warnings.add(warning)
            print(f"{self.prefix}: warned when applied: {warning}", flush=True)

    def _path(self, plural: str) -> str:
        groups = dict.fromkeys(["daemonsets", "deployments", "statefulsets"], "apis/apps/v1")
        groups["drains"] = "apis/drainwell.dev/v1alpha1"
        return f"{groups.get(plural, 'api/v1')}/namespaces/{self.name}/{plural}"

    def _call(self, method: str, path: str, **options: Any) -> requests.Response:
        response = requests.request(method, f"{api_server()}/{path}", timeout=60, **options)
        if not response.ok:
            raise Failure(f"{method} {path}: {response.text}")
        return response


def set_store_down(store: Path, is_down: bool) -> None:
    """A folder that stands for an object store takes no writes while it is down."""
    subprocess.run(["chmod", "--recursive", "--quiet", "a-w" if is_down else "a+w", store])


def free_port() -> int:
    with socket.create_server((HOST, 0)) as listener:
        port: int = listener.getsockname()[1]
        return port


def accepts_connections(host: str, port: int) -> bool:
    try:
        socket.create_connection((host, port), timeout=2).close()
    except OSError:
        return False
    return True


def is_ready(pod: Json) -> bool:
    conditions = pod["status"].get("conditions", [])
    return any(condition["type"] == "Ready" and condition["status"] == "True" for condition in conditions)


def service(name: str, targets: dict[int, int | str], selector: Json | None = None, **fields: Any) -> Json:
    ports = [{"name": f"p{port}", "port": port, "targetPort": target} for port, target in targets.items()]
    spec = {"selector": selector or {"app": name}, "ports": ports, **fields}
    return {"kind": "Service", "metadata": {"name": name}, "spec": spec}


def pod(
    image: str,
    args: list[str],
    ports: dict[str, int] | None = None,
    ready: tuple[int, str] | int | None = None,
    env: dict[str, str] | None = None,
    **fields: Any,
) -> Json:
    """A pod's spec. It is `ready` once that port answers that path, or accepts connections. It has an emptyDir at
    /data, as the charts give it. `fields` are those of its container."""
    container: Json = {
        "name": "main",
        "image": f"localhost/{image}:test",
        "args": args,
        "ports": [{"name": name, "containerPort": port} for name, port in (ports or {}).items()],
        "env": [{"name": name, "valueFrom": {"fieldRef": {"fieldPath": path}}} for name, path in OWN_FIELDS.items()]
        + [{"name": name, "value": value} for name, value in (env or {}).items()],
        # Without a request, a pod can wait seconds for the processor on a busy machine.
        "resources": {"requests": {"cpu": "20m"}},
        **fields,
    }
    patient = {"periodSeconds": 2, "timeoutSeconds": 10}
    if isinstance(ready, tuple):
        container["readinessProbe"] = {"httpGet": {"port": ready[0], "path": ready[1]}, **patient}
    elif ready:
        container["readinessProbe"] = {"tcpSocket": {"port": ready}, **patient}
    volumes: list[Json] = [
        {"name": "config", "configMap": {"name": "config", "optional": True}},
        {"name": "data", "emptyDir": {}},
    ]
    container["volumeMounts"] = [{"name": volume["name"], "mountPath": f"/{volume['name']}"} for volume in volumes]
    return {"containers": [container], "volumes": volumes, "enableServiceLinks": False}


def host_folders(**folders: Path) -> Json:
    """The values, as most charts spell them, that mount each of these folders of the host at /NAME."""
    return {
        "extraVolumes": [{"name": name, "hostPath": {"path": str(path)}} for name, path in folders.items()],
        "extraVolumeMounts": [{"name": name, "mountPath": f"/{name}"} for name in folders],
    }


def prefix_of(program: str) -> Path:
    """The conda environment that has it."""
    return next(up for up in Path(shutil.which(program) or "").resolve().parents if (up / "conda-meta").exists())


def machine_files(*more: Path) -> tuple[list[Json], list[Json]]:
    """The volumes and the mounts that give a container this machine's programs, and these folders, at their own paths.
    They stand in for an image with a shell, Ruby or Java, which would be too large to pack for each run."""
    folders = [*map(Path, ["/usr/bin", "/usr/lib", "/usr/share", "/bin", "/lib", "/lib64", "/etc/alternatives"]), *more]
    paths = {f"machine-{index}": folder for index, folder in enumerate(folders) if folder.exists()}
    volumes = [{"name": name, "hostPath": {"path": str(path.resolve())}} for name, path in paths.items()]
    return volumes, [{"name": name, "mountPath": str(path), "readOnly": True} for name, path in paths.items()]


def script_pod(script: str, ready: tuple[int, str] | int, *folders: Path, env: dict[str, str] | None = None) -> Json:
    """A pod that runs a shell script with this machine's programs. Its scratch folder is an emptyDir."""
    spec = pod("machine", [], ready=ready, env=env, command=["sh", "-ec", script], resources={"requests": {"cpu": "50m"}})
    volumes, mounts = machine_files(*folders)
    spec["volumes"] += [*volumes, {"name": "tmp", "emptyDir": {}}]
    spec["containers"][0]["volumeMounts"] += [*mounts, {"name": "tmp", "mountPath": "/tmp"}]
    return spec

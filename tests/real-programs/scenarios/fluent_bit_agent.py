"""Fluent Bit as a DaemonSet. An item is a line in a container's log, in a folder that stands for the node's /var/log."""

import time

from application import Sender
from cluster import HOST, Json
from scenarios import fluent_bit

INPUT = """
[INPUT]
    Name tail
    Path /var/log/containers/*.log
    multiline.parser docker, cri
    Tag kube.*
    DB /var/log/fluent-bit-containers.db
"""
OUTPUT = """
[OUTPUT]
    Name http
    Match *
    Host {}
    Port {}
    Format json
    Retry_Limit False
"""


class Scenario(fluent_bit.Scenario):
    chart, size_value = "fluent-bit", None
    kind = "DaemonSet"
    size = 1
    is_never_idle = can_give_up = False
    # The default back-off, which this chart has no value for, is long.
    patience = 60

    def install(self) -> Json:
        """There is no journal, and no pod that the kubernetes filter could ask about."""
        self.log = self.store / "containers/sender.log"
        self.log.parent.mkdir()
        self.log.touch()
        return self.usual_values("fluent-bit") | {
            "config": {"inputs": INPUT, "filters": "", "outputs": OUTPUT.format(HOST, self.backend.port)},
            "rbac": {"create": False},
            "daemonSetVolumes": [{"name": "varlog", "hostPath": {"path": str(self.store)}}],
            "daemonSetVolumeMounts": [{"name": "varlog", "mountPath": "/var/log"}],
        }

    def connect(self) -> Sender:
        def send(name: str) -> bool:
            with self.log.open("a") as log:
                return log.write(f"{time.strftime('%FT%T.000000000Z', time.gmtime())} stdout F {name}\n") > 0

        return send

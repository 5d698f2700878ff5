"""Fluent Bit as an aggregator."""

import os
import shutil
import tempfile

import senders
from application import Application, Sender
from cluster import HOST, Json, load_image


class Scenario(Application):
    programs = ["fluent-bit"]
    chart, size_value = "fluent-bit-aggregator", "replicas"
    kind = "StatefulSet"
    is_never_idle = shows_backlog = can_give_up = True

    @classmethod
    def load_images(cls) -> None:
        """With the files where the charts look for them."""
        with tempfile.NamedTemporaryFile("w") as parsers:
            print("[PARSER]\n    Name json\n    Format json", file=parsers, flush=True)
            os.chmod(parsers.name, 0o644)
            copies = ["--copy", f"{shutil.which('fluent-bit')}=/fluent-bit/bin/fluent-bit"]
            load_image("fluent-bit", "fluent-bit", *copies, "--copy", f"{parsers.name}=/fluent-bit/etc/parsers.conf")

    def install(self) -> Json:
        output = {"name": "http", "match": "*", "host": HOST, "port": self.backend.port, "format": "json"}
        output["retry_limit"] = 12 if self.gives_up else "no_limits"
        config = {"service": {"scheduler.base": 1, "scheduler.cap": 2}, "pipeline": {"outputs": [output]}}
        return self.usual_values("fluent-bit") | {"config": config, "readinessProbe": {"initialDelaySeconds": 1}}

    def connect(self) -> Sender:
        return senders.records(self.namespace.host("app"))

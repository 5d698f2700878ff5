"""Fluentd as an aggregator, with a buffer in files. The chart's configuration needs the plugins prometheus and route."""

import shutil
from pathlib import Path

import senders
from application import Application, Sender
from cluster import Json, load_image, machine_files

OUTPUT = """
<match **>
  @type http
  @id backend
  endpoint {}
  <buffer>
    @type file
    flush_interval 1s
    retry_max_interval 2s
  </buffer>
</match>
"""


class Scenario(Application):
    programs = ["ruby", "fluentd"]
    chart, size_value = "fluentd-aggregator", "replicas"
    kind = "StatefulSet"
    is_never_idle = shows_backlog = True

    @classmethod
    def load_images(cls) -> None:
        load_image("fluentd", "env", "--arg", "/usr/bin/ruby")
        load_image("bash", "bash", "--arg", "-c", "--program", "mkdir", "--program", "chmod")

    def install(self) -> Json:
        program = Path(shutil.which("fluentd") or "").resolve()
        volumes, mounts = machine_files(program.parents[1])
        return self.usual_values("fluentd") | {
            "bashImage": {"repository": "localhost/bash", "tag": "test"},
            "args": [str(program), "--config", "/fluentd/etc/fluentd.conf"],
            "extraVolumes": volumes,
            "extraVolumeMounts": mounts,
            "readinessProbe": {"initialDelaySeconds": 3, "periodSeconds": 2},
            "config": {"routes": [{"match": "**", "label": "@DEFAULT", "config": OUTPUT.format(self.backend.url)}]},
        }

    def connect(self) -> Sender:
        return senders.records(self.namespace.host("app"))

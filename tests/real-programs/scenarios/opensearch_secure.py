"""OpenSearch with its security plugin, set up by the plugin's own installer as in the official image."""

import os
import shutil
import subprocess
from pathlib import Path

from cluster import Json, prefix_of
from scenarios import opensearch

PLUGIN = "opensearch-security"
PASSWORD = {"OPENSEARCH_INITIAL_ADMIN_PASSWORD": "only-4-This/run"}


def plugin() -> Path:
    return Path(os.environ.get("DRAINWELL_PROGRAMS", ""), PLUGIN)


class Scenario(opensearch.Scenario):
    modules = [*opensearch.Scenario.modules, "rule-framework"]
    client_options = {"use_ssl": True, "verify_certs": False, "ssl_show_warn": False, "http_auth": ("admin", *PASSWORD.values())}

    @classmethod
    def missing(cls) -> list[str]:
        return super().missing() + ([] if plugin().is_dir() else [f"the folder {PLUGIN}"])

    def install(self) -> Json:
        values, folder = super().install(), self.home / "plugins" / PLUGIN
        shutil.copytree(plugin(), folder)
        shutil.move(folder / "config", self.home / "config" / PLUGIN)
        installer = ["bash", str(folder / "tools/install_demo_configuration.sh"), "-y", "-i", "-s"]
        variables = os.environ | PASSWORD | {"JAVA_HOME": str(prefix_of("opensearch") / "lib/jvm")}
        subprocess.run(installer, env=variables, stdout=subprocess.DEVNULL, check=True, timeout=300)
        (self.home / "config/securityadmin_demo.sh").unlink()
        subprocess.run(["chmod", "--recursive", "a+rX", self.home / "config"], check=True)
        self.namespace.create({"kind": "Secret", "metadata": {"name": "admin"}, "stringData": PASSWORD})
        return values | {"extraEnvs": [{"name": key, "valueFrom": {"secretKeyRef": {"name": "admin", "key": key}}} for key in PASSWORD]}

"""A real Prometheus that writes its own memory statistics to a ring, and a reader that compares the two all the time."""

import json
import re
import subprocess
import threading
from collections import Counter
from pathlib import Path

import requests

from cluster import HOST, free_port, wait

COUNT = "sum(count_over_time(item[2h]))"


def samples(url: str, at: float) -> int:
    """How many samples a query finds up to that time."""
    answer = requests.get(f"{url}/api/v1/query", params={"query": COUNT, "time": str(at)}, timeout=30)
    answer.raise_for_status()
    return sum(int(row["value"][1]) for row in answer.json()["data"]["result"])


class Writer:
    def __init__(self, folder: Path, distributor: str, querier: str) -> None:
        address = f"{HOST}:{free_port()}"
        self.url, self.querier = f"http://{address}", querier
        rules = [
            {"source_labels": ["__name__"], "regex": "go_memstats_.*", "action": "keep"},
            {"source_labels": ["__name__"], "target_label": "name"},
            {"target_label": "__name__", "replacement": "item"},
        ]
        job = {"job_name": "self", "static_configs": [{"targets": [address]}], "metric_relabel_configs": rules}
        # With one shard, every sample before the last that was sent has been sent too.
        queue = {"max_shards": 1, "batch_send_deadline": "500ms", "max_backoff": "1s"}
        write = {"url": f"{distributor}/api/v1/push", "queue_config": queue, "metadata_config": {"send": False}}
        config = {"global": {"scrape_interval": "1s"}, "scrape_configs": [job], "remote_write": [write]}
        (folder / "prometheus.yaml").write_text(json.dumps(config))
        flags = ["--config.file=prometheus.yaml", f"--web.listen-address={address}", "--storage.tsdb.path=data"]
        self.process = subprocess.Popen(["prometheus", *flags, "--log.level=warn"], cwd=folder)
        self.queries: Counter[str] = Counter()
        self.written = self.missing = 0
        self.last_error = ""
        self.stopped = threading.Event()

    def start_comparing(self) -> None:
        wait("a first sample to be queried", self.is_first_sample_found, limit=120)
        threading.Thread(target=self.compare_until_stopped, daemon=True).start()

    def remote_storage(self, name: str) -> float:
        page = requests.get(f"{self.url}/metrics", timeout=30).text
        return sum(map(float, re.findall(rf"^prometheus_remote_storage_{name}{{.*}} (\S+)$", page, re.MULTILINE)))

    def failed_writes(self) -> int:
        """In samples. One that is sent again counts each time."""
        return int(self.remote_storage("samples_failed_total") + self.remote_storage("samples_retried_total"))

    def compare(self) -> None:
        at = self.remote_storage("queue_highest_sent_timestamp_seconds") - 1
        written = samples(self.url, at)
        self.written, self.missing = written, written - samples(f"{self.querier}/prometheus", at)

    def is_first_sample_found(self) -> bool:
        try:
            self.compare()
        except requests.RequestException:
            return False
        return self.written > 0 and self.missing == 0

    def compare_until_stopped(self) -> None:
        while not self.stopped.wait(1):
            try:
                self.compare()
                self.queries["short" if self.missing else "whole"] += 1
            except requests.RequestException as error:
                self.queries["failed"] += 1
                self.last_error = str(error if error.response is None else error.response.text)[:300]

    def stop(self) -> None:
        self.stopped.set()
        self.process.kill()
        self.process.wait()

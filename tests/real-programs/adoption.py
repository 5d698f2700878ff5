"""A running application is looked at, opted in and opted out again, each while its backend is down."""

import json
import os
import subprocess
import time

from cluster import Json, wait
from installation import Count, Installation
from steps import SHORT_OUTAGE
from workloads import ENABLED


def run_adoption(it: Installation) -> Count:
    """The control gets an update wherever the other opts in or out, since either replaces every pod."""
    with it.sending():
        with it.outage(SHORT_OUTAGE):
            if it.keys:
                look(it, it.keys)
            it.update(is_opted_in=it.is_drained)
        if it.keys:
            free_kept_pods(it)
        it.wait_at_rest()
    report(it, "opt in")
    with it.sending():
        with it.outage(SHORT_OUTAGE):
            it.update(is_opted_in=False)
        it.wait_at_rest()
    return report(it, "opt out")


def plugin(it: Installation, *words: str) -> str:
    command = [os.environ["DRAINWELL_PLUGIN"], *words, "--namespace", it.namespace.name]
    return subprocess.run(command, stdout=subprocess.PIPE, text=True, timeout=120, check=True).stdout


def look(it: Installation, keys: Json) -> None:
    flags = [f"--key={key}={value}" for key, value in keys["app"].items()]
    finding = json.loads(plugin(it, "check", f"{it.app.kind}/{it.app.workloads[0]}", *flags, "--output=json"))["findings"][0]
    lines = [line.strip() for line in finding["explanation"] if line.startswith("  app-")]
    print(f"{it.label}: check says:", *lines, *finding["warnings"], sep="\n  ", flush=True)
    cannot_drain = any("cannot be drained from outside" in warning for warning in finding["warnings"])
    it.keeps_old_pods = cannot_drain or it.app.is_never_idle
    has_backlog = any("would lose" in line for line in lines)
    it.require(has_backlog or not it.app.shows_backlog, "check did not show what the pods hold")


def free_kept_pods(it: Installation) -> None:
    """Their owner would wait for a quiet moment. Here they are replaced once the backlog has had time to clear."""
    if not it.keeps_old_pods:
        return
    word = "drained-when" if it.app.is_never_idle else "no-sidecar"
    wait("the old pods to be kept", lambda: any(pod["waitingFor"] == word for pod in it.leaving()))
    time.sleep(SHORT_OUTAGE)
    old = [pod for pod in it.pods() if ENABLED not in pod["metadata"]["labels"]]
    # One that is never idle may still be found empty by chance.
    it.require(len(old) == it.wanted.size or it.app.is_never_idle, "an old pod went although nothing could drain it")
    plugin(it, "force", f"{it.app.kind}/app", "--without-sidecar", "--reason=the backlog has cleared")


def report(it: Installation, step: str) -> Count:
    count = it.count()
    missing = count.acknowledged - count.arrived
    print(f"{it.label}: {step}: sent {count.sent}, acknowledged {count.acknowledged}; missing {missing}", flush=True)
    it.require(not missing or it.keeps_old_pods, f"{missing} acknowledged items have not arrived")
    it.require(count.acknowledged > 0.8 * count.sent, f"too few were acknowledged; the last error: {it.last_error}")
    return count

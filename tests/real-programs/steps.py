"""The six things that are done to every application, in their order, and what must hold after each."""

import re
import time
from collections.abc import Callable

from cluster import wait
from installation import Count, Installation

# Longer than the delay and the grace period, and than the 2 s for which clients are moved away.
LONG_OUTAGE = 25
# Longer than the grace period, and within delete-grace.
SHORT_OUTAGE = 12
# Warning Events that say that a pod went undrained, or that the preset does not fit its program.
ALARMS = {"Lossy", "Forced", "Vanished", "Unknown", "OutOfTime", "WritesCut", "CheckKept", "Warning", "Invalid"}


def cancel(it: Installation) -> None:
    before = it.pods()
    it.change(delay="9m")
    it.change(size=it.app.least)
    if it.is_drained:
        wait("every pod that has its turn to drain", lambda: is_all_draining(it))
    time.sleep(3)
    it.change(size=it.app.size)
    it.change(delay=it.app.delay)
    it.wait_at_rest()
    is_replaced = before[0]["metadata"].get("annotations", {}).get("drainwell.dev/on-cancel") == "replace"
    # A resize may restart the pods that stay, and the pods are in order of name.
    watched = before[it.app.least :] if it.app.restarts_on_resize else before
    is_same = it.uids() >= {pod["metadata"]["uid"] for pod in watched}
    it.require(is_same != is_replaced, "a cancel must bring back the same pods, unless on-cancel is replace")


def is_all_draining(it: Installation) -> bool:
    leaving, surplus = it.leaving(), (it.app.size - it.app.least) * len(it.app.workloads)
    have_their_turn = [pod for pod in leaving if pod["waitingFor"] != "max-draining"]
    return len(leaving) == surplus and {pod["state"] for pod in have_their_turn} == {"draining"}


def scale_down(it: Installation) -> None:
    it.change(size=it.app.least)


def scale_back_up(it: Installation) -> None:
    it.change(size=it.app.size)


def rolling_update(it: Installation) -> None:
    with it.outage(SHORT_OUTAGE):
        it.update()


def delete_pod(it: Installation) -> None:
    victim = it.namespace.list("pods", "app=app")[-1]["metadata"]
    with it.outage(SHORT_OUTAGE):
        it.namespace.kubectl("delete", "pod", victim["name"], "--wait=false")
    wait("the deleted pod to go", lambda: victim["uid"] not in it.uids())


def scale_down_in_an_outage(it: Installation) -> None:
    with it.outage(LONG_OUTAGE):
        it.change(size=it.app.least)
        if it.is_drained and it.app.held_by:
            wait("a pod to be held", lambda: any(pod["waitingFor"] == it.app.held_by for pod in it.leaving()))
            time.sleep(10)
            it.require(len(it.pods()) > it.app.least * len(it.app.workloads), "the pods left while the backend was down")


STEPS: list[Callable[[Installation], None]] = [
    cancel,
    scale_down,
    scale_back_up,
    rolling_update,
    delete_pod,
    scale_down_in_an_outage,
]
DAEMON_SET_STEPS = [rolling_update, delete_pod]


def run_steps(it: Installation) -> Count:
    """Each step's line has what is missing after it, of all steps so far: a store can lose what had once arrived."""
    count = Count(0, 0, 0, 0)
    for step in DAEMON_SET_STEPS if it.app.kind == "DaemonSet" else STEPS:
        with it.sending():
            step(it)
            it.wait_at_rest()
        before, count = count, it.count()
        sent, acknowledged = count.sent - before.sent, count.acknowledged - before.acknowledged
        missing, redone = count.acknowledged - count.arrived, count.redone - before.redone
        figures = f"sent {sent}, acknowledged {acknowledged}, redone {redone}; missing so far {missing}"
        print(f"{it.label}: {step.__name__.replace('_', ' ')}: {figures}", flush=True)
        it.require(not missing, f"{missing} acknowledged items have not arrived")
        it.require(not redone or not it.app.stops_intake, f"{redone} jobs were cut off")
        # Refusing everything would lose nothing either.
        it.require(acknowledged > 0.8 * sent, f"too few were acknowledged; the sender's last error: {it.last_error}")
        alarms = [event["message"] for event in it.namespace.drain_warnings() if event["reason"] in ALARMS]
        # On a busy machine a program can take so long to start that Drainwell says so.
        alarms = [alarm for alarm in alarms if not alarm.startswith("not serving yet")]
        it.require(not alarms, f"Drainwell warned: {alarms}")
        if it.is_drained:
            it.app.verify(it.wanted.size)
    return count


def run_giving_up(it: Installation) -> Count:
    """The outage outlasts the application's retries. The loss is its own, and Drainwell must give the amount."""
    with it.outage(0):
        with it.sending():
            pass
        it.change(size=0)
        it.wait_at_rest()
    count = it.count()
    lost = count.acknowledged - count.arrived
    messages = [event["message"] for event in it.namespace.drain_warnings() if event["reason"] == "Lossy"]
    reported = sum(int(amount) for message in messages for amount in re.findall(r"rose by (\d+)", message))
    print(f"{it.label}: lost {lost} of {count.acknowledged}; the Warnings add up to {reported}", flush=True)
    it.require(lost > 0 and reported == lost, f"{lost} items were lost, and the Warnings say {messages}")
    return count

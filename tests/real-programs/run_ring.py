"""Takes Cortex's rings through the same steps at the same time, and prints the table. tests/ring starts it."""

import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor

from cluster import Failure, api_server, load_image, set_store_down, wait
from cortex.rings import SIZE, ZONES, DrainwellRing, OperatorRing, Ring

# Longer than the delay.
OUTAGE = 35
# Those of two zones at once, as an upgrade of two node pools does.
DRAINED_NODES = ["local-2", "local-3"]


def cancel(ring: Ring) -> None:
    before = {pod["metadata"]["uid"] for pod in ring.ingesters()}
    ring.scale(SIZE - 1, delay="1h")
    if ring.has_promise:
        wait("one ingester of each zone to be read-only", lambda: ring.states().count("READONLY") == len(ZONES))
    time.sleep(5)
    ring.scale(SIZE)
    ring.wait_at_rest()
    if ring.has_promise and before != {pod["metadata"]["uid"] for pod in ring.ingesters()}:
        raise Failure(f"{ring.name}: a cancel must bring back the same pods")


def scale_down(ring: Ring) -> None:
    ring.scale(SIZE - 1)


def scale_up(ring: Ring) -> None:
    ring.scale(SIZE)


def update(ring: Ring) -> None:
    ring.update()


def opt_in(ring: Ring) -> None:
    ring.set_opted_in(True)
    ring.update()


def opt_out(ring: Ring) -> None:
    """A release that has opted out no longer waits for the other zones."""
    ring.set_opted_in(False)
    ring.update_zone_by_zone()


def drain_the_nodes_of_two_zones(ring: Ring) -> None:
    def drain(node: str) -> None:
        flags = [f"--pod-selector=ring={ring.name}", "--delete-emptydir-data", "--timeout=500s"]
        subprocess.run(["kubectl", "drain", node, *flags], capture_output=True, check=True)

    if not {pod["spec"]["nodeName"] for pod in ring.ingesters()} >= set(DRAINED_NODES):
        raise Failure(f"{ring.name}: a node that is to be drained has no ingester")
    with ThreadPoolExecutor() as pool:
        list(pool.map(drain, DRAINED_NODES))


def scale_down_while_the_store_is_down(ring: Ring) -> None:
    set_store_down(ring.store, True)
    ring.scale(SIZE - 1)
    time.sleep(OUTAGE)
    set_store_down(ring.store, False)


STEPS = [cancel, scale_down, scale_up, update, drain_the_nodes_of_two_zones, scale_down_while_the_store_is_down]
ADOPTION = [opt_in, opt_out]


def measure(ring: Ring, step: Callable[[Ring], None]) -> tuple[bool, str]:
    """Whether any promise was kept, and the table's cell."""
    if step == drain_the_nodes_of_two_zones and not ring.drains_nodes:
        return True, "not run"
    writer = ring.writer
    queries, failed = writer.queries.copy(), writer.failed_writes()
    step(ring)
    ring.wait_at_rest()
    # The store-gateway has time to find what was shipped last.
    time.sleep(15)
    queries, failed = writer.queries - queries, writer.failed_writes() - failed
    bad = queries["short"] + queries["failed"]
    cell = f"{bad} of {queries.total()} queries short or failed; {failed} samples refused; {writer.missing} missing"
    error = f"; {queries['failed']} failed, the last with {writer.last_error}" if queries["failed"] else ""
    print(f"{ring.name}: {step.__name__}: {cell}{error}", flush=True)
    is_kept = queries["whole"] > 0 and failed == writer.missing == 0 and not (bad and ring.takes_zones_in_turn)
    return is_kept or not ring.has_promise, cell


def load_given(name: str, program: str) -> None:
    with tempfile.TemporaryDirectory() as folder:
        load_image(name, shutil.copy(program, f"{folder}/{name}"))


def main(steps: str, cortex: str, chart: str, operator: str | None = None) -> int:
    api_server()
    load_given("cortex", cortex)
    rings = [DrainwellRing(chart), Ring(chart)]
    if operator:
        load_given("rollout-operator", operator)
        rings.append(OperatorRing(chart))
    else:
        print("NOT RUN: the ring under rollout-operator, whose program was not given")
    rings[0].set_opted_in(steps != "adoption")
    rows, has_passed = [], True
    try:
        with ThreadPoolExecutor() as pool:
            list(pool.map(lambda ring: ring.start(), rings))
            for step in ADOPTION if steps == "adoption" else STEPS:
                results = list(pool.map(measure, rings, [step] * len(rings)))
                has_passed &= all(is_kept for is_kept, _ in results)
                rows.append([step.__name__.replace("_", " "), *(cell for _, cell in results)])
        rows.append(["samples written", *(f"{ring.writer.written:,}" for ring in rings)])
    finally:
        subprocess.run(["kubectl", "uncordon", *DRAINED_NODES], stdout=subprocess.DEVNULL)
        for ring in rings:
            print(ring.namespace.kubectl("get", "pods,drains"), flush=True)
            if hasattr(ring, "writer"):
                ring.writer.stop()
    for row in [["Step", *(ring.name for ring in rings)], ["---"] * (len(rings) + 1), *rows]:
        print(f"| {' | '.join(row)} |")
    warnings = [event["message"] for event in rings[0].namespace.drain_warnings()]
    print(*(f"Drainwell warned: {warning}" for warning in warnings), sep="\n")
    if not has_passed:
        return 1
    for ring in rings:
        ring.namespace.delete()
    return 0


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))

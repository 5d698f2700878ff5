"""Runs applications with their presets and without, and prints the table. tests/presets starts it in the cluster."""

import argparse
import importlib
import logging
import sys
import traceback
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor

import yaml

from adoption import run_adoption
from application import Application
from cluster import ROOT, Failure, Json, api_server
from installation import Count, Installation
from steps import run_giving_up, run_steps

NAMES = sorted(file.stem.replace("_", "-") for file in (ROOT / "tests/real-programs/scenarios").glob("*.py"))


def application(name: str) -> type[Application]:
    found: type[Application] = importlib.import_module(f"scenarios.{name.replace('-', '_')}").Scenario
    return found


def keys(name: str, from_file: bool) -> Json:
    written = yaml.safe_load((ROOT / f"presets/{name}.yaml").read_text())["keys"] if from_file else {"preset": name}
    return {f"drainwell.dev/{key}": value for key, value in written.items()}


def attempt(it: Installation, run: Callable[[Installation], Count], keep: bool) -> Count | None:
    try:
        it.start()
        count = run(it)
        if it.has_failed:
            raise Failure("see above")
    except Exception:
        print(f"{it.label}: FAILED in {it.namespace.name}\n{traceback.format_exc()}{it.describe()}", flush=True)
        if not keep:
            it.delete()
        return None
    it.delete()
    return count


def show(count: Count | None) -> str:
    if not count:
        return "FAILED"
    redone = f", {count.redone} redone" if count.redone else ""
    return f"{count.sent:,} sent, {count.acknowledged:,} acknowledged, {count.arrived:,} arrived{redone}"


def run_application(name: str, options: argparse.Namespace) -> tuple[bool, str]:
    """Whether it passed, and its row of the table."""
    app = application(name)
    annotations = {"app": keys(name, options.from_files)}
    if app.companion:
        annotations[app.companion] = keys(app.companion, options.from_files)
    if app.missing():
        return False, f"| {name} | NOT RUN: it lacks {' and '.join(app.missing())} | |"
    drained, scenario = Installation(app, name, annotations), run_adoption if options.adoption else run_steps
    drained.wanted.is_opted_in = not options.adoption
    runs = [(drained, scenario)]
    if not options.no_control:
        runs.append((Installation(app, f"{name}-control", None), scenario))
    if app.can_give_up and not options.adoption:
        runs.append((Installation(app, f"{name}-giving-up", annotations, gives_up=True), run_giving_up))
    with ThreadPoolExecutor(len(runs)) as pool:
        counts = list(pool.map(lambda run: attempt(run[0], run[1], options.keep), runs))
    kept = "; its old pods were kept until they were forced" if drained.keeps_old_pods else ""
    row = f"| {name} | {show(counts[0])}{kept} | {'not run' if options.no_control else show(counts[1])} |"
    print(row, flush=True)
    return all(counts), row


def main() -> int:
    parser = argparse.ArgumentParser(prog="tests/presets")
    parser.add_argument("names", nargs="*", metavar="NAME", help=f"any of {', '.join(NAMES)}; by default all")
    parser.add_argument("--parallel", type=int, default=2, help="how many applications run at once")
    parser.add_argument("--from-files", action="store_true", help="write out the keys in presets/, to save a build")
    parser.add_argument("--no-control", action="store_true", help="leave out the run on plain Kubernetes")
    parser.add_argument("--adoption", action="store_true", help="opt a running application in and out instead")
    parser.add_argument("--keep", action="store_true", help="keep the namespace of a run that fails")
    parser.add_argument("--fetch", action="store_true", help="only fetch the programs that packages have")
    options = parser.parse_args()
    names = options.names or NAMES
    if unknown := set(names) - set(NAMES):
        parser.error(f"no application is named {', '.join(unknown)}; there are {', '.join(NAMES)}")
    if options.fetch:
        for name in names:
            application(name).fetch()
        return 0

    # The clients log each retry.
    logging.disable(logging.CRITICAL)
    api_server()
    for app in map(application, names):
        if not app.missing():
            app.load_images()
    with ThreadPoolExecutor(options.parallel) as pool:
        results = list(pool.map(lambda name: run_application(name, options), names))
    print("\n| Preset | With it | Plain Kubernetes |\n| --- | --- | --- |", *(row for _, row in results), sep="\n")
    return 0 if all(passed for passed, _ in results) else 1


if __name__ == "__main__":
    sys.exit(main())

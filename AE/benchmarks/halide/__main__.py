"""The halide task, on Halide's own applications.

It needs Debian 12, whose source package has the applications. Whatever is finished in OUT is kept, so a command can be
run again to carry on.
"""

import json
import time
from pathlib import Path
from typing import Any

from AE.benchmarks.halide import adams2019, generators, rungen
from AE.harness import command
from AE.harness.deploys import cold_store, deployed
from AE.harness.search import search, timed_gains
from AE.report import leads
from AE.report.markdown import Table
from AE.storage.records import kept
from supersonic.environment.evaluator import Evaluator
from supersonic.protocol.connection import TaskSpec
from supersonic_tasks.halide.measure.baselines import AUTOSCHEDULERS, OWN

SECONDS = 180
"""The most that one search may take."""
RUNS = ("client", 1), ("prior", 1), ("client", 20), ("prior", 20), ("random", 20), ("random", 100)
SEEDS = 3


def _from_the_authors(name: str, out: Path, evals: int) -> dict[str, Any]:
    """Deploy as a user would, and time the exported library again in a program of Halide's."""
    program, folder = generators.provided(name, out), out / name / "deployed"
    (result,) = deployed("halide", program.path, folder, evals=evals, budget=SECONDS)["programs"]
    bench = rungen.linked(folder / result["artifacts"]["library"] / f"{name}.a", out)
    return result | {"separately": rungen.milliseconds([bench], program)[0]}


def _without_the_authors(name: str, out: Path, evals: int) -> dict[str, Any]:
    began = time.monotonic()
    with Evaluator(TaskSpec("halide", {"start-from": "autoschedulers"}), logged=False) as evaluator:
        found = search(evaluator, evaluator.open(generators.provided(name, out)), "client", evals, SECONDS)
        exported = found.export_best(out / name / "searched")
    return {"value": exported.measurement.value, "figures": dict(exported.figures), "seconds": time.monotonic() - began}


def applications(out: Path, evals: int = 40, programs: str = ",".join(generators.NAMES)) -> None:
    """Beside the authors' schedules and the autoschedulers."""

    def both(name: str) -> list[dict[str, Any]]:
        with cold_store():  # The first search gives the seconds. The second reuses what that measured.
            return [_without_the_authors(name, out, evals), _from_the_authors(name, out, evals)]

    headings = "without theirs", "from theirs", "over the better autoscheduler", "RunGen's time over ours"
    table = Table("application", "the authors', ms", *headings, "seconds", digits=2)
    for name in programs.split(","):
        alone, given = kept(out / f"{name}.json", both, name)
        automatic = min(alone["figures"][each] for each in AUTOSCHEDULERS if each in alone["figures"])
        ratios = [each["figures"][OWN] / each["value"] for each in (alone, given)]
        ratios += [automatic / alone["value"], given["separately"] / given["value"]]
        table.add(f"`{name}`", f"{given['figures'][OWN]:.3g}", *ratios, round(alone["seconds"]))
    table.add_geomeans()
    print(table)


def autotuning(out: Path, programs: str = ",".join(generators.QUICK)) -> None:
    """After `applications`, beside Adams2019's autotuning loop.

    The loop gets as long as the search without the authors' schedule took. RunGen then times both results.
    """

    def measured(name: str, seconds: float) -> list[float]:
        theirs, samples = adams2019.best_program(name, seconds, out)
        ours = rungen.linked(out / name / f"searched/library/{name}.a", out)
        return [samples, *rungen.milliseconds([theirs, ours], generators.provided(name, out))]

    table = Table("application", "seconds", "its samples", "its best, ms", "ours", "ratio", digits=2)
    for name in programs.split(","):
        if not (file := out / f"{name}.json").exists():
            raise SystemExit(f"run `applications` into {out} first")
        seconds = json.loads(file.read_text())[0]["seconds"]
        samples, theirs, ours = kept(out / f"{name}-autotuning.json", measured, name, seconds)
        table.add(f"`{name}`", round(seconds), samples, f"{theirs:.3g}", f"{ours:.3g}", theirs / ours)
    print(table)


def methods(out: Path, programs: str = ",".join(generators.QUICK)) -> None:
    """The client beside `prior` and `random`."""

    def gains(name: str, seed: int) -> list[float]:
        return timed_gains(evaluator, evaluator.open(generators.provided(name, out)), RUNS, seed)

    with Evaluator(TaskSpec("halide", {"start-from": "none"}), logged=False) as evaluator:
        cases = [(name, seed) for name in programs.split(",") for seed in range(SEEDS)]
        found = [kept(out / f"{name}-gains-{seed}.json", gains, name, seed) for name, seed in cases]
    print(leads.table(RUNS, found, "over the best baseline"))


if __name__ == "__main__":
    command.run(applications, autotuning, methods)

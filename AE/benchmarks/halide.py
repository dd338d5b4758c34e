"""The halide task, on Halide's own applications.

    python -m AE.benchmarks.halide applications OUT [--evals N]   beside the authors' schedules and the autoschedulers
    python -m AE.benchmarks.halide autotuning OUT                 then beside Adams2019's autotuning loop, at equal time
    python -m AE.benchmarks.halide methods OUT                    the client beside `prior` and `random`

It needs Debian 12, whose source package has the applications. Whatever is finished in OUT is kept, so a command can be
run again to carry on.
"""

import argparse
import functools
import json
import os
import shutil
import tempfile
import time
from collections.abc import Sequence
from pathlib import Path
from statistics import geometric_mean
from typing import Any
from unittest import mock

import supersonic
from AE.benchmarks import applications, autotuning, controls, rungen
from AE.benchmarks.tables import kept, row
from supersonic.deploy import artifacts, optimise, preparing
from supersonic.environment.evaluator import Evaluator
from supersonic.environment.problem import Budget
from supersonic.learning.components import Components
from supersonic.protocol import Program
from supersonic.protocol.connection import TaskSpec
from supersonic.storage.request import MethodChoice
from supersonic_tasks.halide.baselines import AUTOSCHEDULERS, OWN
from supersonic_tasks.halide.ports import Port
from supersonic_tasks.halide.service import HalideTask

SECONDS = 180
"""The most that one search may take."""
BUDGETS = {"client": (1, 20), "prior": (1, 20), "random": (20, 100)}
SEEDS = 3


def _program(name: str, out: Path) -> Program:
    file = applications.provided(name, out / "sources")
    return Program(file.name, str(file.absolute()))


def _ports(program: Program) -> Sequence[Port]:
    return HalideTask().job(program).ports


def _from_the_authors(name: str, out: Path, evals: int) -> dict[str, Any]:
    """Deploy as a user would, and time the exported library again in a program of Halide's."""
    program, folder = _program(name, out), out / name / "deployed"
    shutil.rmtree(folder, ignore_errors=True)
    options: dict[str, Any] = {"out": folder, "evals": evals, "budget": SECONDS}
    (result,) = supersonic.deploy("halide", program.path, **options).programs
    bench = rungen.linked(folder / result.artifacts["library"] / f"{name}.a", out)
    return result.to_json() | {"separately": rungen.milliseconds([bench], _ports(program))[0]}


def _without_the_authors(name: str, out: Path, evals: int) -> dict[str, Any]:
    """Export the search's best even if it is slower than the authors' schedule, which a deploy would then keep."""
    began = time.monotonic()
    with Evaluator(TaskSpec("halide", {"start-from": "autoschedulers"}), logged=False) as evaluator:
        client = preparing.prepare(evaluator, MethodChoice(), Components.of([]))
        subject = evaluator.open(_program(name, out))
        budget = Budget(evals, time.time() + SECONDS)
        found = optimise.explore(evaluator, subject, client.action_set, client.method, budget, 0).measured
        exported = evaluator.connection.export(
            subject.program, max(found.values(), key=lambda each: each[0].ratio)[1].candidate
        )
    if not exported.measurement.ok:
        raise SystemExit(f"{name}: {exported.measurement.message}")
    artifacts.write(exported.artifacts, out / name, "searched")
    return {"value": exported.measurement.value, "figures": dict(exported.figures), "seconds": time.monotonic() - began}


def compare(out: Path, names: Sequence[str], evals: int) -> None:
    """The first search of each has a cold store, and gives the seconds. The second reuses what that measured."""

    def both(name: str) -> list[dict[str, Any]]:
        with tempfile.TemporaryDirectory() as cache, mock.patch.dict(os.environ, SUPERSONIC_CACHE=cache):
            return [search(name, out, evals) for search in (_without_the_authors, _from_the_authors)]

    ratios = "without theirs", "from theirs", "over the better autoscheduler", "RunGen's time over ours"
    row("application", "the authors', ms", *ratios, "seconds", heading=True)
    table = []
    for name in names:
        alone, given = kept(out / f"{name}.json", functools.partial(both, name))
        automatic = min(alone["figures"][each] for each in AUTOSCHEDULERS if each in alone["figures"])
        over_theirs = (each["figures"][OWN] / each["value"] for each in (alone, given))
        table.append([*over_theirs, automatic / alone["value"], given["separately"] / given["value"]])
        cells = (f"{each:.2f}" for each in table[-1])
        row(f"`{name}`", f"{given['figures'][OWN]:.3g}", *cells, f"{alone['seconds']:.0f}")
    row("geomean", "", *(f"{geometric_mean(each):.2f}" for each in zip(*table, strict=True)), "")


def against_autotuning(out: Path, names: Sequence[str]) -> None:
    """The loop gets as long as the search without the authors' schedule took. RunGen then times both results."""

    def measured(name: str, seconds: float) -> list[float]:
        theirs, samples = autotuning.best_program(name, seconds, out)
        ours = rungen.linked(out / name / f"searched/library/{name}.a", out)
        return [samples, *rungen.milliseconds([theirs, ours], _ports(_program(name, out)))]

    row("application", "seconds", "its samples", "its best, ms", "ours", "ratio", heading=True)
    for name in names:
        if not (file := out / f"{name}.json").exists():
            raise SystemExit(f"run `applications` into {out} first")
        seconds = json.loads(file.read_text())[0]["seconds"]
        samples, theirs, ours = kept(out / f"{name}-autotuning.json", functools.partial(measured, name, seconds))
        row(f"`{name}`", f"{seconds:.0f}", str(samples), f"{theirs:.3g}", f"{ours:.3g}", f"{theirs / ours:.2f}")


def methods(out: Path, names: Sequence[str]) -> None:
    def of_seed(name: str, seed: int) -> controls.Gains:
        return controls.gains(evaluator, evaluator.open(_program(name, out)), BUDGETS, seed)

    with Evaluator(TaskSpec("halide", {"start-from": "none"}), logged=False) as evaluator:
        cases = [(name, seed) for name in names for seed in range(SEEDS)]
        found = [kept(out / f"{n}-methods-{seed}.json", functools.partial(of_seed, n, seed)) for n, seed in cases]
    controls.table(found, BUDGETS, "over the best baseline")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("what", choices=("applications", "autotuning", "methods"))
    parser.add_argument("out", type=Path)
    parser.add_argument("--evals", type=int, default=40)
    parser.add_argument("--programs", nargs="+")
    options = parser.parse_args()
    options.out.mkdir(parents=True, exist_ok=True)
    if options.what == "applications":
        compare(options.out, options.programs or applications.NAMES, options.evals)
    elif options.what == "autotuning":
        against_autotuning(options.out, options.programs or applications.QUICK)
    else:
        methods(options.out, options.programs or applications.QUICK)


if __name__ == "__main__":
    main()

"""The halide task, on Halide's own applications.

It needs Debian 12, whose source package has the applications. Whatever is finished in OUT is kept, so a command can be
run again to carry on.
"""

import json
import statistics
import time
from collections.abc import Mapping
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any

import halide as hl

from AE.benchmarks.halide import adams2019, generators, rungen
from AE.harness import command
from AE.harness.deploys import cold_store
from AE.harness.search import search, timed_gains
from AE.report import leads
from AE.report.markdown import Table
from AE.storage.records import kept
from supersonic.environment.evaluator import Evaluator
from supersonic.protocol.connection import TaskSpec
from supersonic_tasks.common.timing import estimates
from supersonic_tasks.halide.autoscheduler import plugin
from supersonic_tasks.halide.measure.baselines import AUTOSCHEDULERS, OWN
from supersonic_tasks.halide.measure.builds import Built
from supersonic_tasks.halide.service import HalideTask
from supersonic_tasks.halide.space import descent

SECONDS, BASELINE_SECONDS = 330, 60
"""The most that one search may take, and one of Halide's autoschedulers."""
RUNS = ("client", 10), ("prior", 10), ("random", 10), ("random", 100)
SEEDS = 1


def _options(name: str) -> dict[str, str]:
    sizes = generators.ESTIMATES.get(name, "")
    return {"start-from": "none", "baseline-seconds": str(BASELINE_SECONDS), "estimate": sizes}


def _searched(name: str, out: Path, evals: int) -> dict[str, Any]:
    """The seconds begin once the baselines are known."""
    with cold_store(), Evaluator(TaskSpec("halide", _options(name)), logged=False) as evaluator:
        subject, began = evaluator.open(generators.provided(name, out)), time.monotonic()
        found = search(evaluator, subject, "client", evals, SECONDS)
        found.export_best(out / name / "searched")
    return {"evaluations": found.problem.evaluations, "seconds": time.monotonic() - began}


def _autoschedule(folder: Path, threads: int, file: Path) -> float:
    """Schedule through the plugin, as a generator does, and return the seconds."""
    hl.load_plugin(str(plugin.library()))
    began = time.monotonic()
    file.write_bytes(Built(folder).autoscheduled("SuperSonic", {"parallelism": str(threads)}))
    return time.monotonic() - began


def _compared(name: str, out: Path) -> dict[str, Any]:
    """Check the pixels of every schedule at every size, and time them all in the same rounds."""
    job = HalideTask(_options(name)).job(generators.provided(name, out))
    bench, baselines = job.bench, {each.name: each for each in job.baselines}
    with ProcessPoolExecutor(1) as apart:
        seconds = apart.submit(
            _autoschedule, bench.folder, bench.threads, file := bench.folder / "ours.hlpipe"
        ).result()
    sources: Mapping[str, Mapping[str, Any]] = {
        "no search": {"file": str(file)},
        "prior": {"schedule": job.at_any_size(descent.starts(job.space, 1)[0])},
        "searched": {"file": str((out / name / f"searched/{name}.hlpipe").absolute())},
    }
    programs = {title: each.program for title, each in baselines.items() if each.program}
    for title, source in sources.items():
        bench.build(bench.folder / title, [*bench.sizes, *bench.small], **source)
        programs[title] = str(bench.folder / title)
    races = [bench.race(list(programs.values()), seconds=0.5, rounds=(5, 200)) for _ in range(estimates.BUILDS)]
    times = dict(zip(programs, map(statistics.geometric_mean, estimates.block_medians(races)), strict=True))
    adams = baselines["Adams2019"]
    return {"times": times, "seconds": seconds, "Adams2019": adams.seconds, "beam": adams.options.get("beam_size")}


def applications(out: Path, evals: int = 40, programs: str = ",".join(generators.NAMES)) -> None:
    """The autoscheduler and a search. Each ratio is over the authors' schedule."""
    ratios = "no search", "`prior`", "searched", "Halide's best"
    table = Table("application", "the authors', ms", *ratios, "seconds, no search", "Adams2019's", "seconds", digits=2)
    for name in programs.split(","):
        searched = kept(out / f"{name}-searched.json", _searched, name, out, evals)
        found = kept(out / f"{name}.json", _compared, name, out)
        times = found["times"]
        others = [times[each] for each in ("no search", "prior", "searched")]
        others.append(min(times[each] for each in AUTOSCHEDULERS if each in times))
        adams = f"{found['Adams2019']:.1f}, beam {found['beam']}" if found["beam"] else "failed"
        seconds = f"{found['seconds']:.1f}", adams, round(searched["seconds"])
        table.add(f"`{name}`", f"{times[OWN]:.3g}", *(times[OWN] / each for each in others), *seconds)
    table.add_geomeans()
    print(table)


def autotuning(out: Path, programs: str = ",".join(generators.QUICK)) -> None:
    """After `applications`, beside Adams2019's autotuning loop.

    The loop gets as long as our search took. RunGen then times both results.
    """

    def measured(name: str, seconds: float) -> list[float]:
        theirs, samples = adams2019.best_program(name, seconds, out)
        ours = rungen.linked(out / name / f"searched/library/{name}.a", out)
        return [samples, *rungen.milliseconds([theirs, ours], generators.provided(name, out))]

    table = Table("application", "seconds", "its samples", "its best, ms", "ours", "ratio", digits=2)
    for name in programs.split(","):
        if not (file := out / f"{name}-searched.json").exists():
            raise SystemExit(f"run `applications` into {out} first")
        seconds = json.loads(file.read_text())["seconds"]
        samples, theirs, ours = kept(out / f"{name}-autotuning.json", measured, name, seconds)
        table.add(f"`{name}`", round(seconds), samples, f"{theirs:.3g}", f"{ours:.3g}", theirs / ours)
    print(table)


def methods(out: Path, programs: str = ",".join(generators.QUICK)) -> None:
    """The client beside `prior` and `random`."""

    def gains(name: str, seed: int) -> list[float]:
        return timed_gains(evaluator, evaluator.open(generators.provided(name, out)), RUNS, seed)

    with Evaluator(TaskSpec("halide", _options("")), logged=False) as evaluator:
        cases = [(name, seed) for name in programs.split(",") for seed in range(SEEDS)]
        found = [kept(out / f"{name}-gains-{seed}.json", gains, name, seed) for name, seed in cases]
    print(leads.table(RUNS, found, "over the best baseline"))


if __name__ == "__main__":
    command.run(applications, autotuning, methods)

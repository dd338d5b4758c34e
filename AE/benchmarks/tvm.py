"""The tvm task.

    python -m AE.benchmarks.tvm networks OUT [--evals N] [--threads N]   beside ONNX Runtime
    python -m AE.benchmarks.tvm kernels OUT                              the client beside `prior` and `random`
    python -m AE.benchmarks.tvm operators OUT [--evals N]                beside MetaSchedule

Every deploy has a cold store. Whatever is finished in OUT is kept, so the command can be run again to carry on.
"""

import argparse
import functools
import json
import os
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from statistics import geometric_mean
from typing import Any
from unittest import mock

import supersonic
from AE.benchmarks import controls, exported_networks
from AE.benchmarks.tables import kept, row
from supersonic.environment.evaluator import Evaluator
from supersonic.protocol import Program
from supersonic.protocol.connection import TaskSpec
from supersonic_tasks.common.machine.processor import Processor
from supersonic_tasks.tvm.benchmarks import catalogue

PEER, THREADS = "MetaSchedule", len(os.sched_getaffinity(0))
BUDGETS = {"client": (1, 16), "prior": (1, 16), "random": (1, 16, 64)}
KERNELS_OF_EACH = 2


@dataclass(frozen=True)
class Tuned:
    library: Path
    seconds: float
    trials: int


@functools.cache
def _peer() -> Any:
    from AE.benchmarks.metaschedule import Peer

    return Peer(THREADS)


def tune(out: Path, method: str, names: Sequence[str], evals: int, batch: int, seed: int) -> dict[str, Tuned]:
    folder, tuned = out / f"{method}-{seed}", {}
    if method == PEER:
        for name in names:
            if not (folder / name / "tuned.json").exists():
                shutil.rmtree(folder / name, ignore_errors=True)
                _peer().tune(name, evals, batch, seed, folder / name)
            facts = json.loads((folder / name / "tuned.json").read_text())
            tuned[name] = Tuned(folder / name / "library.so", facts["seconds"], facts["trials"])
        return tuned
    if not (folder / "result.json").exists():
        shutil.rmtree(folder, ignore_errors=True)
        with tempfile.TemporaryDirectory() as cache, mock.patch.dict(os.environ, SUPERSONIC_CACHE=cache):
            supersonic.deploy("tvm", names, out=folder, evals=evals, method=method, seed=seed)
    programs = json.loads((folder / "result.json").read_text())["programs"]
    return {p["name"]: Tuned(folder / p["artifacts"]["library"], p["seconds"], p["evaluations"]) for p in programs}


def compare(out: Path, names: Sequence[str], methods: Sequence[str], evals: int, batch: int, seeds: int) -> None:
    tuned = {method: [tune(out, method, names, evals, batch, seed) for seed in range(seeds)] for method in methods}
    columns: dict[str, dict[str, float]] = {}
    for name in names:
        files = {method: [str(each[name].library.absolute()) for each in runs] for method, runs in tuned.items()}
        command = [sys.executable, "-m", "AE.benchmarks.latencies", name, str(THREADS)]
        times = json.loads(subprocess.check_output([*command, *(file for each in files.values() for file in each)]))
        for method, own in files.items():
            columns.setdefault(method, {})[name] = geometric_mean([times.pop(file) for file in own])
        for yardstick, milliseconds in times.items():
            columns.setdefault(yardstick, {})[name] = milliseconds
    row("ms", *columns, heading=True)
    for name in names:
        row(f"`{name}`", *(f"{each[name]:.3g}" if name in each else "" for each in columns.values()))
    if PEER in columns:
        ratios = (geometric_mean(columns[PEER][name] / each[name] for name in each) for each in columns.values())
        row(f"geomean over {PEER}", *(f"{each:.2f}" for each in ratios))
    for what in ("seconds", "trials"):
        means = (geometric_mean(getattr(one, what) for run in runs for one in run.values()) for runs in tuned.values())
        row(f"{what}, geomean", *(f"{each:.0f}" for each in means), *[""] * (len(columns) - len(tuned)))


def networks(out: Path, names: Sequence[str], evals: int, threads: int) -> None:
    """The times are those of each deploy's own result, from ordinary processes."""

    def deployed(name: str) -> dict[str, Any]:
        exported = name in exported_networks.NAMES
        program, shape = exported_networks.provided(name, out / "models") if exported else (name, "")
        with tempfile.TemporaryDirectory() as scratch, mock.patch.dict(os.environ, SUPERSONIC_CACHE=scratch):
            folder = Path(scratch, "out")
            (result,) = supersonic.deploy(
                "tvm", program, out=folder, evals=evals, threads=threads, shape=shape
            ).programs
        if result.error:
            raise SystemExit(result.error)
        return result.to_json()

    ratios = []
    row("network", "ONNX Runtime, ms", "ours", "ratio", "seconds", heading=True)
    for name in names:
        result = kept(out / f"{name}-{threads}-{evals}.json", functools.partial(deployed, name))
        theirs, ours = result["baseline"]["value"], result["figures"]["library ms"]
        ratios.append(theirs / ours)
        row(f"`{name}`", f"{theirs:.3g}", f"{ours:.3g}", f"{ratios[-1]:.2f}", f"{result['seconds']:.0f}")
    row("geomean", "", "", f"{geometric_mean(ratios):.2f}", "")


def kernels(out: Path, names: Sequence[str]) -> None:
    """Search the kernels with the most arithmetic in each network, and time each method's best afresh."""

    def of_network(name: str) -> list[controls.Gains]:
        parts = evaluator.open(Program(name)).parts()[:KERNELS_OF_EACH]
        return [controls.gains(evaluator, evaluator.open(part), BUDGETS, 0) for part in parts]

    with Evaluator(TaskSpec("tvm"), logged=False) as evaluator:
        found = [each for name in names for each in kept(out / f"{name}.json", functools.partial(of_network, name))]
    controls.table(found, BUDGETS, "over the start")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("what", choices=("networks", "kernels", "operators"))
    parser.add_argument("out", type=Path)
    parser.add_argument("--evals", type=int)
    parser.add_argument("--threads", type=int, default=THREADS, help="for `networks`")
    parser.add_argument("--programs", nargs="+")
    options = parser.parse_args()
    options.out.mkdir(parents=True, exist_ok=True)
    if options.what == "networks":
        names = options.programs or (*catalogue.NETWORKS, *exported_networks.NAMES)
        networks(options.out, names, options.evals or 50, options.threads)
    elif options.what == "kernels":
        kernels(options.out, options.programs or catalogue.NETWORKS)
    else:
        os.environ["TVM_NUM_THREADS"] = str(THREADS)
        if "avx512vl" in Processor.here().features:  # OpenBLAS gives a processor that it does not know AVX2 kernels.
            os.environ["OPENBLAS_CORETYPE"] = "SkylakeX"
        compare(options.out, options.programs or catalogue.OPERATORS, ("client", PEER), options.evals or 32, 8, 1)


if __name__ == "__main__":
    main()

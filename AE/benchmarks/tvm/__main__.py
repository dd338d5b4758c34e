"""The tvm task.

Every deploy has a cold store. Whatever is finished in OUT is kept, so a command can be run again to carry on.
"""

import os
import tempfile
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from statistics import geometric_mean
from typing import Any

from AE.benchmarks.tvm import exported_networks, latencies
from AE.harness import command
from AE.harness.deploys import cold_store, deployed
from AE.harness.search import search, timed_gains
from AE.peers import metaschedule
from AE.report import leads
from AE.report.markdown import Table
from AE.storage.records import kept
from supersonic.environment.evaluator import Evaluator
from supersonic.protocol import Program
from supersonic.protocol.connection import TaskSpec
from supersonic.storage.provenance import cores
from supersonic_tasks.common.machine.processor import Processor
from supersonic_tasks.tvm.benchmarks.catalogue import NETWORKS, OPERATORS

THREADS = cores()
RUNS = ("client", 1), ("prior", 1), ("random", 1), ("client", 16), ("prior", 16), ("random", 16), ("random", 64)
KERNELS_OF_EACH = 2
PEER, PEER_BATCH = "MetaSchedule", 8


def _by_client(program: str | Path, folder: Path, **options: Any) -> dict[str, Any]:
    with cold_store():
        (result,) = deployed("tvm", program, folder, **options)["programs"]
    if "error" in result:
        raise SystemExit(result["error"])
    return result


def _by_peer(name: str, folder: Path, evals: int) -> dict[str, Any]:
    """MetaSchedule gets neither our kernels nor our starts."""
    with cold_store(), Evaluator(spec := TaskSpec("tvm", {"kernels": "stock"}), logged=False) as evaluator:
        subject = evaluator.open(Program(name))
        found = search(evaluator, subject, metaschedule.method(subject, spec.settings, PEER_BATCH, False), evals)
        files = {each.name: each.file for each in found.export_best(folder).artifacts}
    return {"artifacts": files, "seconds": found.times[-1], "evaluations": found.problem.evaluations}


def networks(
    out: Path, evals: int = 50, threads: int = THREADS, programs: str = ",".join((*NETWORKS, *exported_networks.NAMES))
) -> None:
    """Beside ONNX Runtime. The times are those of each deploy's own result, from ordinary processes."""

    def measured(name: str) -> dict[str, Any]:
        exported = name in exported_networks.NAMES
        program, shape = exported_networks.provided(name, out / "models") if exported else (name, "")
        with tempfile.TemporaryDirectory() as scratch:
            return _by_client(program, Path(scratch, "out"), evals=evals, threads=threads, shape=shape)

    table = Table("network", "ONNX Runtime, ms", "ours", "ratio", "seconds", digits=2)
    for name in programs.split(","):
        result = kept(out / f"{name}-{threads}-{evals}.json", measured, name)
        theirs, ours = result["baseline"]["value"], result["figures"]["library ms"]
        table.add(f"`{name}`", f"{theirs:.3g}", f"{ours:.3g}", theirs / ours, round(result["seconds"]))
    table.add_geomeans()
    print(table)


def kernels(out: Path, programs: str = ",".join(NETWORKS)) -> None:
    """The client beside `prior` and `random`, on the kernels with the most arithmetic in each network."""

    def gains(name: str) -> list[list[float]]:
        parts = evaluator.open(Program(name)).parts()[:KERNELS_OF_EACH]
        return [timed_gains(evaluator, evaluator.open(part), RUNS, 0) for part in parts]

    with Evaluator(TaskSpec("tvm"), logged=False) as evaluator:
        found = [each for name in programs.split(",") for each in kept(out / f"{name}-gains.json", gains, name)]
    print(leads.table(RUNS, found, "over the start"))


def operators(out: Path, evals: int = 32, programs: str = ",".join(OPERATORS)) -> None:
    """Beside MetaSchedule, ONNX Runtime and OpenBLAS."""
    os.environ["TVM_NUM_THREADS"] = str(THREADS)
    if "avx512vl" in Processor.here().features:  # OpenBLAS gives a processor that it does not know AVX2 kernels.
        os.environ["OPENBLAS_CORETYPE"] = "SkylakeX"
    tuners: dict[str, Callable[..., Any]] = {"client": _by_client, PEER: _by_peer}
    tuned, times = {}, {}
    for name in programs.split(","):
        libraries = {}
        for method, tune in tuners.items():
            folder = out.absolute() / name / method
            tuned[method, name] = kept(folder.with_suffix(".json"), tune, name, folder, evals=evals)
            libraries[method] = str(folder / tuned[method, name]["artifacts"]["library"])
        with ProcessPoolExecutor(1, max_tasks_per_child=1) as fresh:  # It pins its threads, and reads the variables.
            times[name] = fresh.submit(latencies.milliseconds, name, THREADS, libraries).result()
    columns = list(dict.fromkeys(label for each in times.values() for label in each))
    table = Table("ms", *columns, digits=2)
    for name, own in times.items():
        table.add(f"`{name}`", *(f"{own[label]:.3g}" if label in own else "" for label in columns))
    ratios = ([own[PEER] / own[label] for own in times.values() if label in own] for label in columns)
    table.add(f"geomean over {PEER}", *map(geometric_mean, ratios))
    for label, key in ("seconds", "seconds"), ("trials", "evaluations"):
        table.add(f"{label}, geomean", *(round(geometric_mean(tuned[m, name][key] for name in times)) for m in tuners))
    print(table)


if __name__ == "__main__":
    command.run(networks, kernels, operators)

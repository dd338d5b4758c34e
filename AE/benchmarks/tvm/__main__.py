"""The tvm task.

Every deploy has a cold store. Whatever is finished in OUT is kept, so a command can be run again to carry on.
"""

import os
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from statistics import geometric_mean
from typing import Any

from AE.benchmarks.tvm import latencies
from AE.benchmarks.tvm.networks import THREADS, by_client, networks, ranges
from AE.harness import command
from AE.harness.deploys import cold_store
from AE.harness.search import search
from AE.peers import metaschedule
from AE.report.markdown import Table
from AE.storage.records import kept
from supersonic.environment.evaluator import Evaluator
from supersonic.protocol import Program
from supersonic.protocol.connection import TaskSpec
from supersonic_tasks.common.machine.processor import Processor
from supersonic_tasks.tvm.benchmarks.catalogue import OPERATORS

PEER, PEER_BATCH = "MetaSchedule", 8


def _by_peer(name: str, folder: Path, evals: int) -> dict[str, Any]:
    """MetaSchedule gets neither our kernels nor our starts."""
    with cold_store(), Evaluator(spec := TaskSpec("tvm", {"kernels": "stock"}), logged=False) as evaluator:
        subject = evaluator.open(Program(name))
        found = search(evaluator, subject, metaschedule.method(subject, spec.settings, PEER_BATCH, False), evals)
        files = {each.name: each.file for each in found.export_best(folder).artifacts}
    return {"artifacts": files, "seconds": found.times[-1], "evaluations": found.problem.evaluations}


def operators(out: Path, evals: int = 32, programs: str = ",".join(OPERATORS)) -> None:
    """Beside MetaSchedule, ONNX Runtime and OpenBLAS."""
    os.environ["TVM_NUM_THREADS"] = str(THREADS)
    if "avx512vl" in Processor.here().features:  # OpenBLAS gives a processor that it does not know AVX2 kernels.
        os.environ["OPENBLAS_CORETYPE"] = "SkylakeX"
    tuners: dict[str, Callable[..., Any]] = {"client": by_client, PEER: _by_peer}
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
    command.run(networks, ranges, operators)

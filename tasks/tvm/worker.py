"""The worker process, which imports TVM once and forks for each job.

It keeps no state between jobs. Whatever must outlast a job is written to the folder that the job names.
"""

import hashlib
import json
import sys
from collections.abc import Mapping, Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np
import tvm
import tvm_ffi
from tvm import relax
from tvm.s_tir import meta_schedule as ms

from supersonic.protocol import MachineFault
from supersonic_tasks.common.process import locks, worker_loop
from supersonic_tasks.common.process.execution import Failed
from supersonic_tasks.common.process.worker_loop import Reply, deadline
from supersonic_tasks.common.timing import paired
from supersonic_tasks.common.tolerance import Tolerance
from supersonic_tasks.tvm import harness, importing, rebuilding
from supersonic_tasks.tvm.building import build, link
from supersonic_tasks.tvm.harness import Case
from supersonic_tasks.tvm.importing import Shapes, Unusable
from supersonic_tasks.tvm.isolation import STEP_SECONDS
from supersonic_tasks.tvm.kernel_jobs import KernelJobs
from supersonic_tasks.tvm.kernels import operations
from supersonic_tasks.tvm.lowering import scheduling
from supersonic_tasks.tvm.network_jobs import NetworkJobs
from supersonic_tasks.tvm.recipe import Recipe
from supersonic_tasks.tvm.sketches import DesignSpace

MEMORY = 16 << 30
MODULE = "module.json"


def operators(module: Any, target: Any) -> list[tuple[str, Any, int]]:
    """Return each distinct operator's name, a module with it alone, and how often it is called."""
    if importing.is_graph(module):
        return [(str(t.task_name), t.mod, int(t.weight)) for t in ms.relax_integration.extract_tasks(module, target)]
    # A tuning database tells public functions apart by name too, so no two of them count as the same operator.
    return [(name.name_hint, ms.tune_context._normalize_mod(each), 1) for name, each in module.functions_items()]


def _callable(module: Any) -> Any:
    """Return an operator's module with its function exported as `main`, so that it can be called once built."""
    return tvm.IRModule({"main": module["main"].with_attr("global_symbol", "main")})


class Jobs:
    """The jobs that the service can ask of a worker: a method's name, `network.METHOD` or `kernel.METHOD`."""

    def __init__(self, threads: int) -> None:
        self._target = importing.host(threads)
        self._others = {"network": NetworkJobs(threads), "kernel": KernelJobs(self._target)}

    def prepare(self) -> Reply:
        return {"target": str(self._target)}

    def load(self, source: str, shapes: Shapes, own_kernels: bool, folder: str) -> Reply:
        """Import a program, list our kernels in it, and give each other operator with a design space a folder."""
        found: list[Reply] = []
        floats = False
        with locks.working(), deadline(STEP_SECONDS):
            module = importing.load(source, shapes, self._target, own_kernels)
            harness.write_signature(module, Path(folder))
            kernels = scheduling.called(module) if own_kernels else {}
            for number, (name, alone, count) in enumerate(operators(module, self._target)):
                own = Path(folder, str(number))
                own.mkdir()
                try:
                    types = list(map(np.dtype, harness.write_signature(_callable(alone), own)))
                    floats |= any(each.kind == "f" for each in types)
                    if (alone["main"].attrs or {}).get("tirx.is_scheduled"):
                        continue
                    if kernels and relax.analysis.has_reshape_pattern(alone["main"]):  # It moves nothing.
                        continue
                    sketches = list(map(asdict, DesignSpace(alone, self._target).sketches()))
                except Exception as error:
                    found.append({"name": name, "refusal": importing.gist(error)})
                    continue
                (own / MODULE).write_text(tvm.ir.save_json(alone))
                identity = json.dumps([tvm_ffi.structural_hash(alone), sketches])
                lines = (each.strip() for each in alone["main"].script().splitlines())
                found.append(
                    {
                        "name": name,
                        "folder": str(own),
                        "count": count,
                        "digest": hashlib.sha256(identity.encode()).hexdigest(),
                        "work": float(tvm.s_tir.analysis.estimate_tir_flops(alone)),
                        "floats": any(each.kind == "f" for each in types),
                        "bytes": types[-1].itemsize,
                        "sketches": sketches,
                        "text": "\n".join(each for each in lines if "] = " in each).replace("T.int64", "")[:3000],
                    }
                )
        listed = [(operations.to_json(each), count) for each, count in kernels.items()]
        return {"operators": found, "kernels": listed, "floats": floats or bool(kernels)}

    def reference(self, folder: str, signed: bool, source: str = "") -> Reply:
        """Build an operator or a whole script untuned, time it, and store its outputs as the expected ones."""
        with locks.working(), deadline(STEP_SECONDS):
            module = importing.load(source, {}, self._target) if source else _callable(self._operator(folder))
            file = f"{folder}/untuned-{signed}.so"
            link(build(module, self._target), file)
            case = Case(Path(folder))
            case.make_inputs(signed)
            case.load_inputs()
            run = case.runner(tvm.runtime.load_module(file))
        results = []
        with locks.alone(), deadline(STEP_SECONDS):
            seconds = paired.seconds_of(lambda: results.append(run()))
            finite = case.expect(results[0])
            repeats = min(20, int(0.1 / seconds))
            for _ in range(repeats):
                seconds = min(seconds, paired.seconds_of(run))
        return {"milliseconds": 1000 * seconds, "finite": finite}

    def measure(
        self, folder: str, plan: Sequence[Any], file: str, seconds: float, floats: bool, race: Mapping[str, Any]
    ) -> Reply:
        """Build a schedule of an operator as `file` within `seconds`, and `time` it with the arguments in `race`."""
        with locks.working(), deadline(seconds):
            schedule = DesignSpace(self._operator(folder), self._target).schedule(*plan)
            link(build(_callable(schedule.mod), self._target), file)
        return self.time(folder, file, floats, **race)

    def time(self, folder: str, file: str, floats: bool, against: Sequence[str], **race: Any) -> Reply:
        """Check a library's output, and time it beside the libraries in `against`. `race` goes to `racing.race`."""
        with locks.working():
            case = Case(Path(folder))
            case.load_inputs()
            runners = [case.runner(tvm.runtime.load_module(each)) for each in (file, *against)]
            harness.pin_threads()
            with deadline(2 + 3 * race["longest"]):
                result = runners[0]()
            if difference := case.difference(result, Tolerance(floats, jumps=False)):
                raise Failed("wrong-output", difference)
        return {"times": paired.race(runners, **race)}

    def export(self, source: str, recipe: Mapping[str, Any], records: Sequence[Any], database: str, file: str) -> Reply:
        """Write the tuning database, and build the library from its files, as the exported script does."""
        with locks.working(), deadline(STEP_SECONDS):
            written = ms.database.JSONDatabase(work_dir=database)
            for folder, plan, milliseconds in records:
                alone = self._operator(folder)
                trace = DesignSpace(alone, self._target).schedule(*plan).trace
                arguments = ms.arg_info.ArgInfo.from_prim_func(alone["main"])
                workload = written.commit_workload(alone)
                record = ms.database.TuningRecord(trace, workload, [milliseconds / 1000], self._target, arguments)
                written.commit_tuning_record(record)
            rebuilding.rebuild(source, Recipe(**recipe), database, file)
        return {}

    def answer(self, job: str, arguments: Mapping[str, Any]) -> Reply:
        """Run the named job. An error becomes the reply's outcome, unless it is the machine's fault."""
        owner, _, name = job.rpartition(".")
        try:
            return {"outcome": "ok", **getattr(self._others.get(owner, self), name)(**arguments)}
        except (MemoryError, Failed) as error:
            return {"outcome": getattr(error, "outcome", "memory"), "message": str(error) or "out of memory"}
        except Unusable as error:
            return {"outcome": "invalid", "message": str(error)}
        except (OSError, MachineFault):
            raise
        except Exception as error:  # TVM's errors have no common base class.
            if "No space left on device" in str(error):
                raise
            message = importing.gist(error)
            if name in ("check", "load"):
                message = f"is refused by TVM: {message}"
            return {"outcome": "invalid", "message": message}

    def _operator(self, folder: str) -> Any:
        return tvm.ir.load_json(Path(folder, MODULE).read_text())


if __name__ == "__main__":
    worker_loop.serve(Jobs(int(sys.argv[1])).answer, MEMORY)

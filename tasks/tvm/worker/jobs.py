"""The jobs of a worker, which imports TVM once and forks for each.

It keeps no state between them. Whatever must outlast a job is written to the folder that the job names.
"""

import contextlib
import hashlib
import json
import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np
import tvm
import tvm_ffi
from tvm import relax
from tvm.s_tir import meta_schedule as ms

from supersonic.protocol import MachineFault
from supersonic_tasks.common.process import locks
from supersonic_tasks.common.process.execution import Failed
from supersonic_tasks.common.process.worker_loop import Reply, deadline
from supersonic_tasks.common.timing import paired
from supersonic_tasks.common.tolerance import Tolerance
from supersonic_tasks.tvm.benchmarks import catalogue
from supersonic_tasks.tvm.export import checks, rebuild
from supersonic_tasks.tvm.export.libraries import build, features_of, link
from supersonic_tasks.tvm.export.recipe import Recipe
from supersonic_tasks.tvm.kernels import operations, sizes
from supersonic_tasks.tvm.lowering import kernel_calls, modules
from supersonic_tasks.tvm.lowering.block import sizes_of
from supersonic_tasks.tvm.measure import harness
from supersonic_tasks.tvm.measure.errors import Unusable, gist
from supersonic_tasks.tvm.measure.harness import Case
from supersonic_tasks.tvm.measure.isolation import STEP_SECONDS
from supersonic_tasks.tvm.metaschedule.sketches import DesignSpace
from supersonic_tasks.tvm.worker import kernel_jobs

MODULE = "module.json"
LEAST_TUNED_WORK = 1 << 18
"""Beside our kernels, an operator with fewer outputs and operations than this is left to LLVM."""
_OTHERS: Mapping[str, Callable[..., Reply]] = {
    each.__name__: each
    for each in (
        checks.repair,
        checks.expect,
        checks.tolerance,
        checks.trace,
        kernel_jobs.expect_kernel,
        kernel_jobs.measure_kernel,
    )
}
_TIMING = ("prepare", "reference", "measure", "time", "measure_kernel")
"""The jobs that take the machine's locks themselves, if they need any."""


def operators(module: Any, target: Any) -> list[tuple[str, Any, int]]:
    """Return each distinct operator's name, a module with it alone, and how often it is called."""
    if harness.is_graph(module):
        return [(str(t.task_name), t.mod, int(t.weight)) for t in ms.relax_integration.extract_tasks(module, target)]
    # A tuning database tells public functions apart by name too, so no two of them count as the same operator.
    return [(name.name_hint, ms.tune_context._normalize_mod(each), 1) for name, each in module.functions_items()]


def _callable(module: Any) -> Any:
    """Return an operator's module with its function exported as `main`, so that it can be called once built."""
    return tvm.IRModule({"main": module["main"].with_attr("global_symbol", "main")})


def _is_worth_tuning(module: Any) -> bool:
    """Return whether an operator is large, is more than a reshape, and has the fixed shape that MetaSchedule needs."""
    shapes = [sizes_of(each) for each in module["main"].params]
    if any(each is None or sizes.symbols(each) for each in shapes) or relax.analysis.has_reshape_pattern(
        module["main"]
    ):
        return False
    return max(math.prod(shapes[-1] or ()), tvm.s_tir.analysis.estimate_tir_flops(module)) >= LEAST_TUNED_WORK


class Jobs:
    """The jobs that the service can ask of a worker: its methods, and the functions in `_OTHERS`."""

    def __init__(self) -> None:
        self._target = kernel_jobs.target_here()

    def prepare(self) -> Reply:
        return {}

    def features(self, cpu: str) -> Reply:
        """Return the instruction sets of a processor whose code this machine can run."""
        if cpu not in tvm.target.codegen.llvm_get_cpu_archlist(self._target):
            raise Unusable("is no processor that LLVM knows, as it does x86-64-v3, haswell and cascadelake")
        wanted = features_of(modules.host(1, cpu))
        if lacking := ", ".join(sorted(wanted - features_of(modules.host(1)))):
            raise Unusable(f"has {lacking}, which this machine lacks, so its library could not be checked here")
        return {"features": sorted(wanted)}

    def load(self, source: str, recipe: Recipe, folder: str) -> Reply:
        """Import a program, list our kernels in it, and give each other operator with a design space a folder."""
        found: list[Reply] = []
        floats = False
        module = modules.load(source, recipe.shapes, self._target, recipe.own_kernels)
        if source.endswith(".py") or source.startswith(modules.BENCHMARK + catalogue.AS_SCRIPTS):
            harness.write_signature(module, Path(folder))
        kernels = {} if source.endswith(".py") else kernel_calls.called(module)
        for number, (name, alone, count) in enumerate(operators(module, self._target)):
            own = Path(folder, str(number))
            own.mkdir()
            floats |= any("float" in str(getattr(each.ty, "dtype", "")) for each in alone["main"].params)
            if recipe.own_kernels and not _is_worth_tuning(alone):
                continue
            try:
                types = list(map(np.dtype, harness.write_signature(_callable(alone), own)))
                if (alone["main"].attrs or {}).get("tirx.is_scheduled"):
                    continue
                sketches = list(map(asdict, DesignSpace(alone, self._target).sketches()))
            except Exception as error:
                found.append({"name": name, "refusal": gist(error)})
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
        weights = kernel_calls.weight_bytes(module) if kernels else 0
        listed = [(operations.to_json(each), count) for each, count in kernels.items()]
        return {"operators": found, "kernels": listed, "weight bytes": weights, "floats": floats or bool(kernels)}

    def reference(self, folder: str, signed: bool, source: str = "") -> Reply:
        """Build an operator or a whole script untuned, time it, and store its outputs as the expected ones."""
        with locks.working(), deadline(STEP_SECONDS):
            module = modules.load(source, {}, self._target) if source else _callable(self._operator(folder))
            file = f"{folder}/untuned-{signed}.so"
            link(build(module, self._target), file)
            case = Case(Path(folder), signed)
            run = case.runner(tvm.runtime.load_module(file))
        results = []
        with locks.alone(), deadline(STEP_SECONDS):
            seconds = paired.seconds_of(lambda: results.append(run()))
            finite = case.expect(results[0])
            for _ in range(min(20, int(0.1 / seconds))):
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
        """Check a library's output, and time it beside the libraries in `against`. `race` goes to `paired.race`."""
        with locks.working():
            case = Case(Path(folder))
            runners = [case.runner(tvm.runtime.load_module(each)) for each in (file, *against)]
        return harness.race(runners, lambda result: case.difference(result, Tolerance(floats, jumps=False)), **race)

    def export(self, source: str, recipe: Recipe, records: Sequence[Any], database: str, file: str) -> Reply:
        """Write the tuning database, and build the library from its files, as the exported script does."""
        written = ms.database.JSONDatabase(work_dir=database)
        for folder, plan, milliseconds in records:
            alone = self._operator(folder)
            trace = DesignSpace(alone, self._target).schedule(*plan).trace
            arguments = ms.arg_info.ArgInfo.from_prim_func(alone["main"])
            workload = written.commit_workload(alone)
            record = ms.database.TuningRecord(trace, workload, [milliseconds / 1000], self._target, arguments)
            written.commit_tuning_record(record)
        rebuild.build(source, recipe, database, file)
        return {}

    def answer(self, job: str, arguments: Mapping[str, Any]) -> Reply:
        """Run the named job. An error becomes the reply's outcome, unless it is the machine's fault."""
        if "recipe" in arguments:
            arguments = {**arguments, "recipe": Recipe(**arguments["recipe"])}
        try:
            with contextlib.ExitStack() as stack:
                if job not in _TIMING:
                    stack.enter_context(locks.working())
                    stack.enter_context(deadline(STEP_SECONDS))
                return {"outcome": "ok", **(_OTHERS.get(job) or getattr(self, job))(**arguments)}
        except (MemoryError, Failed) as error:
            return {"outcome": getattr(error, "outcome", "memory"), "message": str(error) or "out of memory"}
        except Unusable as error:
            return {"outcome": "invalid", "message": str(error)}
        except (OSError, MachineFault):
            raise
        except Exception as error:  # TVM's errors have no common base class.
            if "No space left on device" in str(error):
                raise
            message = gist(error)
            if job in ("repair", "load"):
                message = f"is refused by TVM: {message}"
            return {"outcome": "invalid", "message": message}

    def _operator(self, folder: str) -> Any:
        return tvm.ir.load_json(Path(folder, MODULE).read_text())

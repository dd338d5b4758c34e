"""Schedules a live pipeline with the shipped policy."""

import math
from collections.abc import Sequence
from typing import Any

from supersonic.protocol import BadInput
from supersonic_tasks.common.machine.host import Host
from supersonic_tasks.halide.autoscheduler import rollout
from supersonic_tasks.halide.frontend import signature
from supersonic_tasks.halide.pipeline import analysis, definitions
from supersonic_tasks.halide.pipeline.definitions import Function
from supersonic_tasks.halide.pipeline.ports import Port
from supersonic_tasks.halide.pipeline.version import require_extra
from supersonic_tasks.halide.schedule import any_size, printer
from supersonic_tasks.halide.schedule.calls import Schedule
from supersonic_tasks.halide.space.search_space import Space

MAX_FUNCS = 1000
THREADS = 16
"""The default of Halide's own autoschedulers. That of this machine would make a build depend on where it runs."""


def autoschedule(pipeline: Any, target: Any = "host", threads: int = THREADS) -> str:
    """Schedule a `Func` or a `Pipeline` in place, for a `Target` or its name, and for so many threads.

    The same pipeline, target and threads always give the same schedule. It is returned as the source of a Python
    module with a function `schedule(pipeline)`. After `BadInput`, the pipeline is as it was.
    """
    schedule = applied(pipeline, str(target), threads)
    return printer.python(schedule, f"Call schedule() on the unscheduled pipeline.\nFor {threads} threads on {target}.")


def applied(pipeline: Any, target: str, threads: int) -> Schedule:
    require_extra()
    import halide as hl

    if not isinstance(pipeline, hl.Func | hl.Pipeline) or not pipeline.defined():
        raise BadInput(f"autoschedule takes a Func or a Pipeline that is defined, and got {pipeline!r}")
    host = _host(target, threads)
    try:
        pipeline = hl.Pipeline(pipeline) if isinstance(pipeline, hl.Func) else pipeline
        functions, ports = _read(pipeline)
        space = Space(analysis.analyse(functions, ports), host)
    except BadInput as problem:
        raise BadInput(f"the pipeline {problem}") from None
    schedule = any_size.unchecked(space.schedule(rollout.plan(space)), functions, analysis.estimated(ports))
    printer.run(printer.python(schedule), pipeline)
    return schedule


def _host(name: str, threads: int) -> Host:
    import halide as hl

    if type(threads) is not int or threads < 1:
        raise BadInput(f"the threads must be a whole number above 0, not {threads!r}")
    if not hl.Target.validate_target_string(name):
        raise BadInput(f"'{name}' is not a target of Halide's")
    target = hl.Target(name)
    if target.has_gpu_feature() or target.has_feature(hl.TargetFeature.HVX) or target.arch == hl.TargetArch.Hexagon:
        raise BadInput(f"the target {name} has a GPU or Hexagon, and SuperSonic schedules for CPUs only")
    vector_bytes = 4 * target.natural_vector_size(hl.Float(32))
    return Host.usual(threads, vector_bytes, "aarch64" if (target.arch, target.bits) == (hl.TargetArch.ARM, 64) else "")


def _read(pipeline: Any) -> tuple[list[Function], list[Port]]:
    """Return the Funcs, producers first, and the ports whose estimates or layout matter."""
    import halide as hl

    content, parameters = hl.serialize_pipeline(pipeline, get_params=True)
    functions = {each.name: each for each in definitions.read(bytes(content))}
    if len(functions) > MAX_FUNCS:
        raise BadInput(f"has {len(functions)} Funcs, and may have up to {MAX_FUNCS}: divide it into several")
    if names := [each.name for each in functions.values() if each.arranged and not each.extern]:
        raise BadInput(f"has a schedule for {_quoted(names)}: leave out all but compute_root and bound")
    ordered = [functions[pipeline.get_func(number).name()] for number in range(len(functions))]
    ports = signature.described(pipeline, ordered, parameters, [], {})
    steering = {each.partition(".")[0] for each in any_size.steering(ordered, ordered, analysis.estimated(ports))}
    needed = [each for each in ports if each.kind == "output" or each.name in steering]
    if names := [each.name for each in needed if math.isnan(each.value) or not all(each.extents)]:
        raise BadInput(f"lacks estimates for {_quoted(names)}: call set_estimates, or set_estimate for a scalar")
    return ordered, [each for each in ports if each in needed or each.any_layout]


def _quoted(names: Sequence[str]) -> str:
    return ", ".join(f"'{each}'" for each in dict.fromkeys(names))

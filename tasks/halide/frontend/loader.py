"""Runs a user's file, in a process of its own, and leaves its pipeline serialised in a folder.

    python -m supersonic_tasks.halide.frontend.loader SOURCE FOLDER SETTINGS [scheduled]

SOURCE is a file, or `benchmark:NAME`, and SETTINGS are the task's, as JSON. Exit status 2 means bad input, and the
file `error` in FOLDER says why. A generator is run a second time, with `scheduled`, for its own schedule. That needs a
fresh process, so that Halide numbers its names alike.
"""

import json
import os
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import halide as hl

from supersonic.protocol import BadInput
from supersonic_tasks.halide.frontend import signature, sources
from supersonic_tasks.halide.pipeline import bindings, definitions, edits, ports
from supersonic_tasks.halide.pipeline.ports import Port

_AUTOSCHEDULER = "SuperSonic"
"""When its context names an autoscheduler, a generator sets its estimates and leaves its own schedule out."""


def main(source: str, folder: Path, settings: Mapping[str, str]) -> bool:
    """Write the unscheduled pipeline, its ports and its Funcs' names, producers first. Return if it is a generator."""
    built, order = sources.pipeline_in(source, folder, settings, _AUTOSCHEDULER)
    if order is None and settings["parameter"]:
        raise BadInput("is no generator, so it takes no --parameter")
    pipeline, content, parameters = _serialised(built)
    functions, given = definitions.read(content), ports.estimates(settings["estimate"])
    described = signature.complete(signature.described(pipeline, functions, parameters, order or [], given))
    if _keep_schedule(folder, content):
        pipeline = hl.deserialize_pipeline(edits.without_schedule(content, content), parameters)
    _write(folder, pipeline, described)
    return order is not None


def add_schedule(source: str, folder: Path, settings: Mapping[str, str]) -> None:
    """Write a generator's pipeline as it is without an autoscheduler, if it then has a schedule.

    Its callers know that pipeline, so the one to tune takes its inputs, its constraints and its bounds.
    """
    built, order = sources.pipeline_in(source, folder, settings, "")
    own, content, parameters = _serialised(built)
    _keep_schedule(folder, content)
    first = ports.load(folder)
    its_own = signature.described(own, definitions.read(content), parameters, order or [], {})
    described = [signature.estimated_as(each, first) for each in its_own]
    described[:0] = [each for each in first if all(each.name != other.name for other in described)]
    tuned = hl.deserialize_pipeline(edits.without_schedule((folder / ports.PIPELINE).read_bytes(), content))
    buffers = (each.parameter() for func in tuned.outputs() for each in func.output_buffers())
    outputs = ([each for each in listed if each.kind == "output"] for listed in (first, described))
    for buffer, before, port in zip(buffers, *outputs, strict=True):
        if before.fixed != port.fixed:
            bindings.constrain(buffer, port.fixed)
    _write(folder, tuned, signature.complete(described))


def _serialised(built: Any) -> tuple[Any, bytes, Mapping[str, Any]]:
    if not isinstance(built, hl.Func | hl.Pipeline):
        raise BadInput(f"has a pipeline() that returns {type(built).__name__}, and not a Func or a Pipeline")
    if not built.defined():
        raise BadInput("has a pipeline() that returns a Func with no definition")
    pipeline = hl.Pipeline(built) if isinstance(built, hl.Func) else built
    content, parameters = hl.serialize_pipeline(pipeline, get_params=True)
    return pipeline, bytes(content), parameters


def _keep_schedule(folder: Path, content: bytes) -> bool:
    """Write a pipeline as the user's own if it has a schedule, and return whether it has."""
    if scheduled := any(each.scheduled for each in definitions.read(content)):
        (folder / ports.SCHEDULED).write_bytes(content)
    return scheduled


def _write(folder: Path, pipeline: Any, described: Sequence[Port]) -> None:
    content = bytes(hl.serialize_pipeline(pipeline))
    ports.save(folder, described)
    (folder / ports.PIPELINE).write_bytes(content)
    names = (pipeline.get_func(number).name() for number in range(len(definitions.read(content))))
    (folder / ports.ORDER).write_text("\n".join(names))


if __name__ == "__main__":
    _, source, folder, settings, *scheduled = sys.argv
    try:
        if scheduled:
            add_schedule(source, Path(folder), json.loads(settings))
        elif main(source, Path(folder), json.loads(settings)):
            os.execv(sys.executable, [*sys.orig_argv, "scheduled"])
    except (BadInput, hl.HalideError) as problem:
        prefix = "" if isinstance(problem, BadInput) else "is refused by Halide: "
        Path(folder, ports.ERROR).write_text(prefix + " ".join(str(problem).split()))
        sys.exit(2)

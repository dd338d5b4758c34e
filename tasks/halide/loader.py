"""Runs a user's file, in a process of its own, and leaves its pipeline serialised in a folder.

    python -m supersonic_tasks.halide.loader SOURCE FOLDER SETTINGS [scheduled]

SOURCE is a file, or `benchmark:NAME`, and SETTINGS are the task's, as JSON. Exit status 2 means bad input, and the
file `error` in FOLDER says why. A generator is run a second time, with `scheduled`, for its own schedule. That needs a
fresh process, so that Halide numbers its names alike.
"""

import json
import math
import os
import re
import runpy
import sys
import traceback
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import halide as hl

from supersonic.protocol import BadInput
from supersonic_tasks.halide import bindings, generators, ports, serialized, stripping
from supersonic_tasks.halide.ports import Port

Estimates = Mapping[str, Sequence[float]]
Loaded = tuple[Any, list[str] | None]
"""A pipeline and, if it comes from a generator, its arguments' names in order."""
_AUTOSCHEDULER = "SuperSonic"
"""When its context names an autoscheduler, a generator sets its estimates and leaves its own schedule out."""
_NOT_HALIDE = "is not an .hlpipe file that Halide 21 can read"


def _from_python(path: str, generator: str, parameters: Mapping[str, str], autoscheduler: str) -> Loaded:
    sys.path.insert(0, str(Path(path).parent))
    sys.argv = [path]
    names = runpy.run_path(path)
    classes = {
        each._halide_registered_name: each
        for each in names.values()
        if isinstance(each, type) and issubclass(each, hl.Generator) and hasattr(each, "_halide_registered_name")
    }
    if callable(names.get("pipeline")) and not generator:
        return names["pipeline"](), None
    if not (classes or generator):
        raise BadInput("defines neither pipeline() nor a generator")
    # `_build_pipeline` is private, which is one reason why Halide's version is pinned.
    with hl.GeneratorContext(hl.get_host_target(), hl.AutoschedulerParams(autoscheduler)):
        built = classes[generators.chosen(generator, list(classes))](generator_params=dict(parameters))
        return built._build_pipeline(), [each.name for each in built._get_arginfos()]


def _from_source(source: str, folder: Path, settings: Mapping[str, str], autoscheduler: str) -> Loaded:
    parameters = ports.parameters(settings["parameter"])
    if source.startswith("benchmark:"):
        from supersonic_tasks.halide.benchmarks import catalogue

        return catalogue.build(source.removeprefix("benchmark:")), None
    if source.endswith(generators.SUFFIXES):
        made = generators.Generator(Path(source), folder, settings["generator"], settings["cflags"], parameters)
        return made.pipeline(autoscheduler)
    if source.endswith(".hlpipe"):
        try:
            serialized.read(content := Path(source).read_bytes())  # Halide would crash on a damaged file.
            return bindings.deserialised(content)[0], None
        except (serialized.Damaged, hl.HalideError) as error:
            raise BadInput(f"{_NOT_HALIDE}: {error}") from error
    try:
        return _from_python(source, settings["generator"], parameters, autoscheduler)
    except BadInput:
        raise
    except (Exception, SystemExit) as error:
        lines = [each.lineno for each in traceback.extract_tb(error.__traceback__) if each.filename == source]
        where = f" at line {lines[-1]}" if lines else ""
        raise BadInput(f"raised {type(error).__name__}{where}: {error}") from error


def _number(expression: Any) -> Any:
    """Return the value of a constant expression, or else `None`. The bindings reveal it only through `repr`."""
    if not expression.defined():
        return None
    found = re.fullmatch(r"<halide.Expr of type \w+: (?:\(\w+\))?(-?\d+)(\.\d*)?(e[-+]?\d+)?[fh]?>", repr(expression))
    if not found:
        return None
    whole, fraction, exponent = found.groups("")
    return float(whole + fraction + exponent) if fraction or exponent else int(whole)


def _type(kind: Any) -> str:
    if kind.is_handle() or kind.is_bfloat():
        raise BadInput(f"has an input or output of type {kind}, for which no test data can be made")
    return "bool" if kind.is_bool() else f"{kind.code().name.lower()}{kind.bits()}"


def _buffer(name: str, kind: str, parameter: Any, known: Sequence[Any], given: Estimates) -> Port:
    """Describe a buffer. A dimension that has no size gets the extent 0.

    Sizes come from the first of these that has them: `given` (the user's --estimate), the parameter's constraints,
    `known` (an output Func's estimates), and the parameter's estimates.
    """
    fixed = []
    bounds: list[tuple[Any, Any]] = []
    for d in range(parameter.dimensions()):
        low = _number(parameter.min_constraint(d))
        extent = _number(parameter.extent_constraint(d))
        fixed.append([low, extent, _number(parameter.stride_constraint(d))])
        of_func = known[d] if known else (None, None)
        of_parameter = _number(parameter.min_constraint_estimate(d)), _number(parameter.extent_constraint_estimate(d))
        estimate = next((each for each in (of_func, of_parameter) if None not in each), (0, 0))
        bounds.append((estimate[0] if low is None else low, extent or estimate[1]))
    if name in given:
        if len(given[name]) != len(bounds) or not all(isinstance(each, int) and each > 0 for each in given[name]):
            raise BadInput(f"has {len(bounds)} dimensions in '{name}': --estimate needs a size above zero for each")
        bounds = [(low, size) for (low, _), size in zip(bounds, given[name], strict=True)]
    mins, extents = [low for low, _ in bounds], [extent for _, extent in bounds]
    return Port(name, kind, _type(parameter.type()), mins, extents, fixed=fixed)


def _ports(
    pipeline: Any, content: bytes, parameters: Mapping[str, Any], order: list[str], given: Estimates
) -> list[Port]:
    """Return the pipeline's inputs and then its outputs. A scalar without an estimate is NaN."""
    found = []
    definitions = {each.name: each for each in serialized.read(content)}
    names = [each.name for each in pipeline.infer_arguments() if each.name in parameters]
    for name in sorted(names, key=lambda name: order.index(name) if name in order else len(order)):
        parameter = parameters[name]
        if parameter.is_buffer():
            found.append(_buffer(name, "input", parameter, (), given))
            continue
        stated = [*given.get(name, ()), _number(parameter.estimate()), _number(parameter.default_value())]
        value = next((each for each in stated if each is not None), math.nan)
        found.append(Port(name, "scalar", _type(parameter.type()), value=value))
    for func in pipeline.outputs():
        known = definitions[func.name()].estimates
        found += [_buffer(func.name(), "output", each.parameter(), known, given) for each in func.output_buffers()]
    for name in given.keys() - {each.name for each in found}:
        raise BadInput(f"has no input or output '{name}'. It has: {', '.join(each.name for each in found)}")
    return found


def _complete(found: list[Port]) -> list[Port]:
    """Return the ports. Raise `BadInput` if any lacks an estimate."""
    missing = [f"{each.name}=VALUE" for each in found if math.isnan(each.value)]
    sizeless = [each for each in found if not all(each.extents)]
    # The buffers of a tuple-valued output share one name, so drop the repeats.
    missing += dict.fromkeys(f"{each.name}={'x'.join('WHCNDEFG'[: len(each.extents)])}" for each in sizeless)
    if missing:
        flags = " ".join(f"--estimate {each}" for each in missing)
        raise BadInput(f"lacks estimates: call set_estimates, or give {flags}")
    return found


def main(source: str, folder: Path, settings: Mapping[str, str]) -> bool:
    """Write the unscheduled pipeline, its ports and its Funcs' names, producers first. Return if it is a generator."""
    built, order = _from_source(source, folder, settings, _AUTOSCHEDULER)
    if order is None and settings["parameter"]:
        raise BadInput("is no generator, so it takes no --parameter")
    pipeline, content, parameters = _serialised(built)
    described = _complete(_ports(pipeline, content, parameters, order or [], ports.estimates(settings["estimate"])))
    if any(each.scheduled for each in serialized.read(content)):
        (folder / ports.SCHEDULED).write_bytes(content)
        pipeline = hl.deserialize_pipeline(stripping.without_schedule(content, stripping.bounded(content)), parameters)
    _write(folder, pipeline, described)
    return order is not None


def add_schedule(source: str, folder: Path, settings: Mapping[str, str]) -> None:
    """Write a generator's pipeline as it is without an autoscheduler, if it then has a schedule.

    That is the one which its callers know. So the pipeline to tune takes its inputs, its constraints and its bounds.
    """
    built, order = _from_source(source, folder, settings, "")
    own, content, parameters = _serialised(built)
    if not any(each.scheduled for each in serialized.read(content)):
        return
    (folder / ports.SCHEDULED).write_bytes(content)
    first = ports.load(folder)
    described = [_estimated_as(each, first) for each in _ports(own, content, parameters, order or [], {})]
    described[:0] = [each for each in first if all(each.name != other.name for other in described)]
    tuned = hl.deserialize_pipeline(
        stripping.without_schedule((folder / ports.PIPELINE).read_bytes(), stripping.bounded(content))
    )
    buffers = (each.parameter() for func in tuned.outputs() for each in func.output_buffers())
    outputs = ([each for each in listed if each.kind == "output"] for listed in (first, described))
    for buffer, before, port in zip(buffers, *outputs, strict=True):
        if before.fixed != port.fixed:
            bindings.constrain(buffer, port.fixed)
    _write(folder, tuned, _complete(described))


def _estimated_as(port: Port, first: Sequence[Port]) -> Port:
    """Give a port the estimates of its namesake, where its constraints allow. A new scalar needs none."""
    known = next((each for each in first if each.name == port.name), port)
    mins = [low if fixed is None else fixed for low, (fixed, _, _) in zip(known.mins, port.fixed, strict=True)]
    extents = [fixed or extent for extent, (_, fixed, _) in zip(known.extents, port.fixed, strict=True)]
    return replace(port, mins=mins, extents=extents, value=known.value if math.isfinite(known.value) else 0)


def _serialised(built: Any) -> tuple[Any, bytes, Mapping[str, Any]]:
    if not isinstance(built, hl.Func | hl.Pipeline):
        raise BadInput(f"has a pipeline() that returns {type(built).__name__}, and not a Func or a Pipeline")
    if not built.defined():
        raise BadInput("has a pipeline() that returns a Func with no definition")
    pipeline = hl.Pipeline(built) if isinstance(built, hl.Func) else built
    content, parameters = hl.serialize_pipeline(pipeline, get_params=True)
    return pipeline, bytes(content), parameters


def _write(folder: Path, pipeline: Any, described: Sequence[Port]) -> None:
    content = bytes(hl.serialize_pipeline(pipeline))
    ports.save(folder, described)
    (folder / ports.PIPELINE).write_bytes(content)
    names = (pipeline.get_func(number).name() for number in range(len(serialized.read(content))))
    (folder / "order").write_text("\n".join(names))


if __name__ == "__main__":
    _, source, folder, settings, *scheduled = sys.argv
    try:
        if scheduled:
            add_schedule(source, Path(folder), json.loads(settings))
        elif main(source, Path(folder), json.loads(settings)):
            os.execv(sys.executable, [*sys.orig_argv, "scheduled"])
    except (BadInput, hl.HalideError) as problem:
        prefix = "" if isinstance(problem, BadInput) else "is refused by Halide: "
        Path(folder, "error").write_text(prefix + " ".join(str(problem).split()))
        sys.exit(2)

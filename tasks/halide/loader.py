"""Runs a user's file, in a process of its own, and leaves its pipeline serialised in a folder.

    python -m supersonic_tasks.halide.loader SOURCE FOLDER ESTIMATES GENERATOR

SOURCE is a file, or `benchmark:NAME`. Exit status 2 means bad input, and the folder's `error` names it.
"""

import re
import runpy
import sys
import traceback
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import halide as hl

from supersonic.protocol import BadInput
from supersonic.protocol.errors import suggestion
from supersonic_tasks.halide import ports, serialized
from supersonic_tasks.halide.ports import Port

Estimates = Mapping[str, Sequence[float]]
_NOT_HALIDE = "is not an .hlpipe file that Halide 21 can read"


def _from_python(path: str, generator: str) -> tuple[Any, list[str]]:
    """The pipeline, and the order of its arguments if it has one."""
    sys.path.insert(0, str(Path(path).parent))
    sys.argv = [path]
    names = runpy.run_path(path)
    classes = {
        each._halide_registered_name: each
        for each in names.values()
        if isinstance(each, type) and issubclass(each, hl.Generator) and hasattr(each, "_halide_registered_name")
    }
    if callable(names.get("pipeline")) and not generator:
        return names["pipeline"](), []
    if generator and generator not in classes:
        raise BadInput(f"has no generator '{generator}'.{suggestion(generator, classes)}")
    if not generator and len(classes) != 1:
        several = f"has several generators: choose one of {', '.join(classes)} with --generator"
        raise BadInput(several if classes else "defines neither pipeline() nor a generator")
    # Told of an autoscheduler, a generator sets its estimates and leaves its own schedule out. The method that
    # builds the pipeline is private, which is one reason why Halide's version is exact.
    with hl.GeneratorContext(hl.get_host_target(), hl.AutoschedulerParams("SuperSonic")):
        built = classes[generator or next(iter(classes))]()
        return built._build_pipeline(), [each.name for each in built._get_arginfos()]


def _built(source: str, generator: str) -> tuple[Any, list[str]]:
    if source.startswith("benchmark:"):
        from supersonic_tasks.halide.benchmarks import catalogue

        return catalogue.build(source.removeprefix("benchmark:")), []
    if source.endswith(".hlpipe"):
        content = Path(source).read_bytes()
        try:
            serialized.read(content)  # Halide trusts the file's offsets, and would crash on a damaged one.
            return hl.deserialize_pipeline(content), []
        except (serialized.Damaged, hl.HalideError) as error:
            raise BadInput(f"{_NOT_HALIDE}: {error}") from error
    try:
        return _from_python(source, generator)
    except BadInput:
        raise
    except (Exception, SystemExit) as error:
        lines = [each.lineno for each in traceback.extract_tb(error.__traceback__) if each.filename == source]
        where = f" at line {lines[-1]}" if lines else ""
        raise BadInput(f"raised {type(error).__name__}{where}: {error}") from error


def _number(expression: Any) -> Any:
    """The value of a constant, else `None`."""
    if not expression.defined():
        return None
    found = re.fullmatch(r"<halide.Expr of type \w+: (?:\(\w+\))?(-?\d+)(\.\d*)?(e[-+]?\d+)?[fh]?>", repr(expression))
    return found and (float("".join(found.groups(""))) if found[2] or found[3] else int(found[1]))


def _type(kind: Any) -> str:
    if kind.is_handle() or kind.is_bfloat():
        raise BadInput(f"has an input or output of type {kind}, for which no test data can be made")
    return "bool" if kind.is_bool() else f"{kind.code().name.lower()}{kind.bits()}"


def _buffer(name: str, kind: str, parameter: Any, known: Sequence[Any], given: Estimates) -> Port:
    fixed, bounds = [], []
    for d in range(parameter.dimensions()):
        constraints = parameter.min_constraint(d), parameter.extent_constraint(d), parameter.stride_constraint(d)
        estimates = parameter.min_constraint_estimate(d), parameter.extent_constraint_estimate(d)
        fixed.append([_number(each) for each in constraints])
        choices = known[d] if known else (None, None), tuple(map(_number, estimates)), (fixed[d][0] or 0, fixed[d][1])
        bounds.append(next((each for each in choices if None not in each), (0, 0)))
    if name in given:
        if len(given[name]) != len(bounds) or not all(isinstance(each, int) and each > 0 for each in given[name]):
            raise BadInput(f"has {len(bounds)} dimensions in '{name}': --estimate needs a size above zero for each")
        bounds = [(low, size) for (low, _), size in zip(bounds, given[name], strict=True)]
    return Port(name, kind, _type(parameter.type()), [b[0] for b in bounds], [b[1] for b in bounds], fixed=fixed)


def _ports(
    pipeline: Any, content: bytes, parameters: Mapping[str, Any], order: list[str], given: Estimates
) -> list[Port]:
    found, missing = [], []
    names = [each.name for each in pipeline.infer_arguments() if each.name in parameters]
    for name in sorted(names, key=lambda name: order.index(name) if name in order else len(order)):
        parameter = parameters[name]
        if parameter.is_buffer():
            found.append(_buffer(name, "input", parameter, (), given))
            continue
        stated = [*given.get(name, ()), _number(parameter.estimate()), _number(parameter.default_value())]
        value = next((each for each in stated if each is not None), None)
        missing += [f"{name}=VALUE"] * (value is None)
        found.append(Port(name, "scalar", _type(parameter.type()), value=value or 0))
    definitions = {each.name: each for each in serialized.read(content)}
    for func in pipeline.outputs():
        known = definitions[func.name()].estimates
        found += [_buffer(func.name(), "output", each.parameter(), known, given) for each in func.output_buffers()]
    for name in given.keys() - {each.name for each in found}:
        raise BadInput(f"has no input or output '{name}'. It has: {', '.join(each.name for each in found)}")
    sizeless = [each for each in found if not all(each.extents)]
    missing += dict.fromkeys(f"{each.name}={'x'.join('WHCNDEFG'[: len(each.extents)])}" for each in sizeless)
    if missing:
        flags = " ".join(f"--estimate {each}" for each in missing)
        raise BadInput(f"lacks estimates: call set_estimates, or give {flags}")
    return found


def main(source: str, folder: Path, estimates: str, generator: str) -> None:
    built, order = _built(source, generator)
    if not isinstance(built, hl.Func | hl.Pipeline):
        raise BadInput(f"has a pipeline() that returns {type(built).__name__}, and not a Func or a Pipeline")
    if not built.defined():
        raise BadInput("has a pipeline() that returns a Func with no definition")
    pipeline = hl.Pipeline(built) if isinstance(built, hl.Func) else built
    content, parameters = hl.serialize_pipeline(pipeline, get_params=True)
    definitions = serialized.read(content)
    for each in definitions:
        if each.extern:
            raise BadInput(f"has the extern stage '{each.name}', which cannot be run here: make its result an input")
        if each.scheduled:
            raise BadInput(f"is already scheduled ('{each.name}' is): leave the schedule out; `bound` may stay")
    ports.save(folder, _ports(pipeline, content, parameters, order, ports.estimates(estimates)))
    (folder / ports.PIPELINE).write_bytes(content)
    (folder / "order").write_text("\n".join(pipeline.get_func(number).name() for number in range(len(definitions))))


if __name__ == "__main__":
    _, given, place, sizes, chosen = sys.argv
    try:
        main(given, Path(place), sizes, chosen)
    except (BadInput, hl.HalideError) as problem:
        prefix = "" if isinstance(problem, BadInput) else "is refused by Halide: "
        Path(place, "error").write_text(prefix + " ".join(str(problem).split()))
        sys.exit(2)

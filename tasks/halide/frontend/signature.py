"""Describes the inputs and outputs of a live pipeline as ports, with their estimates and constraints."""

import math
import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from supersonic.protocol import BadInput
from supersonic_tasks.halide.pipeline.definitions import Function
from supersonic_tasks.halide.pipeline.ports import Port

Estimates = Mapping[str, Sequence[float]]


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


def described(
    pipeline: Any, functions: Sequence[Function], parameters: Mapping[str, Any], order: list[str], given: Estimates
) -> list[Port]:
    """Return the pipeline's inputs and then its outputs. A scalar without an estimate is NaN."""
    found = []
    estimated = {each.name: each.estimates for each in functions}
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
        known = estimated[func.name()]
        found += [_buffer(func.name(), "output", each.parameter(), known, given) for each in func.output_buffers()]
    for name in given.keys() - {each.name for each in found}:
        raise BadInput(f"has no input or output '{name}'. It has: {', '.join(each.name for each in found)}")
    return found


def complete(found: list[Port]) -> list[Port]:
    """Return the ports. Raise `BadInput` if any lacks an estimate, or cannot be filled with test data."""
    for port in (each for each in found if each.type.startswith(("handle", "bfloat"))):
        raise BadInput(f"has an input or output of type {port.type}, for which no test data can be made")
    missing = [f"{each.name}=VALUE" for each in found if math.isnan(each.value)]
    sizeless = [each for each in found if not all(each.extents)]
    # The buffers of a tuple-valued output share one name, so drop the repeats.
    missing += dict.fromkeys(f"{each.name}={'x'.join('WHCNDEFG'[: len(each.extents)])}" for each in sizeless)
    if missing:
        flags = " ".join(f"--estimate {each}" for each in missing)
        raise BadInput(f"lacks estimates: call set_estimates, or give {flags}")
    return found


def estimated_as(port: Port, first: Sequence[Port]) -> Port:
    """Give a port the estimates of its namesake, where its constraints allow. A new scalar needs none."""
    known = next((each for each in first if each.name == port.name), port)
    mins = [low if fixed is None else fixed for low, (fixed, _, _) in zip(known.mins, port.fixed, strict=True)]
    extents = [fixed or extent for extent, (_, fixed, _) in zip(known.extents, port.fixed, strict=True)]
    return replace(port, mins=mins, extents=extents, value=known.value if math.isfinite(known.value) else 0)

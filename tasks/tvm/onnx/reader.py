"""Reads an ONNX file, and gives each axis of its inputs a size or a range."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import onnx
from google.protobuf.message import DecodeError
from onnx import external_data_helper, inliner

from supersonic_tasks.tvm.kernels import sizes
from supersonic_tasks.tvm.measure.errors import Unusable, gist
from supersonic_tasks.tvm.onnx import graphs
from supersonic_tasks.tvm.onnx.options import RANGE, Shapes


def read(path: Path, shapes: Shapes, examples: Shapes) -> onnx.ModelProto:
    """An input's shape comes from `shapes`, or else from `examples`."""
    if path.stat().st_size > onnx.checker.MAXIMUM_PROTOBUF:
        raise Unusable("is too large: an ONNX file holds at most 2 GB, and further weights go in a file beside it")
    try:
        model = onnx.load(path, "protobuf", load_external_data=False)
    except DecodeError as error:
        cause = "is nested too deeply" if "MaxDepth" in str(error) else "is not an ONNX model, or is cut short"
        raise Unusable(cause) from None
    if not (model.graph.output and model.opset_import):
        raise Unusable("is not a whole ONNX model: it has no outputs or no operator set")
    outside = [each for each in model.graph.initializer if external_data_helper.uses_external_data(each)]
    for location in sorted({external_data_helper.ExternalDataInfo(each).location for each in outside}):
        if not (path.parent / location).is_file():
            raise Unusable(f"keeps its weights in {location}, which is not beside it")
    try:
        external_data_helper.load_external_data_for_model(model, str(path.parent))
    except (onnx.checker.ValidationError, ValueError) as error:
        raise Unusable(f"has external weights that cannot be read: {gist(error)}") from None
    graphs.fix_shapes(model, _input_shapes(model, shapes, examples))
    model = inliner.inline_local_functions(model) if model.functions else model
    return model


def _input_shapes(model: onnx.ModelProto, shapes: Shapes, examples: Shapes) -> Shapes:
    """Return the shape of each input. `shapes` has the user's --shape values, for inputs and for named axes.

    Each range becomes a symbol of `sizes.py`, which the axes of one name share.
    """
    inputs = {each.name: each.type.tensor_type for each in graphs.inputs(model)}
    given = {name: each[0] for name, each in shapes.items() if len(each) == 1 and name not in inputs}
    for name, kind in inputs.items():
        if name in shapes and kind.HasField("shape"):
            if not _fits(shapes[name], kind):
                raise Unusable(f"has an input '{name}' of shape {_written(kind)}, which --shape contradicts")
            given |= {axis.dim_param: n for axis, n in zip(kind.shape.dim, shapes[name], strict=True) if axis.dim_param}
    for named in (each.dim_param for kind in inputs.values() for each in kind.shape.dim if "+" in each.dim_param):
        if all(term.isdigit() or term in given for term in named.replace(" ", "").split("+")):
            given.setdefault(named, named.replace(" ", ""))
    for name, kind in inputs.items():
        for axis, size in zip(kind.shape.dim, examples.get(name, ()), strict=False):
            given.setdefault(axis.dim_param, size)
    given.pop("", None)
    axes = {axis.dim_param for kind in inputs.values() for axis in kind.shape.dim}
    unknown = ", ".join(f"'{name}'" for name in shapes if name not in inputs and name not in axes)
    hint = f" (it has no input or axis {unknown})" if unknown else ""
    symbols: dict[object, str] = {}

    def resolved(size: int | str, axis: object) -> int | str:
        if isinstance(size, int) or sizes.range_of(size):
            return size
        if ends := RANGE.fullmatch(size):
            low, high = map(int, ends.groups())
            return low if low == high else symbols.setdefault((axis, size), f"n{len(symbols)}_{low}_{high}")
        terms = []
        for term in size.split("+"):
            if not (term.isdigit() or sizes.range_of(term) or (term in axes and "+" not in str(given.get(term, "+")))):
                raise Unusable(f"has no axis '{term}' with a size or a range of its own, for the sum {size} in --shape")
            terms.append(str(resolved(given[term], term)) if term in axes and term in given else term)
        return sum(map(int, terms)) if all(map(str.isdigit, terms)) else "+".join(terms)

    def shape(name: str) -> Iterator[int | str]:
        example = examples.get(name)
        if not inputs[name].HasField("shape"):
            if example is not None:
                yield from example
                return
            raise Unusable(f"has an input '{name}' of unknown shape: give --shape {name}=AxB...{hint}")
        for number, axis in enumerate(inputs[name].shape.dim):
            size = axis.dim_value if axis.dim_value > 0 else given.get(axis.dim_param)
            if size is None and example is not None:
                size = example[number] if number < len(example) else 1  # Too few axes are named later.
            if size is None:
                which = f"'{axis.dim_param}'" if axis.dim_param else number
                remedy = f"give --shape {name}={_written(inputs[name])}, with numbers or ranges{hint}"
                raise Unusable(f"has a dynamic axis {which} in its input '{name}': {remedy}")
            yield size

    def axis_of(name: str, number: int) -> object:
        named = inputs[name].shape.dim[number].dim_param if inputs[name].shape.dim else ""
        return named if named.strip("?") else (name, number)

    return {
        name: [resolved(size, axis_of(name, at)) for at, size in enumerate(shapes.get(name) or shape(name))]
        for name in inputs
    }


def _fits(shape: Sequence[int | str], kind: Any) -> bool:
    """Return whether a shape has a tensor type's rank, and its size along each axis that is not dynamic."""
    axes = kind.shape.dim
    if len(shape) != len(axes):
        return False
    return all(axis.dim_value <= 0 or axis.dim_value == size for axis, size in zip(axes, shape, strict=True))


def _written(kind: Any) -> str:
    """Write a tensor type's shape as --shape takes it, with N for a dynamic axis."""
    return "x".join(str(axis.dim_value) if axis.dim_value > 0 else "N" for axis in kind.shape.dim)

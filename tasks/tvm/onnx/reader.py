"""Reads an ONNX file, and gives each of its inputs a fixed shape."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import onnx
from google.protobuf.message import DecodeError
from onnx import external_data_helper

from supersonic_tasks.tvm.measure.errors import Unusable, gist
from supersonic_tasks.tvm.onnx import graphs
from supersonic_tasks.tvm.onnx.options import Shapes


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
    return model


def _input_shapes(model: onnx.ModelProto, shapes: Shapes, examples: Shapes) -> Shapes:
    """Return a fixed shape for each input. `shapes` has the user's --shape values, for inputs and for named axes."""
    inputs = {each.name: each.type.tensor_type for each in graphs.inputs(model)}
    sizes = {name: given[0] for name, given in shapes.items() if len(given) == 1 and name not in inputs}
    for name, kind in inputs.items():
        if name in shapes and kind.HasField("shape"):
            if not _fits(shapes[name], kind):
                raise Unusable(f"has an input '{name}' of shape {_written(kind)}, which --shape contradicts")
            sizes |= {axis.dim_param: n for axis, n in zip(kind.shape.dim, shapes[name], strict=True) if axis.dim_param}
    for name, kind in inputs.items():
        for axis, size in zip(kind.shape.dim, examples.get(name, ()), strict=False):
            sizes.setdefault(axis.dim_param, size)
    sizes.pop("", None)
    axes = {axis.dim_param for kind in inputs.values() for axis in kind.shape.dim}
    unknown = ", ".join(f"'{name}'" for name in shapes if name not in inputs and name not in axes)
    hint = f" (it has no input or axis {unknown})" if unknown else ""

    def shape(name: str) -> Iterator[int]:
        example = examples.get(name)
        if not inputs[name].HasField("shape"):
            if example is not None:
                yield from example
                return
            raise Unusable(f"has an input '{name}' of unknown shape: give --shape {name}=AxB...{hint}")
        for number, axis in enumerate(inputs[name].shape.dim):
            size = axis.dim_value if axis.dim_value > 0 else sizes.get(axis.dim_param)
            if size is None and example is not None:
                size = example[number] if number < len(example) else 1  # Too few axes are named later.
            if size is None:
                which = f"'{axis.dim_param}'" if axis.dim_param else number
                remedy = f"give --shape {name}={_written(inputs[name])}, with numbers{hint}"
                raise Unusable(f"has a dynamic axis {which} in its input '{name}': {remedy}")
            yield size

    return {name: list(shapes.get(name) or shape(name)) for name in inputs}


def _fits(shape: Sequence[int], kind: Any) -> bool:
    """Return whether a shape has a tensor type's rank, and its size along each axis that is not dynamic."""
    axes = kind.shape.dim
    if len(shape) != len(axes):
        return False
    return all(axis.dim_value <= 0 or axis.dim_value == size for axis, size in zip(axes, shape, strict=True))


def _written(kind: Any) -> str:
    """Write a tensor type's shape as --shape takes it, with N for a dynamic axis."""
    return "x".join(str(axis.dim_value) if axis.dim_value > 0 else "N" for axis in kind.shape.dim)

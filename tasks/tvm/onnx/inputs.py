"""The inputs that a model declares, and the shapes and values at which it is checked."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import onnx
from numpy.typing import NDArray
from onnx import helper

from supersonic_tasks.tvm.kernels import sizes
from supersonic_tasks.tvm.kernels.sizes import Point, Size
from supersonic_tasks.tvm.measure import samples
from supersonic_tasks.tvm.measure.errors import Unusable
from supersonic_tasks.tvm.onnx import graphs, options
from supersonic_tasks.tvm.onnx.graphs import Values

Tensors = Mapping[str, tuple[Sequence[Size], str]]
"""The shape and the type of each input."""


def declared(model: onnx.ModelProto) -> Tensors:
    return {each.name: _tensor(each) for each in graphs.inputs(model)}


def points(model: onnx.ModelProto) -> list[Point]:
    """Return where to check: the middle of the ranges, their ends, and at and beside each point that is tuned."""
    names = _symbols(declared(model))
    ends = {each: sizes.bounds(each) for each in names}
    middle = {name: math.isqrt(max(low, 1) * high) for name, (low, high) in ends.items()}
    tuned = sizes.points(names)
    beside = [{name: min(size + 1, ends[name][1]) for name, size in each.items()} for each in tuned]
    found = [middle, *tuned, *beside, {name: high for name, (_, high) in ends.items()}]
    return list({str(each): each for each in found}.values())


def at(model: onnx.ModelProto, point: Point) -> samples.Tensors:
    return [([sizes.at(size, point) for size in shape], kind) for shape, kind in declared(model).values()]


def named(model: onnx.ModelProto, arrays: Sequence[NDArray[Any]]) -> Values:
    return {each.name: value for each, value in zip(graphs.inputs(model), arrays, strict=True)}


def point_of(wanted: Tensors, given: Values) -> Point:
    """Return the value that some inputs give each symbol."""
    pairs = (each for name in wanted if name in given for each in zip(wanted[name][0], given[name].shape, strict=False))
    names = _symbols(wanted)
    found = {name: size for name, size in reversed(list(pairs)) if name in names}
    return {name: int(np.clip(found.get(name, 0), *sizes.bounds(name))) for name in names}


def fitting(path: str, model: onnx.ModelProto) -> Values | None:
    """Return the user's inputs in the model's order, if there are any. Raise `Unusable` if they do not fit it."""
    if not path:
        return None
    given, wanted = options.read_inputs(path), declared(model)
    found = [f"it lacks '{name}'" for name in wanted if name not in given]
    found += [f"the model has no input '{name}'" for name in given if name not in wanted]
    for name, (shape, kind) in zip(wanted, at(model, point_of(wanted, given)), strict=True):
        if name in given and given[name].shape != tuple(shape):
            nearest = ", the nearest in its ranges" * bool(sizes.symbols(wanted[name][0]))
            found.append(f"'{name}' has the shape {given[name].shape} for {tuple(shape)}{nearest}")
        if name in given and given[name].dtype != kind:
            found.append(f"'{name}' has the type {given[name].dtype} for {kind}")
    if found:
        raise Unusable(f"cannot take --inputs {path}: {'; '.join(found)}")
    return {name: given[name] for name in wanted}


def _symbols(tensors: Tensors) -> list[Any]:
    return sizes.symbols(size for shape, _ in tensors.values() for size in shape)


def _tensor(declared: onnx.ValueInfoProto) -> tuple[list[Size], str]:
    tensor = declared.type.tensor_type
    if tensor.elem_type not in helper.get_all_tensor_dtypes():
        raise Unusable(f"has an input '{declared.name}' that is no tensor of a known type")
    kind = helper.tensor_dtype_to_np_dtype(tensor.elem_type)
    if kind.name not in np.sctypeDict or kind.kind not in "fiub" or kind.isbuiltin != 1:
        name = onnx.TensorProto.DataType.Name(tensor.elem_type).lower()
        raise Unusable(f"has an input '{declared.name}' of type {name}, which cannot be checked")
    return [sizes.parse(axis.dim_param) if axis.dim_param else axis.dim_value for axis in tensor.shape.dim], kind.name

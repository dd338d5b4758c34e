"""Turns a user's file or a benchmark's name into a TVM module."""

import contextlib
import io
import runpy
import sys
import traceback
import warnings
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import onnx
import tvm
from google.protobuf.message import DecodeError
from onnx import external_data_helper
from tvm import relax
from tvm.relax.backend.cpu_generic import pipeline

from supersonic_tasks.tvm import graphs
from supersonic_tasks.tvm.converters import Importer
from supersonic_tasks.tvm.lowering.rewriting import with_kernels

Shapes = Mapping[str, Sequence[int]]
BENCHMARK = "benchmark:"


class Unusable(Exception):
    """A program cannot be tuned. The message is worded to follow the program's name."""


class ImporterError(Exception):
    """TVM's importer failed on an ONNX model."""


def host(threads: int) -> Any:
    """Return the TVM target for this machine's CPU."""
    cpu = tvm.target.codegen.llvm_get_system_cpu()
    without = {"mattr": ["-sse4a"]} if cpu.startswith("znver") else {}  # It gains nothing, and Intel's lack it.
    return tvm.target.Target({"kind": "llvm", "mcpu": cpu, "num-cores": threads, **without})


def load(source: str, shapes: Shapes, target: Any, own_kernels: bool = False) -> Any:
    """Import a program. A graph's operators are fused, since a tuning database looks them up in that form."""
    if source.endswith(".py"):
        module = _script(Path(source))
    else:
        try:
            module = converted(onnx_model(source, shapes))
        except ImporterError as error:
            raise Unusable(f"cannot be imported by TVM: {error}") from None
    return fused(module, target, own_kernels) if is_graph(module) else module


def onnx_model(source: str, shapes: Shapes, examples: Shapes | None = None) -> onnx.ModelProto:
    """Read a file or build a benchmark. Every input gets a fixed shape, from `shapes` or else from `examples`."""
    if source.startswith(BENCHMARK):
        from supersonic_tasks.tvm.benchmarks import catalogue  # The exported script goes without it.

        return catalogue.build(source.removeprefix(BENCHMARK))
    model = _read(Path(source))
    graphs.fix_shapes(model, _input_shapes(model, shapes, examples or {}))
    return model


def converted(model: onnx.ModelProto) -> Any:
    """Convert an ONNX model to a Relax module. Raise `ImporterError` if TVM's importer fails."""
    try:
        with contextlib.redirect_stdout(io.StringIO()), warnings.catch_warnings(action="ignore"):
            return Importer({}, "float32").from_onnx(model.graph, graphs.operator_set(model))
    except tvm.error.OpNotImplemented as error:
        raise ImporterError(f"the importer does not support: {str(error).rpartition('ONNX: ')[2]}") from None
    except Exception as error:
        raise ImporterError(gist(error)) from None


def fused(module: Any, target: Any, own_kernels: bool = False) -> Any:
    """Lower a Relax module's operators to TIR functions and fuse them, apart from any that get our own kernels."""
    passes = [
        relax.transform.DecomposeOpsForInference(),
        relax.transform.CanonicalizeBindings(),
        *pipeline.library_dispatch_passes(target),
        relax.get_pipeline("zero"),
    ]
    with target:
        return tvm.transform.Sequential(passes)(with_kernels(module) if own_kernels else module)


def is_graph(module: Any) -> bool:
    """Return whether a module has a Relax function, and not only TIR functions."""
    return any(isinstance(each, relax.Function) for each in module.functions.values())


def gist(error: BaseException) -> str:
    """Shorten an error's message to one line."""
    lines = [each.strip() for each in str(error).splitlines() if each.strip()]
    return " ".join(lines[:3])[:400] or type(error).__name__


def _read(path: Path) -> onnx.ModelProto:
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


def _script(path: Path) -> Any:
    """Run a TVMScript file. Return its module, or else a module of its top-level functions."""
    sys.path.insert(0, str(path.parent))
    try:
        names = runpy.run_path(str(path))
    except BaseException as error:
        lines = [each.lineno for each in traceback.extract_tb(error.__traceback__) if each.filename == str(path)]
        place = f" at line {lines[-1]}" if lines else ""
        raise Unusable(f"raised {type(error).__name__}{place}: {gist(error)}") from None
    modules = {name: each for name, each in names.items() if isinstance(each, tvm.IRModule)}
    if len(modules) > 1 and "Module" not in modules:
        raise Unusable(f"has several modules ({', '.join(modules)}): name the one to tune Module")
    if modules:
        return modules.get("Module", next(iter(modules.values())))
    functions = {name: each for name, each in names.items() if isinstance(each, tvm.tirx.PrimFunc)}
    if not functions:
        raise Unusable("has no TVMScript module (@I.ir_module) or function (@T.prim_func) at its top level")
    return tvm.IRModule({name: each.with_attr("global_symbol", name) for name, each in functions.items()})

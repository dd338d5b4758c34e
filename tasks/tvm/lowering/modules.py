"""Turns a user's file or a benchmark's name into a TVM module."""

import runpy
import sys
import traceback
from pathlib import Path
from typing import Any

import onnx
import tvm
from tvm import relax
from tvm.relax.backend.cpu_generic import pipeline

from supersonic_tasks.tvm.benchmarks import catalogue
from supersonic_tasks.tvm.importing import importer
from supersonic_tasks.tvm.lowering.rewriter import with_kernels
from supersonic_tasks.tvm.measure.errors import CallFailed, Unusable, gist
from supersonic_tasks.tvm.measure.harness import is_graph
from supersonic_tasks.tvm.onnx import reader
from supersonic_tasks.tvm.onnx.options import Shapes

BENCHMARK = "benchmark:"


def host(threads: int, cpu: str = "") -> Any:
    """Return the TVM target for a processor, under LLVM's name for it, or else for this machine's."""
    cpu = cpu or tvm.target.codegen.llvm_get_system_cpu()
    without = {"mattr": ["-sse4a"]} if cpu.startswith("znver") else {}  # It gains nothing, and Intel's lack it.
    return tvm.target.Target({"kind": "llvm", "mcpu": cpu, "num-cores": threads, **without})


def load(source: str, shapes: Shapes, target: Any, own_kernels: bool = False) -> Any:
    """Import a program. A graph's operators are fused, since a tuning database looks them up in that form."""
    if source.endswith(".py"):
        module = _script(Path(source))
    else:
        try:
            module = importer.converted(onnx_model(source, shapes), own_kernels)
        except CallFailed as error:
            raise Unusable(f"cannot be imported by TVM: {error}") from None
    return fused(module, target, own_kernels) if is_graph(module) else module


def onnx_model(source: str, shapes: Shapes, examples: Shapes | None = None) -> onnx.ModelProto:
    """Read a file or build a benchmark."""
    if source.startswith(BENCHMARK):
        return catalogue.build(source.removeprefix(BENCHMARK))
    return reader.read(Path(source), shapes, examples or {})


def fused(module: Any, target: Any, own_kernels: bool = False) -> Any:
    """Lower a Relax module's operators to TIR functions and fuse them, apart from any that get our own kernels."""
    passes = [
        relax.transform.DecomposeOpsForInference(),
        relax.transform.CanonicalizeBindings(),
        *pipeline.library_dispatch_passes(target),
        # A reshape that is left as it is becomes a view, even of an output.
        relax.transform.LegalizeOps(skip_ops=["relax.reshape"] * own_kernels),
        *pipeline.legalize_passes(target)[1:],
    ]
    with target:
        return tvm.transform.Sequential(passes)(with_kernels(module) if own_kernels else module)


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

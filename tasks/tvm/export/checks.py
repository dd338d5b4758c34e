"""The steps that hold an ONNX model to ONNX Runtime, in a deploy and in the exported script."""

import functools
import tempfile
from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from onnx import version_converter

from supersonic_tasks.common.machine.host import Host
from supersonic_tasks.common.tolerance import RELATIVE
from supersonic_tasks.tvm.export import libraries
from supersonic_tasks.tvm.export.recipe import Recipe
from supersonic_tasks.tvm.importing import importer
from supersonic_tasks.tvm.kernels.kernel_space import KernelSpace
from supersonic_tasks.tvm.lowering import modules
from supersonic_tasks.tvm.measure import outputs, runtimes
from supersonic_tasks.tvm.measure.errors import CallFailed, Unusable
from supersonic_tasks.tvm.measure.isolation import isolated
from supersonic_tasks.tvm.onnx import agreement, graphs, inputs, options, rounding
from supersonic_tasks.tvm.onnx.comparison import Compiler

NEWER_SET = 13
"""A model of an older operator set that cannot be used as it is gets converted to this one."""
ROUNDING_MARGIN = 3
"""By default a library may be this many times as far from ONNX Runtime as rounding alone was seen to take it."""


def repair(source: str, recipe: Recipe, archive: str, folder: str) -> dict[str, Any]:
    """Compare a model with ONNX Runtime, node by node. If it had to be changed, save it in `folder`."""
    examples = {name: each.shape for name, each in options.read_inputs(archive).items()}
    model, build = modules.onnx_model(source, recipe.shapes, examples), compiler(recipe)
    given = inputs.fitting(archive, model)
    if lacking := importer.unsupported(model):
        raise Unusable(f"is refused, since these cannot be compiled: {', '.join(map(graphs.label, lacking))}")
    version, converted = graphs.operator_set(model), False
    try:
        repaired = agreement.establish(model, given, build)
    except Unusable as refusal:
        if not 0 < version < NEWER_SET:
            raise
        try:
            model, converted = _converted(model), True
            repaired = agreement.establish(model, given, build)
        except (Unusable, CallFailed):
            raise refusal from None
    if repaired or converted:
        Path(folder).mkdir()
        source = str(graphs.save(model, Path(folder)))
    shapes = graphs.shapes(model)
    labels = {graphs.digest(each): graphs.label(each) for each in repaired}
    return {"source": source, "shapes": shapes, "repaired": labels, "converted_from": version * converted}


def expect(source: str, recipe: Recipe, archive: str, folder: str) -> dict[str, Any]:
    """Save the model as ONNX Runtime is to run it, and cases of inputs with its outputs for them."""
    model, cases = modules.onnx_model(source, recipe.shapes), list[str]()
    if 0 < graphs.operator_set(model) < graphs.OLDEST_RUNNABLE_SET:
        model = _converted(model)
    for given, expected in agreement.cases(model, inputs.fitting(archive, model)):
        cases.append(tempfile.mkdtemp(dir=folder))
        np.savez(Path(cases[-1], outputs.INPUTS), *given.values())
        np.savez(Path(cases[-1], outputs.EXPECTED), *expected)
    return {"cases": cases, "model": str(graphs.save(model, Path(folder)))}


def tolerance(source: str, recipe: Recipe, cases: Sequence[str]) -> dict[str, float]:
    """Find a model's default tolerance, which is never below the usual one for its types."""
    model = modules.onnx_model(source, recipe.shapes)
    model = _converted(model) if 0 < graphs.operator_set(model) < graphs.OLDEST_RUNNABLE_SET else model
    stored = [[outputs.stored(Path(case, each)) for each in (outputs.INPUTS, outputs.EXPECTED)] for case in cases]
    error = rounding.largest_error(model, [(inputs.named(model, given), found) for given, found in stored])
    usual = max((RELATIVE[each.itemsize] for each in stored[0][1] if each.dtype.kind == "f"), default=RELATIVE[4])
    return {name: max(usual, ROUNDING_MARGIN * each) for name, each in asdict(error).items()}


def trace(source: str, recipe: Recipe, case: str) -> dict[str, Any]:
    """Find the first node from which on TVM's values are not those of ONNX Runtime."""
    model = modules.onnx_model(source, recipe.shapes)
    given = inputs.named(model, outputs.stored(Path(case, outputs.INPUTS)))
    return {"node": agreement.first_to_drift(model, given, compiler(recipe))}


def compiler(recipe: Recipe) -> Compiler:
    return Compiler(
        functools.partial(_compiled, recipe), functools.partial(importer.doubts, own_kernels=recipe.own_kernels)
    )


def _compiled(recipe: Recipe, model: onnx.ModelProto) -> runtimes.Run:
    """Build a model's library with the start of each of our kernels, and load it."""
    target = modules.host(recipe.threads, recipe.target)
    host = Host.here(recipe.threads, libraries.features_of(target) if recipe.target else None)
    module = modules.fused(importer.converted(model, recipe.own_kernels), target, recipe.own_kernels)
    with tempfile.NamedTemporaryFile(suffix=".so") as file:
        libraries.export_model(module, target, lambda each: KernelSpace(each, host, cold=False).start, file.name)
        return runtimes.library(file.name)


def _converted(model: onnx.ModelProto) -> onnx.ModelProto:
    """The converter is native code, which may crash on a model that it does not expect."""
    newer = isolated(lambda: version_converter.convert_version(model, NEWER_SET))
    graphs.unlist_weights(newer)
    return newer

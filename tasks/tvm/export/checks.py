"""The steps that hold an ONNX model to ONNX Runtime, in a deploy and in the exported script."""

import functools
import tempfile
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from onnx import version_converter

from supersonic_tasks.common.machine.host import Host
from supersonic_tasks.tvm.export import libraries
from supersonic_tasks.tvm.export.recipe import Recipe
from supersonic_tasks.tvm.kernels.kernel_space import KernelSpace
from supersonic_tasks.tvm.lowering import modules
from supersonic_tasks.tvm.measure import outputs, runtimes
from supersonic_tasks.tvm.measure.errors import CallFailed, Unusable
from supersonic_tasks.tvm.measure.isolation import isolated
from supersonic_tasks.tvm.onnx import agreement, graphs, importer, options

NEWER_SET = 13
"""A model of an older operator set that cannot be used as it is gets converted to this one."""
OLDEST_RUNNABLE_SET = 7
"""ONNX Runtime has no operators of earlier sets."""


def repair(source: str, recipe: Recipe, inputs: str, folder: str) -> dict[str, Any]:
    """Compare a model with ONNX Runtime, node by node. If it had to be changed, save it in `folder`."""
    examples = {name: each.shape for name, each in options.read_inputs(inputs).items()}
    model, build = modules.onnx_model(source, recipe.shapes, examples), functools.partial(compiled, recipe)
    given = options.fitting_inputs(inputs, agreement.tensors(model))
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
    shapes = {name: shape for name, (shape, _) in agreement.tensors(model).items()}
    labels = {graphs.digest(each): graphs.label(each) for each in repaired}
    return {"source": source, "shapes": shapes, "repaired": labels, "converted_from": version * converted}


def expect(source: str, recipe: Recipe, inputs: str, folder: str) -> dict[str, Any]:
    """Save the model as ONNX Runtime is to run it, and cases of inputs with its outputs for them."""
    model, cases = modules.onnx_model(source, recipe.shapes), list[str]()
    if 0 < graphs.operator_set(model) < OLDEST_RUNNABLE_SET:
        model = _converted(model)
    for given, expected in agreement.cases(model, options.fitting_inputs(inputs, agreement.tensors(model))):
        cases.append(tempfile.mkdtemp(dir=folder))
        np.savez(Path(cases[-1], outputs.INPUTS), *given.values())
        np.savez(Path(cases[-1], outputs.EXPECTED), *expected)
    return {"cases": cases, "model": str(graphs.save(model, Path(folder)))}


def trace(source: str, recipe: Recipe, case: str) -> dict[str, Any]:
    """Find the first node from which on TVM's values are not those of ONNX Runtime."""
    model = modules.onnx_model(source, recipe.shapes)
    given = agreement.named(model, outputs.stored(Path(case, outputs.INPUTS)))
    return {"node": agreement.first_to_drift(model, given, functools.partial(compiled, recipe))}


def compiled(recipe: Recipe, model: onnx.ModelProto) -> runtimes.Run:
    """Build a model's library with the start of each of our kernels, and load it."""
    target, host = modules.host(recipe.threads), Host.here(recipe.threads)
    module = modules.fused(importer.converted(model), target, recipe.own_kernels)
    start_of = (lambda each: KernelSpace(each, host, cold=False).start) if recipe.own_kernels else None
    with tempfile.NamedTemporaryFile(suffix=".so") as file:
        libraries.export_model(module, target, start_of, file.name)
        return runtimes.library(file.name)


def _converted(model: onnx.ModelProto) -> onnx.ModelProto:
    """The converter is native code, which may crash on a model that it does not expect."""
    newer = isolated(lambda: version_converter.convert_version(model, NEWER_SET))
    graphs.unlist_weights(newer)
    return newer

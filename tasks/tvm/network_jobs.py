"""The worker's jobs that hold an ONNX model to what ONNX Runtime computes."""

import functools
import tempfile
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import tvm
from onnx import version_converter

from supersonic_tasks.common.machine.host import Host
from supersonic_tasks.common.process import locks
from supersonic_tasks.common.process.worker_loop import Reply, deadline
from supersonic_tasks.tvm import agreement, building, graphs, importing, user_inputs
from supersonic_tasks.tvm.graphs import Values
from supersonic_tasks.tvm.importing import Shapes, Unusable
from supersonic_tasks.tvm.isolation import STEP_SECONDS, CallFailed, isolated
from supersonic_tasks.tvm.kernel_space import KernelSpace
from supersonic_tasks.tvm.lowering import extremes, scheduling

NEWER_SET = 13
"""A model of an older operator set that cannot be used as it is gets converted to this one."""
OLDEST_RUNNABLE_SET = 7
"""ONNX Runtime has no operators of earlier sets."""


class NetworkJobs:
    def __init__(self, threads: int) -> None:
        self._target, self._host = importing.host(threads), Host.here(threads)

    def check(self, source: str, shapes: Shapes, own_kernels: bool, inputs: str, folder: str) -> Reply:
        """Compare a model with ONNX Runtime, node by node. If it had to be changed, save it in `folder`."""
        with locks.working(), deadline(STEP_SECONDS):
            model, build = _model(source, shapes, inputs), functools.partial(self._build, own_kernels)
            given, version, converted = _given(model, inputs), graphs.operator_set(model), False
            try:
                mended = agreement.establish(model, given, build)
            except Unusable as refusal:
                if not 0 < version < NEWER_SET:
                    raise
                try:
                    model, converted = _converted(model), True
                    mended = agreement.establish(model, given, build)
                except (Unusable, CallFailed):
                    raise refusal from None
            if mended or converted:
                Path(folder).mkdir()
                source = str(graphs.save(model, Path(folder)))
        fixed = {
            each.name: shape for each, (shape, _) in zip(graphs.inputs(model), agreement.tensors(model), strict=True)
        }
        labels = {graphs.digest(each): graphs.label(each) for each in mended}
        return {"source": source, "shapes": fixed, "mended": labels, "converted_from": version * converted}

    def expect(self, source: str, shapes: Shapes, inputs: str, folder: str) -> Reply:
        """Save the model as ONNX Runtime is to run it, and cases of inputs with its outputs for them."""
        with locks.working(), deadline(STEP_SECONDS):
            model = importing.onnx_model(source, shapes)
            if 0 < graphs.operator_set(model) < OLDEST_RUNNABLE_SET:
                model = _converted(model)
            cases = agreement.cases(model, _given(model, inputs))
            for number, (given, outputs) in enumerate(cases):
                np.savez(Path(folder, f"inputs-{number}.npz"), *given.values())
                np.savez(Path(folder, f"expected-{number}.npz"), *outputs)
            return {"cases": len(cases), "model": str(graphs.save(model, Path(folder)))}

    def trace(self, source: str, shapes: Shapes, own_kernels: bool, case: str) -> Reply:
        """Find the first node from which on TVM's values are not those of ONNX Runtime."""
        with locks.working(), deadline(STEP_SECONDS):
            model = importing.onnx_model(source, shapes)
            given = dict(zip((each.name for each in graphs.inputs(model)), np.load(case).values(), strict=True))
            return {"node": agreement.first_to_drift(model, given, functools.partial(self._build, own_kernels))}

    def _build(self, own_kernels: bool, model: onnx.ModelProto) -> Any:
        """Compile a model with the start of each of our kernels, and load the library."""
        module = importing.fused(importing.converted(model), self._target, own_kernels)
        if own_kernels:
            module = scheduling.scheduled(module, lambda each: KernelSpace(each, self._host, cold=False).start)
        with tempfile.NamedTemporaryFile(suffix=".so") as file:
            building.export(extremes.keeping_nan(module), self._target, own_kernels, file.name)
            return tvm.runtime.load_module(file.name)


def _model(source: str, shapes: Shapes, inputs: str) -> onnx.ModelProto:
    """Read a model. The user's inputs give the shapes that --shape does not."""
    return importing.onnx_model(source, shapes, {name: each.shape for name, each in user_inputs.read(inputs).items()})


def _given(model: onnx.ModelProto, inputs: str) -> Values | None:
    """Return the user's inputs in the model's order, if there are any. Raise `Unusable` if they do not fit it."""
    if not inputs:
        return None
    given, names = user_inputs.read(inputs), [each.name for each in graphs.inputs(model)]
    if misfits := user_inputs.misfits(given, dict(zip(names, agreement.tensors(model), strict=True))):
        raise Unusable(f"cannot take --inputs {inputs}: {'; '.join(misfits)}")
    return {name: given[name] for name in names}


def _converted(model: onnx.ModelProto) -> onnx.ModelProto:
    """The converter is native code, which may crash on a model that it does not expect."""
    newer = isolated(lambda: version_converter.convert_version(model, NEWER_SET))
    graphs.unlist_weights(newer)
    return newer

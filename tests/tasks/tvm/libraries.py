"""Writes small models, and builds and runs them in the tests' own process."""

import functools
import os
import tempfile
from pathlib import Path
from unittest import mock

import numpy as np
import onnx
from onnx import helper, numpy_helper

from supersonic.protocol import Program
from supersonic_tasks.common.machine.host import Host
from supersonic_tasks.tvm.export import libraries
from supersonic_tasks.tvm.importing import importer
from supersonic_tasks.tvm.kernels.kernel_space import KernelSpace
from supersonic_tasks.tvm.lowering import kernel_calls, modules
from supersonic_tasks.tvm.measure import runtimes
from supersonic_tasks.tvm.onnx import reader
from supersonic_tasks.tvm.onnx.options import parse_shapes


def model_of(calls, inputs, weights=None, before="", version=21):
    """Return a model with an output for each call. A call that assigns names has those as its outputs."""
    lines = [each if " = " in each else f"y{number} = {each}" for number, each in enumerate(calls)]
    head = f'<ir_version: 10, opset_import: ["" : {version}, "com.microsoft" : 1]> g () => ()'
    model = onnx.parser.parse_model(f"{head} {{ {before} {' '.join(lines)} }}")
    for name, each in inputs.items():
        model.graph.input.append(
            helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(each.dtype), each.shape)
        )
    names = (name for line in lines for name in line.partition(" = ")[0].split(", "))
    model.graph.output.extend(onnx.ValueInfoProto(name=name) for name in names)
    model.graph.initializer.extend(numpy_helper.from_array(np.asarray(v), k) for k, v in (weights or {}).items())
    return model


def saved(model, folder):
    onnx.save(model, folder / "model.onnx")
    return Program("model.onnx", str(folder / "model.onnx"))


def loaded(file):
    """Return a function from a library's inputs, by name, to its outputs."""
    infer = runtimes.library(str(file))

    def run(inputs):
        with mock.patch.dict(os.environ, TVM_BIND_THREADS="0"):  # The other tests keep all the cores.
            return [each.copy() for each in infer(inputs.values())]

    run.uncopied = infer
    return run


def with_shapes(model, text):
    """Return a model as it is read with a `--shape`. An axis that is to have a range is named in `text` by its size."""
    for axis in (each for given in model.graph.input for each in given.type.tensor_type.shape.dim):
        if f"of{axis.dim_value}=" in text:
            axis.dim_param = f"of{axis.dim_value}"
    with tempfile.TemporaryDirectory() as folder:
        return reader.read(Path(saved(model, Path(folder)).path), parse_shapes(text), {})


def lowered(model, own_kernels=True, cpu=""):
    return modules.fused(importer.converted(model, own_kernels), modules.host(1, cpu), own_kernels)


def kernels_of(model):
    return list(kernel_calls.called(lowered(model)).elements())


def export(model, file, own_kernels=True, choose=lambda space: space.start, cpu=""):
    target = modules.host(1, cpu)
    host = Host.here(1, libraries.features_of(target) if cpu else None)
    schedule_of = functools.cache(lambda each: choose(KernelSpace(each, host, cold=False)))
    libraries.export_model(lowered(model, own_kernels, cpu), target, schedule_of, str(file))


def compiled(model, *arguments, **options):
    with tempfile.NamedTemporaryFile(suffix=".so") as file:
        export(model, file.name, *arguments, **options)
        return loaded(file.name)


def reference(model):
    """Return the same kind of function, which ONNX Runtime computes."""
    source = model.SerializeToString() if isinstance(model, onnx.ModelProto) else str(model)
    session = runtimes.session(source, 1, "ORT_DISABLE_ALL")
    return lambda inputs: session.run(None, inputs)


def assert_close(outputs, expected, names=None, tolerance=1e-4):
    """NaN and the infinities must be in the same places."""
    for name, ours, theirs in zip(names or range(len(expected)), outputs, expected, strict=True):
        finite = np.abs(theirs[np.isfinite(theirs)], dtype=float)
        typical = max(1, np.median(finite)) if finite.size else 1
        np.testing.assert_allclose(ours, theirs, tolerance, tolerance * typical, err_msg=str(name), strict=True)

"""Runs a model in ONNX Runtime, or its library in TVM, from NumPy's arrays to NumPy's arrays.

Each runtime is imported only when it is used.
"""

import os
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

Run = Callable[[Iterable[NDArray[Any]]], list[NDArray[Any]]]
_FATAL_ONLY = 4


def import_tvm() -> Any:
    """TVM imports PyTorch if it finds it, which takes longer than all the rest and is of no use here."""
    hidden = sys.modules.setdefault("torch", None) is None  # type: ignore[arg-type]
    import tvm

    if hidden:
        del sys.modules["torch"]
    return tvm


def library(file: str) -> Run:
    tvm = import_tvm()
    infer = tvm.relax.VirtualMachine(tvm.runtime.load_module(file), tvm.cpu())["main"]
    return lambda inputs: list(arrays(infer(*inputs)))


def session(file: str, threads: int, optimiser: str) -> Any:
    """Open a model in ONNX Runtime. `optimiser` names a `GraphOptimizationLevel`."""
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"  # Read as the library loads, before its API can turn telemetry off.
    import onnxruntime

    onnxruntime.disable_telemetry_events()
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = threads, _FATAL_ONLY
    options.graph_optimization_level = getattr(onnxruntime.GraphOptimizationLevel, optimiser)
    return onnxruntime.InferenceSession(file, options, ["CPUExecutionProvider"])


def model(file: str, threads: int) -> Run:
    opened = session(file, threads, "ORT_ENABLE_ALL")
    names = [each.name for each in opened.get_inputs()]
    return lambda inputs: list(arrays(opened.run(None, dict(zip(names, inputs, strict=True)))))


def arrays(value: Any) -> Iterator[NDArray[Any]]:
    """Yield the tensors in a result, however they are nested."""
    if isinstance(value, Sequence):
        for each in value:
            yield from arrays(each)
    else:
        yield np.from_dlpack(value) if hasattr(value, "numpy") else np.asarray(value)

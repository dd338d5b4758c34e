import os

import numpy as np
import onnx
import pytest

from supersonic_tasks.tvm.benchmarks.layers import Graph
from supersonic_tasks.tvm.measure import timer
from supersonic_tasks.tvm.measure.runtimes import import_tvm
from supersonic_tasks.tvm.service import TvmTask

os.environ["ORT_DISABLE_TELEMETRY"] = "1"  # Some tests load ONNX Runtime themselves.
import_tvm()


@pytest.fixture(scope="session")
def task():
    return TvmTask({"shape": "batch=2"})


@pytest.fixture
def untimed(monkeypatch):
    """Libraries are built, run and checked as ever, but take 3 ms to ONNX Runtime's 2. The deploys' tests time them."""
    monkeypatch.setattr(timer, "in_turn", lambda timers, blocks: [[2.0] * blocks, [3.0] * blocks])


@pytest.fixture(scope="session")
def network(tmp_path_factory):
    """Two inputs, one of integers; two outputs; a dynamic axis; equal layers; and weights in a file of their own."""
    g = Graph()
    x = g.input(2, 8, 16, 16)
    for _ in range(2):
        x = g.conv(x, 8, 3)
    words = g.node("Gather", g.weights(10, 16), g.input(2, 16, kind=onnx.TensorProto.INT64), shape=(2, 16, 16))
    model = g.model(x, g.dense(g.node("Mul", words, g.constant(np.array(8, np.float32))), 32))
    for each in (*model.graph.input, *model.graph.output):
        each.type.tensor_type.shape.dim[0].dim_param = "batch"
    path = tmp_path_factory.mktemp("modèles d'été") / "my net.onnx"
    onnx.save(model, path, save_as_external_data=True, location="weights.bin", size_threshold=100)
    return path

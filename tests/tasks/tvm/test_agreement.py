"""An ONNX model means what ONNX Runtime computes."""

import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import pytest

import supersonic
from supersonic.protocol import BadInput, Program
from supersonic_tasks.tvm.benchmarks import catalogue
from supersonic_tasks.tvm.service import TvmTask
from tests.conftest import ROOT

MODELS = Path(__file__).with_name("models")
IMAGE = "(float[1,2,4,4] x) => (float[?,?,?,?] y)"
RUN = """
import sys, numpy as np, tvm
for library in sys.argv[1:]:
    main = tvm.relax.VirtualMachine(tvm.runtime.load_module(library), tvm.cpu())["main"]
    np.save(library + ".output.npy", main(tvm.runtime.tensor(np.load(library + ".input.npy"))).numpy())
"""
SESSION = """
import os, sys, onnx
from supersonic_tasks.tvm import onnx_runtime
inside = lambda session: (os.environ["ORT_DISABLE_TELEMETRY"], len(os.listdir("/proc/self/task")))
assert onnx_runtime.with_session(onnx.load(sys.argv[1]), inside) == ("1", 1)
assert "onnxruntime" not in sys.modules
"""


def written(folder, signature, nodes, weights=""):
    text = f'<ir_version: 9, opset_import: ["" : 18]> g {signature} <{weights}> {{ {nodes} }}'
    onnx.save(onnx.parser.parse_model(text), folder / "model.onnx")
    return Program("model.onnx", str(folder / "model.onnx"))


def assert_libraries_agree(models):
    """`models` has the ONNX file of each library. The inputs are not those that the task checked with."""
    expected = {}
    for library, model in models.items():
        session = onnxruntime.InferenceSession(model)
        x = np.random.default_rng(7).standard_normal(session.get_inputs()[0].shape, np.float32)
        np.save(f"{library}.input.npy", x)
        (expected[library],) = session.run(None, {"x": x})
    subprocess.run([sys.executable, "-c", RUN, *models], check=True)
    for library, theirs in expected.items():
        np.testing.assert_allclose(np.load(f"{library}.output.npy"), theirs, rtol=1e-4, atol=1e-4, strict=True)


def mended(model):
    return [name for each in model.remarks for name in each.partition(": ")[2].split(", ")]


@pytest.mark.slow
def test_models_that_the_importer_gets_wrong_give_onnx_runtimes_output(task, tmp_path):
    """One has another shape in TVM, and two have other values."""
    nodes = {"convT-outshape": "ConvTranspose", "resize13-scale": "Resize", "resize18-antialias": "Resize"}
    libraries = {}
    for name, node in nodes.items():
        file = MODELS / f"{name}.onnx"
        model, _ = task._find(Program(file.name, str(file)))
        assert mended(model) == [f"{node} node with the output 'y'"]
        (tmp_path / name).mkdir()
        schedules = {each.name: each.space.start for each in model.kernels}
        libraries[model._build({}, model._recipe(schedules), tmp_path / name)] = file
    assert_libraries_agree(libraries)


@pytest.mark.slow
def test_a_mended_model_is_deployed(tmp_path):
    model = MODELS / "resize13-scale.onnx"
    (result,) = supersonic.deploy("tvm", model, out=tmp_path / "out", evals=4, progress=False).programs
    assert "mended to agree with ONNX Runtime" in result.note
    onnx.checker.check_model(tmp_path / "out" / result.artifacts["model"] / "model.onnx")
    script, again = tmp_path / "out" / result.artifacts["script"], tmp_path / "again.so"
    subprocess.run([sys.executable, script, model, again], check=True)
    assert_libraries_agree({tmp_path / "out" / result.artifacts["library"]: model, again: model})


@pytest.mark.slow
@pytest.mark.parametrize(
    ("signature", "nodes", "weights", "expected"),
    [
        pytest.param(
            "(float[1,2,4,4] x, float[4] s) => (float[?,?,?,?] y)",  # Older exporters list weights as inputs.
            '[shrink] r = Resize<mode="linear">(x, "", s) [saturate] y = Clip(r, low)',
            "float[4] s = {1, 1, 1, 0.7}, float low = {100}",
            ["Resize node 'shrink'"],
            id="hidden by a later node",
        ),
        pytest.param(
            IMAGE,
            '[pool] y = MaxPool<kernel_shape=[2,2], strides=[3,3], auto_pad="SAME_LOWER">(x)',
            "",
            ["MaxPool node 'pool'"],
            id="implicit padding",
        ),
        pytest.param(IMAGE, "[celu] y = Celu<alpha=2.0>(x)", "", ["Celu node 'celu'"], id="defined by other operators"),
        pytest.param(
            "(float16[2,8192] x) => (float16[?,?] y)",
            "a = Abs(x) [sum] y = ReduceSum(a)",
            "",
            ["ReduceSum node 'sum'"],
            id="half precision",
        ),
        pytest.param(
            IMAGE,
            "s = Shape(x) n = Mul(s, ones) d = Det(w) [reshape] r = Reshape(x, n) [add] y = Add(r, d)",
            "int64[4] ones = {1, 1, 1, 1}, float[2,2] w = {1, 2, 3, 4}",
            ["Reshape node 'reshape'", "Add node 'add'"],
            id="constants that TVM cannot compute",
        ),
        pytest.param(IMAGE, "a = Log(x) y = Relu(a)", "", [], id="undefined below zero"),
        pytest.param(IMAGE, "a = Sub(x, far) y = Sigmoid(a)", "float far = {13}", [], id="all but zero"),
    ],
)
def test_only_the_nodes_that_differ_are_mended(task, tmp_path, signature, nodes, weights, expected):
    model, _ = task._find(written(tmp_path, signature, nodes, weights))
    assert mended(model) == expected
    assert model.baseline() > 0


@pytest.mark.parametrize(
    ("signature", "nodes", "weights", "cause"),
    [
        (
            "(float[4,8] x) => (float[?,?] y, bool[?,?] mask)",
            "r = Relu(x) [drop] a, mask = Dropout(r) y = Abs(a)",
            "",
            "TVM computes its Dropout node 'drop' otherwise than ONNX Runtime: an output has the type float32 for bool",
        ),
        (IMAGE, "y = Unheard(x)", "", "cannot be run by ONNX Runtime.*No Op registered for Unheard"),
        (
            IMAGE,
            "y = Gather(x, far)",
            "int64[1] far = {9}",
            "cannot be run by ONNX Runtime.*Gather.*out of data bounds",
        ),
        ("(bfloat16[4] x) => (bfloat16[4] y)", "y = Identity(x)", "", "input 'x' of type bfloat16"),
    ],
)
def test_a_refusal_names_its_cause(task, tmp_path, signature, nodes, weights, cause):
    with pytest.raises(BadInput, match=f"^model.onnx .*{cause}"):
        task.open(written(tmp_path, signature, nodes, weights))


def test_a_difference_that_only_the_whole_model_shows_is_traced_to_a_node(task, tmp_path):
    """Each node agrees to within rounding, which the product then magnifies."""
    nodes = "a = Sub(x, far) s = Sigmoid(a) [magnify] y = Mul(s, much)"
    with pytest.raises(BadInput, match="otherwise than ONNX Runtime, from its Mul node 'magnify' on"):
        task.open(written(tmp_path, IMAGE, nodes, "float far = {15}, float much = {1e6}"))


def test_the_library_is_held_to_onnx_runtimes_output(task, tmp_path):
    """No build is known to differ only after the search, so the stored output is changed under the task."""
    program = written(tmp_path, IMAGE, "y = Relu(x)")
    model, _ = task._find(program)
    model.baseline()
    stored = model._folder / "cases/expected-0.npz"
    np.savez(stored, np.load(stored)["arr_0"] + 1)
    assert task.export(program, None).measurement.outcome == "wrong-output"


def test_onnx_runtime_has_no_telemetry_and_no_threads_and_stays_out_of_its_caller():
    variables = os.environ | {"ORT_DISABLE_TELEMETRY": "0"}
    subprocess.run([sys.executable, "-c", SESSION, MODELS / "resize13-scale.onnx"], env=variables, check=True)


@pytest.mark.slow
@pytest.mark.parametrize("name", ["squeezenet", "encoder"])
def test_a_network_needs_no_mending(task, tmp_path, name):
    onnx.save(catalogue.build(name), tmp_path / "network.onnx")
    program = Program("network.onnx", str(tmp_path / "network.onnx"))
    assert task.open(program).digest == task.open(Program(name)).digest
    assert not task._find(program)[0].remarks


@pytest.mark.slow
def test_the_example_opens():
    example = Program("model.onnx", str(ROOT / "examples/programs/model.onnx"))
    assert TvmTask({"shape": "batch=1"}).open(example).baseline.ok

"""An ONNX model means what ONNX Runtime computes."""

import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import onnx
import pytest

from supersonic.protocol import BadInput, Program
from supersonic_tasks.tvm.benchmarks import catalogue
from supersonic_tasks.tvm.measure import outputs
from supersonic_tasks.tvm.service import TvmTask
from tests.conftest import ROOT
from tests.tasks.tvm.libraries import assert_close, loaded, reference, saved

pytestmark = pytest.mark.usefixtures("untimed")

MODELS = Path(__file__).with_name("models")
IMAGE = "(float[1,2,4,4] x) => (float[?,?,?,?] y)"
SESSION = """
import os, sys, onnx
from supersonic_tasks.tvm.onnx import reference
inside = lambda session: (os.environ["ORT_DISABLE_TELEMETRY"], len(os.listdir("/proc/self/task")))
assert reference.with_session(onnx.load(sys.argv[1]), inside) == ("1", 1)
assert "onnxruntime" not in sys.modules
"""


def written(folder, signature, nodes, weights=""):
    text = f'<ir_version: 9, opset_import: ["" : 18]> g {signature} <{weights}> {{ {nodes} }}'
    return saved(onnx.parser.parse_model(text), folder)


def assert_agrees(library, file):
    """The inputs are not those that the task checked with."""
    shape = [axis.dim_value for axis in onnx.load(file).graph.input[0].type.tensor_type.shape.dim]
    inputs = {"x": np.random.default_rng(7).standard_normal(shape, np.float32)}
    assert_close(loaded(library)(inputs), reference(file)(inputs))


def mended(model):
    return [name for each in model.remarks for name in each.partition(": ")[2].split(", ")]


@pytest.mark.slow
@pytest.mark.parametrize(("name", "node"), [("convT-outshape", "ConvTranspose"), ("resize18-antialias", "Resize")])
def test_a_model_that_the_importer_gets_wrong_gives_onnx_runtimes_output(task, tmp_path, name, node):
    """One has another shape in TVM, and one has other values."""
    file = MODELS / f"{name}.onnx"
    model = task.loaded(Program(file.name, str(file)))
    assert mended(model) == [f"{node} node with the output 'y'"]
    recipe = model._recipe_with({each.name: each.space.start for each in model.kernels})
    assert_agrees(model._build({}, recipe, tmp_path), file)


@pytest.mark.slow
def test_a_repaired_model_is_exported_and_its_script_repairs_it_too(task, tmp_path):
    file = MODELS / "resize13-scale.onnx"
    exported = task.export(Program(file.name, str(file)), None)
    assert "mended to agree with ONNX Runtime: Resize" in exported.measurement.message
    for each in exported.artifacts:
        (tmp_path / each.file).parent.mkdir(exist_ok=True)
        (tmp_path / each.file).write_bytes(each.content)
    onnx.checker.check_model(tmp_path / "model/model.onnx")
    (tmp_path / "torch.py").write_text("raise ModuleNotFoundError")  # TVM would import it, which takes long.
    command = [sys.executable, tmp_path / "rebuild.pyz", file, tmp_path / "again.so"]
    subprocess.run(command, env=os.environ | {"PYTHONPATH": str(tmp_path)}, check=True)
    assert_agrees(tmp_path / "resize13_scale.so", file)
    assert_agrees(tmp_path / "again.so", file)


@pytest.mark.slow
def test_only_the_nodes_that_differ_are_repaired(task, tmp_path):
    cases = {
        "hidden": '[shrink] r = Resize<mode="linear">(x, "", s) hidden = Clip(r, low)',
        "padded": '[pool] padded = MaxPool<kernel_shape=[2,2], strides=[3,3], auto_pad="SAME_LOWER">(x)',
        "defined": "[celu] defined = Celu<alpha=2.0>(x)",
        "halves": "a = Abs(h) [sum] halves = ReduceSum(a)",
        "folded": "z = Shape(x) n = Mul(z, ones) d = Det(w) e = Reshape(x, n) folded = Add(e, d)",
        "tiny": "f = Sub(x, far) tiny = Sigmoid(f)",
    }
    weights = "float[4] s = {1, 1, 1, 0.7}, float low = {100}, float far = {13}, int64[4] ones = {1, 1, 1, 1}"
    # Older exporters list weights as inputs.
    signature = f"(float[1,2,4,4] x, float16[2,8192] h, float[4] s) => ({', '.join(cases)})"
    program = written(tmp_path, signature, " ".join(cases.values()), weights + ", float[2,2] w = {1, 2, 3, 4}")
    names = [each.split("'")[1] for each in mended(task.loaded(program))]
    assert names == [
        "celu",
        "shrink",
        "pool",
        "sum",
    ]
    assert task.loaded(program).baseline() > 0


@pytest.mark.slow
def test_a_model_that_is_undefined_below_zero_needs_no_repair(task, tmp_path):
    model = task.loaded(written(tmp_path, IMAGE, "a = Log(x) y = Relu(a)"))
    assert (model.remarks, model.baseline() > 0) == ([], True)


@pytest.mark.parametrize(
    ("signature", "nodes", "weights", "cause"),
    [
        (
            "(float[4,8] x) => (float[?,?] y, bool[?,?] mask)",
            "r = Relu(x) [drop] a, mask = Dropout(r) y = Abs(a)",
            "",
            "TVM computes its Dropout node 'drop' otherwise than ONNX Runtime: an output has the type float32 for bool",
        ),
        (IMAGE, "[one] a = Unheard(x) [two] y = Det(a)", "", "compiled: Unheard node 'one', Det node 'two'$"),
        (
            "(float[4] x, int64[2] p) => (float[?] y)",
            "[one] a = Pad(x, p) [two] y = Pad(a, p)",
            "",
            "fails on its Pad node 'one': Dynamic pads.*fails on its Pad node 'two'",
        ),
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


def test_a_difference_that_only_the_whole_model_shows_is_traced_to_a_node(tmp_path):
    """Each node agrees to within rounding, which the product then magnifies."""
    nodes = "a = Sub(x, far) s = Sigmoid(a) [magnify] y = Mul(s, much)"
    with pytest.raises(BadInput, match="otherwise than ONNX Runtime, from its Mul node 'magnify' on"):
        TvmTask({"tolerance": "1e-4"}).export(
            written(tmp_path, IMAGE, nodes, "float far = {15}, float much = {1e6}"), None
        )


@pytest.mark.slow
def test_the_default_tolerance_follows_what_rounding_does_to_the_model(task, tmp_path):
    """A variance that is a difference of large means has few right digits, in any runtime."""
    nodes = "a = Add(x, far) s = Mul(a, a) m = ReduceMean(a, last) n = ReduceMean(s, last) q = Mul(m, m) y = Sub(n, q)"
    program = written(tmp_path, "(float[64,4000] x) => (float[64,1] y)", nodes, "float far = {30}, int64[1] last = {1}")
    exported = task.export(program, None)
    assert 1e-4 < exported.figures["error"] < 0.1
    assert f"its error is {exported.figures['error']:.2g}" in exported.measurement.message
    with pytest.raises(BadInput, match="with a tolerance of 1e-05"):
        TvmTask({"tolerance": "1e-5"}).export(program, None)


def test_a_wide_tolerance_for_stray_values_does_not_pass_a_wrong_output():
    expected, allowed = np.random.default_rng(0).normal(size=1000).astype("f"), outputs.Error(2, 0.05)
    assert not outputs.from_onnx_runtime([expected + (np.arange(1000) == 7)], [expected], True, allowed)
    assert "on average" in outputs.from_onnx_runtime([0 * expected], [expected], True, allowed)


def test_onnx_runtime_has_no_telemetry_and_no_threads_and_stays_out_of_its_caller():
    variables = os.environ | {"ORT_DISABLE_TELEMETRY": "0"}
    subprocess.run([sys.executable, "-c", SESSION, MODELS / "resize13-scale.onnx"], env=variables, check=True)


@pytest.mark.slow
@pytest.mark.parametrize("name", ["squeezenet", "encoder"])
def test_a_network_needs_no_repair(task, tmp_path, name):
    onnx.save(catalogue.build(name), tmp_path / "network.onnx")
    program = Program("network.onnx", str(tmp_path / "network.onnx"))
    assert task.open(program).digest == task.loaded(Program(name)).digest
    assert not task.loaded(program).remarks


@pytest.mark.slow
def test_the_example_opens(task):
    example = Program("model.onnx", str(ROOT / "examples/programs/model.onnx"))
    assert task.open(example).baseline.ok

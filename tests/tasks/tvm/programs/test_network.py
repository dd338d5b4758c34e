"""An ONNX model is compiled to our kernels, and its artifacts work without SuperSonic."""

import json
import random
import shutil
import subprocess
import sys
from collections import Counter

import numpy as np
import onnx
import pytest

import supersonic
from supersonic.protocol import BadInput, Candidate, Program
from supersonic_tasks.tvm.benchmarks.layers import Graph
from supersonic_tasks.tvm.measure.outputs import Error
from supersonic_tasks.tvm.onnx import agreement, reader
from supersonic_tasks.tvm.programs import network as networks
from supersonic_tasks.tvm.service import TvmTask
from tests.tasks.tvm.libraries import assert_close, compiled, loaded, model_of, reference, saved

pytestmark = pytest.mark.usefixtures("untimed")

ONLY_FROM_THE_SCRIPT = """
import runpy, sys
sys.meta_path[:] = [each for each in sys.meta_path if "editable" not in repr(each).lower()]
del sys.argv[0]
sys.modules["torch"] = None  # TVM would import it, which takes long.
runpy.run_path(sys.argv[0], run_name="__main__")
assert all("rebuild.pyz" in each.__file__ for name, each in sys.modules.items() if name.startswith("supersonic"))
"""


def example_inputs():
    rng = np.random.default_rng(1)
    return {"input0": rng.standard_normal((2, 8, 16, 16), np.float32), "input1": rng.integers(10, size=(2, 16))}


@pytest.fixture(scope="module")
def deployed(network, tmp_path_factory):
    """The folder of the artifacts. The user's inputs give the dynamic axis its size."""
    folder = tmp_path_factory.mktemp("deployed")
    np.savez(folder / "inputs.npz", **example_inputs())
    options = {"evals": 6, "inputs": str(folder / "inputs.npz"), "progress": False}
    (result,) = supersonic.deploy("tvm", network, out=folder / "out", **options).programs
    assert (result.baseline.name, result.error) == ("ONNX Runtime", None)
    assert result.check == "tested" if result.ratio > 1 else result.note.startswith("ONNX Runtime is")
    return (folder / "out" / result.artifacts["library"]).parent


@pytest.mark.slow
def test_the_script_builds_a_model_with_other_weights(network, deployed, tmp_path):
    model = onnx.load(network)
    for each in (each for each in model.graph.initializer if each.dims):
        each.CopyFrom(onnx.numpy_helper.from_array(-onnx.numpy_helper.to_array(each), each.name))
    onnx.save(model, tmp_path / "other.onnx")
    command = [deployed / "rebuild.pyz", tmp_path / "other.onnx", tmp_path / "other.so"]
    subprocess.run([sys.executable, "-c", ONLY_FROM_THE_SCRIPT, *command], check=True)
    libraries = {deployed / "my_net.so": network, tmp_path / "other.so": tmp_path / "other.onnx"}
    for library, file in libraries.items():
        assert_close(loaded(library)(example_inputs()), reference(file)(example_inputs()))


@pytest.mark.slow
def test_the_script_refuses_a_library_that_differs(network, deployed, tmp_path):
    """Without floating point the outputs must be equal, and two runtimes' sums are not."""
    shutil.copytree(deployed, tmp_path, dirs_exist_ok=True)
    recipe = json.loads((deployed / "recipe.json").read_text())
    (tmp_path / "recipe.json").write_text(json.dumps(recipe | {"floats": False}))
    command = [sys.executable, "-c", ONLY_FROM_THE_SCRIPT, tmp_path / "rebuild.pyz", network, tmp_path / "new.so"]
    ended = subprocess.run(command, capture_output=True, text=True)
    assert (ended.returncode, ended.stderr.count("\n"), (tmp_path / "new.so").exists()) == (2, 1, False)
    assert "differs from ONNX Runtime" in ended.stderr


def image_blocks():
    """Every way in which an image keeps its channels innermost."""
    g = Graph()
    x = g.conv(g.input(1, 3, 22, 22), 16, 3, 2, relu=False)
    statistics = *(g.weights(16, fan_in=6) for _ in range(3)), g.constant(np.full(16, 0.7, np.float32))
    x = g.node("Clip", g.node("BatchNormalization", x, *statistics), *(g.constant(np.float32(n)) for n in (0, 6)))
    x = g.node("LeakyRelu", g.node("Sum", g.conv(x, 16, 3, relu=False), x), alpha=0.3)
    x = g.node("Concat", x, g.conv(x, 8, 1, groups=2), shape=(1, 24, 11, 11), axis=1)
    x = g.reshape(g.transpose(g.reshape(x, 1, 3, 8, 11, 11), 0, 2, 1, 3, 4), 1, 24, 11, 11)
    x = g.node("Slice", x, *(g.constant(np.array([each])) for each in (4, 20, 1)), shape=(1, 16, 11, 11))
    x = g.pool(g.conv(x, 16, 3, groups=16), 3, pad=1)
    x = g.node("Mul", x, g.node("Sigmoid", g.node("GlobalAveragePool", x, shape=(1, 16, 1, 1))))
    x = g.node("AveragePool", x, kernel_shape=[3, 3], pads=[1] * 4)
    return g.model(g.dense(g.flatten(x), 10))


def attention():
    g = Graph()
    x = g.input(1, 10, 24)
    mean = {"shape": (1, 10, 1), "axes": [-1]}
    centred = g.node("Sub", x, g.node("ReduceMean", x, **mean))
    variance = g.node("ReduceMean", g.node("Pow", centred, g.constant(np.float32(2))), **mean)
    x = g.node("Div", centred, g.node("Sqrt", g.node("Add", variance, g.constant(np.float32(1e-5)))))
    q, k = (g.reshape(g.dense(x, 24), 1, 10, 2, 12) for _ in range(2))
    scores = g.node("Add", g.matmul(g.transpose(q, 0, 2, 1, 3), g.transpose(k, 0, 2, 3, 1)), g.input(1, 1, 1, 10))
    y = g.transpose(g.matmul(g.node("Softmax", scores), g.transpose(k, 0, 2, 1, 3)), 0, 2, 1, 3)
    y = g.dense(g.reshape(y, 1, 10, 24), 24)
    return g.model(g.normalise(g.node("Add", g.node("Mul", y, g.node("Erf", y)), x)))


@pytest.mark.slow
@pytest.mark.parametrize(
    ("build", "kinds"),
    [
        (image_blocks, {"Convolution": 3, "Selection": 1, "Window": 3, "Reduction": 1, "Copy": 2, "Product": 1}),
        (attention, {"Normalisation": 3, "Product": 5}),
    ],
)
def test_a_graph_becomes_few_kernels_which_are_right_with_any_schedules(task, tmp_path, build, kinds):
    program = saved(build(), tmp_path)
    model, rng = task.loaded(program), random.Random(0)
    assert Counter(type(each.operation).__name__ for each in model.kernels for _ in range(each.count)) == kinds
    assert (model.workloads, model.remarks) == ([], [])
    plans = {each.name: f"1 {rng.choice(list(each.space.schedules))}" for each in model.kernels}
    assert task.export(program, Candidate(json.dumps(plans))).check == "tested"


@pytest.mark.parametrize("followed", [False, True])
def test_an_image_is_not_transposed_for_a_depthwise_convolution_alone(task, tmp_path, followed):
    g = Graph()
    x = g.conv(g.input(1, 8, 64, 64), 8, 3, groups=8)
    model = task.loaded(saved(g.model(g.conv(x, 8, 1) if followed else x), tmp_path))
    assert (bool(model.kernels), bool(model.workloads)) == (followed, not followed)


def test_constant_factors_go_into_the_weights_and_an_old_clip_is_fused(task, tmp_path):
    nodes = "c = Conv(x, w) s = Mul(c, f) t = Add(s, f) y = Clip<min=-0.5, max=6.0>(t)"
    weights = "float[2,1,1,1] w = {1, 2}, float[2,1,1] f = {3, -4}"
    text = (
        f'<ir_version: 5, opset_import: ["" : 10]> g (float[1,1,4,4] x) => (float[1,2,4,4] y) <{weights}> {{ {nodes} }}'
    )
    model = task.loaded(saved(parsed := onnx.parser.parse_model(text), tmp_path))
    steps = [step.name for each in model.kernels for step in each.operation.steps]
    assert (steps, model.workloads) == (["column", "add", "scalar", "maximum", "scalar", "minimum"], [])
    assert model.remarks == [], "it was not converted"
    inputs = {"x": np.linspace(-3, 3, 16, dtype="f").reshape(1, 1, 4, 4)}
    assert_close(compiled(parsed)(inputs), reference(parsed)(inputs))


@pytest.mark.slow
def test_winograd_is_given_up_where_the_network_magnifies_its_rounding(task, tmp_path):
    """The outputs are small differences of large sums, which are exact if they are computed directly."""
    g = Graph()
    x = g.node("Floor", g.node("Mul", g.input(1, 8, 12, 12), g.constant(np.float32(9))))
    y = g.node("Conv", x, g.constant(np.ones((8, 8, 3, 3), np.float32)), pads=[1] * 4)
    program = saved(g.model(g.node("Mul", g.node("Sub", y, g.node("Round", y)), g.constant(np.float32(1e3)))), tmp_path)
    (kernel,) = (each for each in task.loaded(program).kernels if each.name.startswith("conv"))
    schedule = next(each for each in kernel.space.schedules if each.winograd == 6)
    exported = task.export(program, Candidate(json.dumps({kernel.name: f"1 {schedule}"})))
    assert " or more were given up, as the outputs missed" in exported.measurement.message
    assert not any("winograd" in each for each in exported.changes)


@pytest.mark.slow
def test_a_loss_to_onnx_runtime_is_said_first_and_the_library_is_still_tuned(tmp_path):
    g = Graph()
    exported = TvmTask({"kernels": "stock"}).export(saved(g.model(g.dense(g.input(128, 256), 256)), tmp_path), None)
    assert exported.measurement.message == "ONNX Runtime is faster: it takes 2 ms, and the exported library 3 ms"
    assert "library" in {each.name for each in exported.artifacts}
    assert exported.changes


def test_token_numbers_are_drawn_from_the_whole_table(network):
    ((inputs, _),) = agreement.cases(reader.read(network, {"batch": [2]}, {}), None)
    assert set(inputs["input1"].flat) > {0, 1, 9}


def test_the_library_is_held_to_onnx_runtimes_output(task, tmp_path):
    """No build is known to differ only after the search, so the stored output is changed under the task."""
    program = saved(model_of(["Relu(x)"], {"x": np.zeros(4, "f")}), tmp_path)
    model = task.loaded(program)
    model.before_search()
    model._tolerance = Error(1e-4)
    stored = model._cases[0] / "expected.npz"
    np.savez(stored, np.load(stored)["arr_0"] + 1)
    assert task.export(program, None).measurement.outcome == "wrong-output"


def test_inputs_that_do_not_fit_are_named(task, network, tmp_path):
    np.savez(tmp_path / "inputs.npz", input0=np.zeros((2, 8, 16, 15)), words=np.zeros((2, 16), int))
    with pytest.raises(BadInput) as caught:
        networks.Network(Program(network.name, str(network)), task._pool, task._recipe, str(tmp_path / "inputs.npz"))
    causes = "lacks 'input1'", "no input 'words'", "(2, 8, 16, 15) for (2, 8, 16, 16)", "type float64 for float32"
    assert all(each in str(caught.value) for each in causes)


@pytest.mark.parametrize(("content", "cause"), [(None, "No such file"), (b"", "no archive"), (b"PK\3\4", "no archive")])
def test_inputs_that_cannot_be_read(tmp_path, content, cause):
    if content is not None:
        (tmp_path / "inputs.npz").write_bytes(content)
    with pytest.raises(BadInput, match=cause):
        TvmTask({"inputs": str(tmp_path / "inputs.npz")})


@pytest.mark.slow
@pytest.mark.parametrize(("version", "nodes"), [(6, "y = Mul(x, x)"), (7, "y = Upsample<scales=[1.0,1.0,1.5,2.0]>(x)")])
def test_an_old_operator_set_is_converted_or_mended(task, tmp_path, version, nodes):
    text = f'<ir_version: 3, opset_import: ["" : {version}]> g (float[1,2,4,4] x) => (float[?,?,?,?] y) {{ {nodes} }}'
    program = saved(onnx.parser.parse_model(text), tmp_path)
    assert task.open(program).baseline.ok
    assert task.loaded(program).remarks

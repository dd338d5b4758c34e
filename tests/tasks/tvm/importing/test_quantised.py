"""Models as ONNX Runtime's quantiser writes them get integer kernels, and give its outputs."""

import numpy as np
import onnx
import pytest

from supersonic_tasks.common.machine.processor import Processor
from supersonic_tasks.tvm.benchmarks.layers import Graph
from supersonic_tasks.tvm.importing import importer
from supersonic_tasks.tvm.kernels.operations import Convolution, Product
from supersonic_tasks.tvm.onnx import reference as onnx_runtime
from tests.tasks.tvm.libraries import compiled, kernels_of, model_of

RANDOM = np.random.default_rng(0)
IMAGES = [{"input0": RANDOM.normal(size=(2, 3, 14, 13)).astype("f")} for _ in range(4)]
FORMS = {
    "QDQ signed by channel": ("QDQ", "QInt8", "QInt8", True),
    "operators unsigned": ("QOperator", "QUInt8", "QUInt8", False),
    "dynamic": (None, None, "QUInt8", False),
    "QDQ mixed": pytest.param("QDQ", "QUInt8", "QInt8", False, marks=pytest.mark.slow),
    "operators signed by channel": pytest.param("QOperator", "QInt8", "QInt8", True, marks=pytest.mark.slow),
}


def network():
    g = Graph()
    x = g.conv(g.input(2, 3, 14, 13), 20, 3)
    x = g.node("Add", g.conv(g.conv(x, 20, 3, groups=20), 20, 1, relu=False), x)
    x = g.pool(
        g.node("Concat", x, g.node("Sigmoid", g.conv(x, 12, 1, groups=2, relu=False)), shape=(2, 32, 14, 13), axis=1), 2
    )
    pooled = g.node("Gemm", g.average(x), g.weights(9, 32, fan_in=32), g.weights(9), shape=(2, 9), transB=1)
    return g.model(pooled, g.dense(g.reshape(x, 2, 32, 42), 17))


def quantised(folder, form, activations, weights, per_channel):
    from onnxruntime import quantization as q

    class Examples(q.CalibrationDataReader):
        left = iter(IMAGES)

        def get_next(self):
            return next(self.left, None)

    onnx.save(network(), source := folder / "float.onnx")
    options = {"weight_type": q.QuantType[weights], "per_channel": per_channel}
    if form:
        options |= {"quant_format": q.QuantFormat[form], "activation_type": q.QuantType[activations]}
        q.quantize_static(source, folder / "int8.onnx", Examples(), **options)
    else:
        q.quantize_dynamic(source, folder / "int8.onnx", **options)
    return onnx.load(folder / "int8.onnx")


def expected(model, inputs):
    return onnx_runtime.runner(onnx.ModelProto.FromString(model.SerializeToString()))(inputs)


@pytest.mark.parametrize(("form", "activations", "weights", "per_channel"), FORMS.values(), ids=FORMS)
def test_each_form_gets_integer_kernels_and_differs_only_in_rare_levels(
    tmp_path, form, activations, weights, per_channel
):
    model = quantised(tmp_path, form, activations, weights, per_channel)
    products = [each for each in kernels_of(model) if isinstance(each, Convolution | Product)]
    assert [bool(each.integers) for each in products] == [True] * 5
    assert not importer.doubts(model)
    ours = compiled(model)
    for inputs in IMAGES:
        for found, wanted in zip(ours(inputs), expected(model, inputs), strict=True):
            assert np.abs(found - wanted).mean() < 1e-3 * np.abs(wanted).mean()


@pytest.mark.parametrize("cpu", ["", "x86-64-v3", pytest.param("x86-64", marks=pytest.mark.slow)])
def test_sums_of_the_largest_products_are_exact(cpu):
    """AVX2's instruction for bytes would saturate on these."""
    if cpu and "avx2" not in Processor.here().features:
        pytest.skip("needs a processor with AVX2")
    weights = {
        "signed": RANDOM.choice(np.int8([-128, 127, 127]), (99, 21)),
        "unsigned": RANDOM.choice(np.uint8([0, 255]), (99, 21)),
        "zeros": RANDOM.choice(np.uint8([0, 255, 7]), 21),
    }
    inputs = {"x": RANDOM.choice(np.uint8([0, 255, 255]), (9, 99)), "zero": np.array(3, np.uint8)}
    sums = "a = MatMulInteger(x, signed, zero) b = MatMulInteger(x, unsigned, zero, zeros)"
    model = model_of(["Cast<to=1>(a)", "Cast<to=1>(b)", "Identity(b)"], inputs, weights, sums)
    x = inputs["x"].astype(int) - 3
    exact = x @ weights["signed"], *[x @ (weights["unsigned"].astype(int) - weights["zeros"])] * 2
    assert sorted(each.integers for each in kernels_of(model) if isinstance(each, Product)) == ["centred", "shifted"]
    np.testing.assert_array_equal(compiled(model, cpu=cpu)(inputs), exact)


def test_halves_round_to_even_and_limits_saturate():
    inputs = {"x": np.float32([*np.arange(-8, 8, 0.25), 1e9, -1e9, np.inf, -np.inf])}
    weights = {"scale": np.float32(0.5), "odd": np.uint8(7), "signed": np.int8(-3)}
    model = model_of(["QuantizeLinear(x, scale, odd)", "QuantizeLinear(x, scale, signed)"], inputs, weights)
    for found, wanted in zip(compiled(model)(inputs), expected(model, inputs), strict=True):
        np.testing.assert_array_equal(found, wanted, strict=True)

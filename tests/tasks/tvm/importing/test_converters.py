"""Our own converters are not compared with ONNX Runtime as a model is opened, so they are here."""

import numpy as np
import pytest

from supersonic_tasks.tvm.importing import importer
from tests.tasks.tvm.libraries import assert_close, compiled, kernels_of, model_of, reference, with_shapes

RANDOM = np.random.default_rng(0)


def drawn(*shape):
    return RANDOM.normal(size=shape).astype("f")


def assert_agree(model, calls, *cases):
    ours, theirs = compiled(model), reference(model)
    for inputs in cases:
        assert_close(ours(inputs), theirs(inputs), calls if len(calls) == len(model.graph.output) else None)


def test_movements():
    weights = {
        **{"a": [1, -2], "b": [99, -99], "axes": [1, -1], "steps": [2, -3], "c": [-99, 1], "d": [5, 9], "ones": [1, 2]},
        **{
            "shape": [0, -1, 10],
            "one": [1],
            "last": -1,
            "some": [[0, -1], [2, 2]],
            "parts": [3, 5],
            "wide": [3, 1, 1, 1, 1],
        },
        **{
            "counts": [1, 2, 1, 3],
            "scales": np.float32([1, 1, 3, 2]),
            "k": drawn(8, 8, 1, 1),
            "slopes": drawn(8, 1, 1),
        },
    }
    calls = [
        *("Slice(i, a, b, axes, steps)", "Slice(i, c, d, axes, ones)", "Slice(i, d, c)", "Reshape(i, shape)"),
        *("Flatten<axis=-1>(i)", "Unsqueeze(i, axes)", "Gather<axis=2>(i, last)", "Gather<axis=1>(i, some)"),
        *("p, q = Split<axis=1>(i, parts)", "r, s, t = Split<axis=1, num_outputs=3>(i)", "Expand(i, wide)"),
        *("Tile(i, counts)", 'Resize(i, "", scales)', "Concat<axis=-1>(i, x, i)", "Concat<axis=1>(x, i)"),
        *("DepthToSpace<blocksize=2>(i)", 'DepthToSpace<blocksize=2, mode="CRD">(i)', "Softmax<axis=1>(i)"),
        *("Transpose<perm=[0,2,3,1]>(i)", "ReduceMean(i, one)", "GlobalMaxPool(i)", "PRelu(i, slopes)"),
    ]
    inputs = {"x": drawn(2, 8, 5, 6)}
    model = model_of(calls, inputs, weights, "i = Conv(x, k)")
    assert not importer.doubts(model)
    assert_agree(model, calls, inputs)


def test_convolutions_and_products():
    weights = {
        **{
            "k": drawn(6, 4, 2, 3),
            "t": drawn(4, 5, 4, 2),
            "b": drawn(5),
            "line": drawn(7, 4, 3),
            "back": drawn(4, 3, 6),
        },
        **{"m": drawn(5, 6), "v": drawn(6), "low": np.float32(1), "high": np.float32(-1)},
    }
    calls = [
        *(f'Conv<auto_pad="{each}", strides=[2,3]>(x, k)' for each in ("SAME_UPPER", "SAME_LOWER", "VALID")),
        "ConvTranspose<strides=[2,2], pads=[1,0,2,1], output_padding=[1,0]>(x, t, b)",
        *("Conv<pads=[2,1], dilations=[2]>(s, line)", "ConvTranspose<strides=[3]>(s, back)"),
        *("MaxPool<kernel_shape=[3], strides=[2], pads=[1,1]>(l)", "Clip(x, low, high)", "MatMul(z, v)"),
        *("Gemm<transB=1, alpha=2.0, beta=0.5>(z, m, b)", "Gemm<transA=1>(z, z)", "LayerNormalization(z, v)"),
    ]
    inputs = {"x": drawn(2, 4, 7, 8), "s": drawn(2, 4, 19), "z": drawn(3, 6)}
    assert_agree(model_of(calls, inputs, weights, "l = Conv(s, line)"), calls, inputs)


def test_constants_fold_as_onnx_runtime_computes_them():
    weights = {"a": [-7, 7], "b": [2, -2], "square": drawn(2, 2)}
    before = "q = Div(a, b) r = Mod(a, b) d = Det(square) shape = Shape<start=-1>(x) n = Mul(q, shape)"
    inputs = {"x": np.array([1, 2]), "f": drawn(2)}
    assert_agree(model_of(["Add(x, n)", "Add(x, r)", "Add(f, d)"], inputs, weights, before), [], inputs)


@pytest.mark.parametrize(
    ("kind", "gates", "attributes"),
    [
        ("LSTM", 4, 'direction="bidirectional"'),
        ("GRU", 3, 'direction="reverse", linear_before_reset=1'),
        pytest.param("GRU", 3, 'direction="bidirectional"', marks=pytest.mark.slow),
        pytest.param("RNN", 1, 'direction="forward"', marks=pytest.mark.slow),
    ],
)
def test_recurrent_layers_at_any_length(kind, gates, attributes):
    count, more = 1 + ("bidirectional" in attributes), ", c" * (kind == "LSTM")
    weights = {
        "w": drawn(count, gates * 19, 7) / 3,
        "r": drawn(count, gates * 19, 19) / 4,
        "b": drawn(count, gates * 38),
    }

    def inputs(length):
        states = {name: drawn(count, 3, 19) for name in "hc"}
        return {"x": drawn(length, 3, 7), "lengths": np.int32([length, length // 2, 1]), **states}

    call = f"y, last{more and ', cell'} = {kind}<hidden_size=19, {attributes}>(x, w, r, b, lengths, h{more})"
    assert_agree(with_shapes(model_of([call], inputs(5), weights), "of5=1..6"), [], *map(inputs, (1, 2, 6)))


def test_a_quantised_lstm():
    weights = {name: RANDOM.integers(256, size=(1, rows, 64), dtype=np.uint8) for name, rows in (("w", 7), ("r", 16))}
    weights |= {"scale": np.float32([0.003]), "zero": np.uint8([120])}
    call = (
        'y = com.microsoft.DynamicQuantizeLSTM<hidden_size=16>(x, w, r, "", "", "", "", "", scale, zero, scale, zero)'
    )
    model = model_of([call], inputs := {"x": drawn(6, 1, 7)}, weights)
    assert sum(bool(getattr(each, "integers", "")) for each in kernels_of(model)) == 2
    assert_close(compiled(model)(inputs), reference(model)(inputs), tolerance=5e-3)


def test_a_detectors_post_processing():
    before = """kept = NonMaxSuppression(boxes, scores, most, overlap, least) places = Gather<axis=1>(kept, two)
        first = Gather(scores, zero) best = ReduceMax<keepdims=0>(first, axis) own = Gather(best, places)
        count = Shape(own) k = Min(count, five)"""
    calls = ["Identity(kept)", "top, order = TopK(own, k)", "Gather<axis=1>(boxes, places)"]
    calls.append("NonMaxSuppression<center_point_box=1>(boxes, scores, most, overlap)")
    weights = {"most": [7], "overlap": np.float32([0.3]), "two": 2, "zero": 0, "axis": [0], "five": [5]}
    cases = [
        {"boxes": abs(drawn(1, 60, 4)), "scores": drawn(1, 3, 60), "least": np.float32([least])}
        for least in (-9, 0, 2, 9)
    ]
    assert_agree(model_of(calls, cases[0], weights, before), [], *cases)


def test_branches_get_kernels_and_may_differ_in_shape():
    branches = "then_branch = a () => (p) { p = MatMul(x, w) }, else_branch = b () => (q) { q = Softmax(x) }"
    cases = [{"x": drawn(3, 8), "c": np.array([each])} for each in (True, False)]
    model = model_of(["Relu(y)"], cases[0], {"w": drawn(8, 5)}, f"y = If<{branches}>(c)")
    assert len(kernels_of(model)) == 2
    assert_agree(model, [], *cases)

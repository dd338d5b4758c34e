"""Libraries agree with ONNX Runtime on NaN, the infinities, data far from zero, and bad indices and divisors."""

import random

import numpy as np
import pytest

from supersonic_tasks.tvm.export import checks
from supersonic_tasks.tvm.export.recipe import Recipe
from supersonic_tasks.tvm.onnx import agreement
from tests.tasks.tvm.libraries import assert_close, compiled, model_of, reference

SHAPE = 1, 8, 9, 10
RANDOM = np.random.default_rng(0)
WEIGHTS = {
    **{name: np.float32(value) for name, value in {"zero": 0, "low": -1, "two": 2, "three": 3}.items()},
    **{name: np.array(value) for name, value in {"last": [3], "channels": [1], "begin": [2], "end": [7]}.items()},
    "scales": np.float32([1, 1, 0.7, 0.7]),
    "w8": RANDOM.uniform(0.5, 1.5, 8).astype("f"),
    "w10": RANDOM.uniform(0.5, 1.5, 10).astype("f"),
    "matrix": RANDOM.normal(size=(10, 5)).astype("f"),
    **{f"k{size}": RANDOM.normal(size=(8, 8, size, size)).astype("f") for size in (1, 3, 5)},
    "depthwise": RANDOM.normal(size=(8, 1, 3, 3)).astype("f"),
}
UNARY = "Relu LeakyRelu Elu Selu ThresholdedRelu HardSigmoid HardSwish Sigmoid Tanh Erf Gelu Softplus Mish Exp Sqrt Abs"
ELEMENTWISE = [
    *(f"{each}(x)" for each in (*UNARY.split(), "Neg", "Sign")),
    *(f"{each}(x, z)" for each in ("Add", "Sub", "Mul", "Div", "Max", "Min", "Sum", "PRelu")),
    *("Clip(x, low, two)", "Clip(x, low)", "Max(x, low)", "Min(two, x)", "Pow(x, two)", "Pow(x, three)"),
    *("Sub(x, x)", "Mul(x, zero)"),
]
ROWS = [
    *("Softmax(x)", "Softmax<axis=1>(x)", "LogSoftmax(x)", "LayerNormalization(x, w10, w10)", "Transpose(x)"),
    *("MeanVarianceNormalization(x)", "InstanceNormalization(x, w8, w8)", "Relu(product)", "MatMul(x, turned)"),
]
IMAGES = [
    *("LeakyRelu(c1)", "Relu(normal)", "Conv<group=8, pads=[1,1,1,1]>(c1, depthwise)", "GlobalAveragePool(c1)"),
    *(
        "AveragePool<kernel_shape=[3,3], pads=[1,1,1,1]>(c1)",
        "Concat<axis=1>(c1, z)",
        "Slice(c1, begin, end, channels)",
    ),
]
SHARED = """product = MatMul(x, matrix) turned = Transpose<perm=[0,1,3,2]>(z) c1 = Conv(x, k1, w8)
    c3 = Conv<pads=[1,0,1,2]>(z, k3) normal = BatchNormalization(c3, w8, w8, w8, w8)"""
OTHER_ALGORITHMS = ("patches", 3), ("winograd2", 3), ("winograd6", 3), ("winograd2", 5), ("winograd4", 5)
ZEROS = {"x": np.zeros(SHAPE, "f"), "z": np.zeros(SHAPE, "f")}


def unusual(shape=SHAPE, names="xz"):
    """Yield inputs that are far from zero, that are large, and that have a few of each special value."""
    rng = np.random.default_rng(1)
    for mean, spread in ((1013, 0.5), (-1013, 0.5), (0, 100)):
        yield {name: rng.normal(mean, spread, shape).astype("f") for name in names}
    for specials in ([np.nan], [np.inf], [-np.inf], [np.nan, np.inf, -np.inf]):
        for share in (0.003, 0.01, 0.3):
            yield {
                name: np.where(rng.random(shape) < share, rng.choice(specials, shape), rng.normal(size=shape)).astype(
                    "f"
                )
                for name in names
            }


def assert_agree(ours, model, names=None):
    theirs = reference(model)
    for inputs in unusual():
        # At 1013, a float is good to 6e-5, and so a mean or a sum that cancels is no better.
        assert_close(ours(inputs), theirs(inputs), names, tolerance=2e-3)


@pytest.mark.parametrize("own_kernels", [True, pytest.param(False, marks=pytest.mark.slow)], ids=["own", "stock"])
@pytest.mark.parametrize("calls", [ELEMENTWISE, ROWS, IMAGES], ids=["elementwise", "rows", "images"])
def test_operators(calls, own_kernels):
    model = model_of(calls, ZEROS, WEIGHTS, SHARED)
    assert_agree(compiled(model, own_kernels), model, calls)


@pytest.mark.parametrize(
    ("algorithm", "taps"),
    [("winograd4", 3), *(pytest.param(*each, marks=pytest.mark.slow) for each in OTHER_ALGORITHMS)],
)
def test_each_algorithm_of_a_convolution(algorithm, taps):
    used = set()

    def choose(space):
        schedule = random.Random(0).choice([e for e in space.schedules if e.algorithm == algorithm] or [space.start])
        used.add(schedule.algorithm)
        return schedule

    model = model_of(["Relu(sum)"], ZEROS, WEIGHTS, f"c = Conv<pads=[1,2,1,0]>(x, k{taps}, w8) sum = Neg(c)")
    assert_agree(compiled(model, choose=choose), model)
    assert algorithm in used


@pytest.mark.slow
def test_repairs():
    calls = [
        'Resize<mode="linear", antialias=1>(x, "", scales)',
        "Celu<alpha=2.0>(x)",
        'AveragePool<kernel_shape=[2,2], strides=[3,3], auto_pad="SAME_LOWER">(x)',
        "y, mean, inverse = LayerNormalization(z, w10, w10)",
    ]
    original, model = (model_of(calls, ZEROS, WEIGHTS) for _ in range(2))
    repaired = agreement.establish(model, None, checks.compiler(Recipe(1, own_kernels=True)))
    assert {each.op_type for each in repaired} >= {"Resize", "Celu", "LayerNormalization"}
    ours, theirs = compiled(model), reference(original)
    for inputs in unusual():
        assert_close(ours(inputs)[:-2], theirs(inputs)[:-2], tolerance=2e-3)


def test_where_onnx_runtime_is_no_reference():
    """Its maxima keep a NaN or not by its place, and it takes a group's variance as a difference of large means."""
    calls = ["MaxPool<kernel_shape=[3,2], strides=[3,2]>(c)", "ReduceMax(x, last)", "ReduceMin(x, last)"]
    calls += ["ReduceLogSumExp(x, last)", "ArgMax<axis=3>(x)", "GroupNormalization<num_groups=2>(x, w8, w8)"]
    ours = compiled(model_of(["c = Conv(x, k1)", *calls], ZEROS, WEIGHTS))
    for inputs in unusual():
        (image, *outputs), x, w8 = ours(inputs), inputs["x"], WEIGHTS["w8"].reshape(8, 1, 1)
        groups = x.reshape(2, -1).astype(float)
        with np.errstate(all="ignore"):
            normal = (groups - groups.mean(1, keepdims=True)) / np.sqrt(groups.var(1, keepdims=True) + 1e-5)
            expected = [image.reshape(1, 8, 3, 3, 5, 2).max((3, 5)), x.max(3, keepdims=True), x.min(3, keepdims=True)]
            expected += np.logaddexp.reduce(x, 3, keepdims=True), np.fmax(x, -np.inf).argmax(3, keepdims=True)
        assert_close(outputs, [*expected, (normal.reshape(SHAPE) * w8 + w8).astype("f")], calls, tolerance=1e-3)


def test_large_images_that_are_far_from_zero():
    """A long sum loses the digits that tell the values apart."""
    calls = [
        "MeanVarianceNormalization(x)",
        "InstanceNormalization(x, one, zero)",
        "GlobalAveragePool(x)",
        "Conv(x, k)",
    ]
    x = next(unusual((1, 1, 256, 256), "x"))["x"]
    weights = {"one": np.ones(1, "f"), "zero": np.zeros(1, "f"), "k": np.ones((1, 1, 1, 1), "f")}
    mean = x.mean(dtype=float, keepdims=True)
    normal = ((x - mean) / x.std(dtype=float)).astype("f")
    assert_close(compiled(model_of(calls, {"x": x}, weights))({"x": x}), [normal, normal, mean.astype("f"), x], calls)


TABLE = RANDOM.normal(size=(5, 4)).astype("f")
IMAGE = RANDOM.normal(size=(2, 1, 2, 2)).astype("f")
INDEXING = {
    "Gather": ("Gather(x, i)", TABLE, [[0, 4], [-5, -1]], [5, -6]),
    "Gather of weights": ("Gather<axis=-1>(table, i)", TABLE, np.int32([3, -4]), [4, -5]),
    "Gather of one": ("Gather(x, i)", TABLE, -2, [5, -6]),
    "GatherElements": ("GatherElements<axis=1>(x, i)", TABLE, [[0, 3], [-4, 1]], [4, -5]),
    "GatherND": ("GatherND(x, i)", TABLE, [[4, 3], [-5, -4]], [4, -5]),
    "GatherND in batches": ("GatherND<batch_dims=1>(x, i)", TABLE, [[0], [1], [2], [3], [-4]], [4, -5]),
    "Scatter": ("Scatter(x, i, square)", TABLE, [[0, 4], [-2, -3]], [5, -6]),
    "ScatterElements": ("ScatterElements(x, i, square)", TABLE, [[0, 4], [-2, -3]], [5, -6]),
    "ScatterND": ("ScatterND(x, i, pair)", TABLE, [[4, 3], [-5, -4]], [4, -5]),
    "MaxUnpool": (
        "MaxUnpool<kernel_shape=[2,2], strides=[2,2]>(x, i)",
        IMAGE,
        np.arange(24, 32).reshape(2, 1, 2, 2),
        [32, -1],
    ),
    "RoiAlign": ("RoiAlign<sampling_ratio=1>(x, box, i)", IMAGE, [1], [2, -1]),
    "EmbedLayerNormalization": (
        'y, count = com.microsoft.EmbedLayerNormalization(i, "", table, table, "", row, row)',
        TABLE,
        np.int32([[0, 4]]),
        [5, -1],
    ),
}


@pytest.mark.parametrize("name", INDEXING)
def test_an_index_out_of_range_is_an_error(name):
    call, x, valid, beyond = INDEXING[name]
    weights = {
        "table": TABLE,
        "square": TABLE[:2, :2],
        "pair": TABLE[0, :2],
        "row": TABLE[0],
        "box": np.float32([[0, 0, 1, 1]]),
    }
    inputs = {"x": x, "i": np.array(valid)}
    model = model_of([call], inputs, weights, version=10 if name == "Scatter" else 21)
    ours = compiled(model)
    for index in (*beyond, 50_000_000, np.iinfo(inputs["i"].dtype).min):
        wrong = inputs["i"].copy()
        wrong.flat[-1] = index
        with pytest.raises(IndexError, match=f"^{name.split()[0]} node: the index {index} is out of range"):
            ours(inputs | {"i": wrong})
    assert_close(ours(inputs), reference(model)(inputs))


def test_an_integer_division_by_zero_is_an_error():
    calls = ["Div(x, a)", "Mod(x, b)", "Mod<fmod=1>(x, c)", "Div(byte, d)", "Range(zero, nine, e)", "Div(x, count)"]
    given = {"a": [2, -3], "b": [-1, 3], "c": -1, "d": np.uint8([5]), "e": 2, "f": [4]}
    divisors = {name: np.array(each) for name, each in given.items()}
    inputs = {"x": np.array([-(2**63), -7]), "byte": np.uint8([200]), "real": np.float32([1, 0]), **divisors}
    counting = "places = NonZero(f) sizes = Shape(places) count = Gather(sizes, one)"
    model = model_of([*calls, "Div(real, real)"], inputs, {"zero": 0, "one": 1, "nine": 9}, counting)
    ours, theirs = compiled(model), reference(model)
    for name, call in zip(divisors, calls, strict=True):
        wrong = inputs | {name: inputs[name].copy()}
        wrong[name].flat[-1] = 0
        with pytest.raises(Exception, match=r"by zero|not be zero"):
            theirs(wrong)
        with pytest.raises(ValueError, match=rf"^{call[:3]}\w* node: division by zero"):
            ours(wrong)
    for one, other in zip(ours(inputs), theirs(inputs), strict=True):
        np.testing.assert_array_equal(one, other, strict=True)


def test_only_the_branch_that_is_taken_checks_its_indices():
    branches = "then_branch = a () => (p) { p = Gather(x, i) }, else_branch = b () => (q) { q = Gather(x, first) }"
    inputs = {"x": TABLE, "i": np.array([7]), "c": np.array(False)}
    ours = compiled(model_of([f"y = If<{branches}>(c)"], inputs, {"first": [0]}))
    assert_close(ours(inputs), [TABLE[:1]])
    with pytest.raises(IndexError, match="Gather node"):
        ours(inputs | {"c": np.array(True)})


def test_a_shape_that_is_an_input():
    inputs = {"x": TABLE, "shape": np.array([2, 1, 4])}
    model = model_of(["Expand(x, shape)"], inputs)
    ours = compiled(model)
    assert_close(ours(inputs), reference(model)(inputs))
    with pytest.raises(IndexError, match="Expand node"):
        ours(inputs | {"shape": np.array([1, 50_000, 4])})


def test_a_region_of_no_image_is_an_error():
    inputs = {"x": IMAGE, "regions": np.float32([[1, 0, 0, 1, 1]])}
    model = model_of(["MaxRoiPool<pooled_shape=[1,1]>(x, regions)"], inputs)
    ours = compiled(model)
    assert_close(ours(inputs), reference(model)(inputs))
    for image in (2, -1, np.nan):
        with pytest.raises(IndexError, match="MaxRoiPool node"):
            ours(inputs | {"regions": np.float32([[image, 0, 0, 1, 1]])})


def test_operators_whose_shapes_depend_on_the_data_need_no_python(monkeypatch):
    monkeypatch.setattr(np, "unique", None)  # TVM's own functions call these.
    monkeypatch.setattr(np, "atleast_1d", None)
    calls = [
        "NonZero(x)",
        "NonZero(i)",
        "NonZero(half)",
        "NonZero(kept)",
        "Compress<axis=1>(x, kept)",
        "Compress(x, kept)",
    ]
    calls += [
        "Unique(x)",
        "a, b, c, d = Unique<sorted=0>(i)",
        "e, f, g, h = Unique<axis=1>(i)",
        "j, k = Unique<axis=-3>(x)",
    ]
    rng, shape = np.random.default_rng(2), (2, 5, 2)

    def drawn(most):
        x, i = rng.integers(-most, most + 1, (2, *shape))
        return {"x": np.copysign(x, i).astype("f"), "i": (i > 0) + (most << 60), "kept": rng.random(7) < most / 3}

    model = model_of(calls, drawn(1), before="half = Cast<to=10>(x)")
    ours, theirs, cases = compiled(model), reference(model), [drawn(most) for most in (0, 1, 1, 1, 2, 3)]
    outputs = list(map(ours, cases))
    monkeypatch.undo()
    for found, inputs in zip(outputs, cases, strict=True):
        for one, other in zip(found, theirs(inputs), strict=True):
            np.testing.assert_array_equal(one, other, strict=True)

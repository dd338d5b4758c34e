"""One library serves every size in its ranges, and refuses any other."""

import random

import numpy as np
import pytest

from supersonic_tasks.tvm.benchmarks.layers import Graph
from supersonic_tasks.tvm.kernels import sizes
from tests.tasks.tvm.libraries import assert_close, compiled, model_of, reference, with_shapes

RANDOM = np.random.default_rng(0)
STEP = """keys = Concat<axis=1>(past, x) turned = Transpose<perm=[0,2,1]>(keys) scores = MatMul(x, turned)
    shape = Shape(keys) total = Gather(shape, one) places = Range(zero, total, one) real = Cast<to=1>(places)
    biased = Add(scores, real) masked = Mul(biased, mask) shares = Softmax(masked) mixed = MatMul(shares, keys)
    flat = Reshape(mixed, rows)"""


def drawn(*shape):
    return RANDOM.normal(size=shape).astype("f")


def step_inputs(past, total=None):
    return {"x": drawn(2, 1, 24), "past": drawn(2, past, 24), "mask": drawn(total or past + 1)}


@pytest.fixture(scope="module")
def step():
    weights = {"zero": 0, "one": 1, "rows": [-1, 24], "w": drawn(24, 40), "last": [-1], "end": [2**63 - 1], "axis": [1]}
    calls = ["MatMul(flat, w)", "Identity(keys)", "Slice(keys, last, end, axis)", "Flatten(past)"]
    model = with_shapes(model_of(calls, step_inputs(5), weights, STEP), "of5=0..70 of6=of5+1")
    return compiled(model), reference(model)


def test_a_decoders_step_at_every_length_from_an_empty_cache_on(step):
    ours, theirs = step
    for past in range(71):
        inputs = step_inputs(past)
        assert_close(ours(inputs), theirs(inputs))


@pytest.mark.parametrize(
    ("inputs", "cause"),
    [
        (step_inputs(71), r"input 'past': the size 71 of axis 1 is outside its range 0\.\.70"),
        (step_inputs(4, 9), "param=mask"),
        (step_inputs(4) | {"x": np.zeros((2, 1, 24))}, "param=x.*float64"),
        (step_inputs(4) | {"x": drawn(2, 24)}, "param=x.*ndim"),
        (step_inputs(4) | {"x": drawn(2, 1, 25)}, "param=x"),
        (step_inputs(4) | {"x": drawn(2, 1, 48)[..., ::2]}, "input 'x': its values are not contiguous"),
    ],
)
def test_a_wrong_input_is_named(step, inputs, cause):
    with pytest.raises(Exception, match=cause):
        step[0](inputs)


def test_inputs_need_no_alignment_and_no_output_shares_their_memory(step):
    inputs = step_inputs(9) | {"past": drawn(2 * 9 * 24 + 1)[1:].reshape(2, 9, 24)}
    assert_close(step[0](inputs), step[1](inputs))
    assert not np.shares_memory(step[0].uncopied(inputs.values())[-1], inputs["past"])


def test_sizes_that_must_be_equal_are_checked_as_it_runs():
    model = with_shapes(model_of(["MatMul(a, b)"], {"a": drawn(2, 5), "b": drawn(6, 3)}), "of5=2..9 of6=2..9")
    ours, inputs = compiled(model), {"a": drawn(2, 7), "b": drawn(7, 3)}
    assert_close(ours(inputs), [inputs["a"] @ inputs["b"]])
    with pytest.raises(ValueError, match="MatMul node: an operand has the size 7 where 4 is needed"):
        ours(inputs | {"b": drawn(4, 3)})


@pytest.mark.slow
def test_images_of_any_size_with_any_schedules():
    g, rng = Graph(), random.Random(0)
    x = g.conv(g.input(2, 3, 31, 33), 20, 3, 2)
    x = g.node("Add", g.conv(g.conv(x, 20, 5, groups=20), 20, 1), x)
    x = g.node("Mul", x, g.node("Sigmoid", g.node("GlobalAveragePool", x)))
    model = g.model(g.pool(x, 3, pad=1), g.node("AveragePool", x, kernel_shape=[3, 3], pads=[1] * 4))
    for each in model.graph.output:
        each.type.tensor_type.ClearField("shape")
    model = with_shapes(model, "of2=1..2 of31=1..12 of33=2..40")
    ours, theirs = compiled(model, choose=lambda space: rng.choice(list(space.schedules))), reference(model)
    for images, height, width in np.ndindex(2, 12, 39):
        inputs = {"input0": drawn(images + 1, 3, height + 1, width + 2)}
        assert_close(ours(inputs), theirs(inputs))


def test_sums_that_are_kept_in_parts_at_any_size():
    g = Graph()
    model = g.model(g.conv(g.conv(g.input(1, 3, 12, 33), 240, 1, 4), 240, 1))
    model.graph.output[0].type.tensor_type.ClearField("shape")
    model = with_shapes(model, "of33=32..640")
    ours = compiled(model, choose=lambda space: max(space.schedules, key=lambda each: (each.depth > 0, each.blocks)))
    for width in 32, 101, 640:
        inputs = {"input0": drawn(1, 3, 12, width)}
        assert_close(ours(inputs), reference(model)(inputs))


def test_each_branch_has_its_own_memory():
    chain = "{0}1 = MatMul(x, w) {0}2 = Softmax({0}1) {0}3 = MatMul({0}2, w) {0}4 = Softmax({0}3) {0} = {1}({0}4, w)"
    one, other = chain.format("p", "MatMul"), chain.format("q", "Gemm<transB=1>")
    before = f"y = If<then_branch = a () => (p) {{ {one} }}, else_branch = b () => (q) {{ {other} }}>(c) z = Softmax(y)"
    inputs = {"x": drawn(5, 8), "c": np.array([True])}
    model = with_shapes(model_of(["MatMul(z, w)"], inputs, {"w": drawn(8, 8)}, before), "of5=1..9")
    ours = compiled(model)
    for truth in False, True:
        inputs["c"] = np.array([truth])
        assert_close(ours(inputs), reference(model)(inputs))


def test_the_bounds_of_a_size_that_repeats():
    n = sizes.symbol("n0_4_1000")
    assert sizes.bounds(n - n // 4 * 4 + 1) == (1, 4)
    assert (sizes.fit_kernels((n // 2, 3)), sizes.fit_kernels((1001 - n,)), sizes.fit_kernels((n - 4,))) == (
        True,
        False,
        False,
    )

"""Proposes repairs: equivalent ways to write an ONNX node that TVM gets wrong.

A proposal is used only after TVM has been seen to give ONNX Runtime's output with it.
"""

import contextlib
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import onnx
from numpy.typing import NDArray
from onnx import helper, inliner, numpy_helper

from supersonic_tasks.tvm.measure.errors import CallFailed
from supersonic_tasks.tvm.measure.isolation import isolated
from supersonic_tasks.tvm.onnx import graphs, reference
from supersonic_tasks.tvm.onnx.graphs import Values

Nodes = list[onnx.NodeProto]
_WINDOWED = ("Conv", "ConvTranspose", "MaxPool", "AveragePool", "LpPool")
_RESAMPLING = ("Resize", "Upsample", "AveragePool")
"""Operators that are linear in their first input, and separable by axis."""


@dataclass(frozen=True)
class Site:
    """A node, and what is known of the values around it."""

    model: onnx.ModelProto
    node: onnx.NodeProto
    values: Values
    """The values in one run of ONNX Runtime."""
    varying: Collection[str]
    fixed_shapes: Collection[str]

    def value(self, name: str) -> NDArray[Any] | None:
        """Return a computed value or a weight, or `None` if there is none of that name."""
        weights = (numpy_helper.to_array(each) for each in self.model.graph.initializer if each.name == name)
        return self.values[name] if name in self.values else next(weights, None)

    def name(self, purpose: str) -> str:
        """Make a name for a new value inside the replacement."""
        return f"{next(filter(None, self.node.output))}/{purpose}"

    @property
    def attributes(self) -> dict[str, Any]:
        return {each.name: helper.get_attribute_value(each) for each in self.node.attribute}

    @property
    def has_fixed_shapes(self) -> bool:
        """Whether the node's first input and output have the same shapes in every run, so a repair may rely on them."""
        return all(
            each in self.fixed_shapes and each in self.values for each in (self.node.input[0], self.node.output[0])
        )


def proposals(site: Site) -> Iterator[Nodes]:
    """Yield replacements for the node, the smallest change first."""
    outputs = [each for each in site.node.output if each]
    if all(each in site.values and each not in site.varying for each in outputs):
        yield [_constant(each, site.values[each]) for each in outputs]
        return
    # Inputs that are computed from weights and shapes get ONNX Runtime's values.
    known = {name: site.name(f"input{number}") for number, name in enumerate(site.node.input) if name in site.values}
    known = {name: new for name, new in known.items() if name not in site.varying}
    constants = [_constant(new, site.values[name]) for name, new in known.items()]
    if constants:
        yield [*constants, graphs.renamed(site.node, known, {})]
    values = {**site.values, **{new: site.values[name] for name, new in known.items()}}
    site = replace(site, node=graphs.renamed(site.node, known, {}), values=values)
    for repair in (_with_explicit_padding, _in_single_precision, _by_its_definition, _as_weighted_sums):
        for nodes in repair(site):
            yield graphs.needed([*constants, *nodes], outputs)


def _constant(name: str, value: NDArray[Any]) -> onnx.NodeProto:
    return helper.make_node("Constant", [], [name], value=numpy_helper.from_array(value))


def _with_explicit_padding(site: Site) -> Iterator[Nodes]:
    """Turn `auto_pad` and `output_shape` into the `pads` that give ONNX Runtime's shape."""
    node, attributes = site.node, site.attributes
    if node.op_type not in _WINDOWED or not site.has_fixed_shapes:
        return
    if attributes.pop("auto_pad", b"NOTSET") == b"NOTSET" and "output_shape" not in attributes:
        return
    attributes.pop("output_shape", None)
    before, after = (np.array(site.values[each].shape[2:]) for each in (node.input[0], node.output[0]))
    kernel = np.array(attributes.get("kernel_shape") or np.asarray(site.value(node.input[1])).shape[2:])
    window = (kernel - 1) * attributes.get("dilations", 1) + 1
    strides = attributes.get("strides", 1)
    if node.op_type == "ConvTranspose":
        extra = np.array(attributes.get("output_padding", 0))
        total = (before - 1) * strides + window + extra - after
        attributes["output_padding"] = (extra + np.maximum(-total, 0)).tolist()
    else:
        total = (after - 1) * strides + window - before
    total = np.maximum(total, 0)
    less, more = (total // 2).tolist(), (total - total // 2).tolist()
    for pads in (less + more, more + less):  # An odd total has its extra element at the end, or at the start.
        yield [helper.make_node(node.op_type, node.input, node.output, node.name, **(attributes | {"pads": pads}))]


def _in_single_precision(site: Site) -> Iterator[Nodes]:
    """Compute a `float16` node in `float32`, as ONNX Runtime does. TVM rounds every partial sum."""

    def float32_names(names: Any) -> Mapping[str, str]:
        found = [name for name in names if (value := site.value(name)) is not None and value.dtype == np.float16]
        return {name: site.name(f"float32/{name}") for name in found}

    inputs, outputs = float32_names(site.node.input), float32_names(site.node.output)
    if inputs and outputs:
        yield [
            *(helper.make_node("Cast", [old], [new], to=onnx.TensorProto.FLOAT) for old, new in inputs.items()),
            graphs.renamed(site.node, inputs, outputs),
            *(helper.make_node("Cast", [new], [old], to=onnx.TensorProto.FLOAT16) for old, new in outputs.items()),
        ]


def _by_its_definition(site: Site) -> Iterator[Nodes]:
    """Use the simpler nodes by which the ONNX standard defines the operator, if it does."""
    node = site.node
    given = {name: value for name in node.input if (value := site.value(name)) is not None}
    alone = graphs.excerpt(site.model, [node], given, list(filter(None, node.output)))
    with contextlib.suppress(CallFailed):
        kinds = [(node.domain, node.op_type)]
        defined = isolated(lambda: inliner.inline_selected_functions(alone, kinds, inline_schema_functions=True))
        names = {name: site.name(f"defined/{name}") for each in defined.graph.node for name in each.output}
        names = {name: new for name, new in names.items() if name and name not in node.output}
        if all(each.op_type != node.op_type for each in defined.graph.node):
            yield list(_with_centred_variances([graphs.renamed(each, names, names) for each in defined.graph.node]))


def _with_centred_variances(nodes: Nodes) -> Iterator[onnx.NodeProto]:
    """The standard writes a variance as mean(x * x) - mean(x) * mean(x), which cancels if x is far from zero."""
    made = {each.output[0]: each for each in nodes}
    for node in nodes:
        terms = [made.get(each, node) for each in node.input] if node.op_type == "Sub" else []
        if [each.op_type for each in terms] not in (["ReduceMean", "Mul"], ["ReduceMean", "Pow"]):
            yield node
            continue
        (mean, squared_mean), variance = terms, node.output[0]
        centred, square = f"{variance}/centred", f"{variance}/square"
        yield helper.make_node("Sub", [made[mean.input[0]].input[0], squared_mean.input[0]], [centred])
        yield helper.make_node("Mul", [centred, centred], [square])
        yield graphs.renamed(mean, {mean.input[0]: square}, {mean.output[0]: variance})


def _as_weighted_sums(site: Site) -> Iterator[Nodes]:
    """Resample axis by axis. The weights are measured on ONNX Runtime, so this works for any attributes of the node."""
    node = site.node
    if node.op_type not in _RESAMPLING or not site.has_fixed_shapes:
        return
    if any(each in site.varying for each in node.input[1:]):
        return
    source, example = node.input[0], site.values[node.input[0]]
    constants = [_constant(name, site.values[name]) for name in dict.fromkeys(node.input[1:]) if name in site.values]
    alone = graphs.excerpt(site.model, [*constants, node], {source: example}, node.output)
    with contextlib.suppress(CallFailed):
        matrices = reference.with_session(alone, lambda session: _measure_axes(session, source, example))
        nodes: Nodes = []
        for axis, matrix in matrices.items():
            nodes += _weighted_sum(source, axis, example.ndim, matrix, site.name(f"axis{axis}"))
            source = nodes[-1].output[0]
        yield [*nodes, helper.make_node("Identity", [source], node.output)]


def _measure_axes(session: Any, name: str, example: NDArray[Any]) -> dict[int, NDArray[Any]]:
    """Return, for each axis that the session changes, the matrix that maps the input's elements to the output's."""

    def response(axis: int, line: NDArray[Any]) -> NDArray[Any]:
        others = [each for each in range(example.ndim) if each != axis]
        probe = np.broadcast_to(np.expand_dims(line, others), example.shape).astype(example.dtype, order="C")
        lines = np.moveaxis(session.run(None, {name: probe})[0], axis, -1)
        return lines[tuple(size // 2 for size in lines.shape[:-1])].copy()

    matrices = {}
    for axis, size in enumerate(example.shape):
        line = np.random.default_rng(0).integers(1, 100, size)
        answer = response(axis, line)
        if answer.shape != line.shape or not np.allclose(answer, line):
            matrices[axis] = np.stack([response(axis, impulse) for impulse in np.eye(size)], axis=1)
    return matrices


def _weighted_sum(source: str, axis: int, rank: int, matrix: NDArray[Any], prefix: str) -> Nodes:
    """Multiply one axis by a sparse matrix: a `Gather` and a `Mul` for each non-zero weight of a row, added up."""
    terms = max(1, int(np.count_nonzero(matrix, axis=1).max()))
    places = np.argsort(matrix == 0, axis=1, kind="stable")[:, :terms]
    weights = np.take_along_axis(matrix, places, axis=1)
    nodes: Nodes = []

    def add(node: str, *inputs: str, **attributes: Any) -> str:
        nodes.append(helper.make_node(node, inputs, [f"{prefix}/{len(nodes)}"], **attributes))
        return nodes[-1].output[0]

    def constant(value: NDArray[Any]) -> str:
        return add("Constant", value=numpy_helper.from_array(value))

    total = ""
    for number in range(terms):
        term = add("Gather", source, constant(places[:, number]), axis=axis)
        factors = weights[:, number].reshape(-1, *[1] * (rank - axis - 1))
        if (factors != 1).any():
            term = add("Mul", term, constant(factors))
        if not factors.all():  # A row with fewer terms reads some other value, which may be NaN or infinite.
            term = add("Where", constant(factors != 0), term, constant(np.zeros_like(factors)))
        total = add("Add", total, term) if total else term
    return nodes

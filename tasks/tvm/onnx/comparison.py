"""Finds the nodes of an ONNX model that TVM computes differently from ONNX Runtime.

Each node is given ONNX Runtime's values as its inputs, and its own outputs are compared. So a later node cannot hide
a difference, a node is not blamed for an earlier one's error, and rounding errors do not add up. The nodes are put
side by side in one graph, which is built once. A value that is computed from weights and shapes alone stays
connected to the node that reads it, since TVM's importer needs it as a constant.
"""

import contextlib
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import onnx
from numpy.typing import NDArray

from supersonic_tasks.common.tolerance import Tolerance
from supersonic_tasks.tvm.measure.errors import CallFailed, gist
from supersonic_tasks.tvm.measure.isolation import isolated
from supersonic_tasks.tvm.measure.outputs import difference
from supersonic_tasks.tvm.measure.runtimes import Run
from supersonic_tasks.tvm.onnx import graphs
from supersonic_tasks.tvm.onnx.graphs import Values

_OURS, _UNUSED = "/tvm", "/unused"
"""Suffixes that keep what TVM computes apart from ONNX Runtime's value of the same name."""


@dataclass(frozen=True)
class Compiler:
    build: Callable[[onnx.ModelProto], Run]
    doubts: Callable[[onnx.ModelProto], Mapping[str, str]]
    """Imports a model. Gives the outputs of the nodes that must be compared, each with any cause of its failure."""


@dataclass(frozen=True)
class Step:
    """A node of the model, and what TVM is given for it: the node itself, or a replacement."""

    node: onnx.NodeProto
    nodes: Sequence[onnx.NodeProto]


@dataclass(frozen=True)
class Fault:
    """A node that TVM gets wrong."""

    node: onnx.NodeProto
    cause: str
    ran: bool
    """True if TVM gave a different result. False if it failed to import, build or run the node."""


class Comparison:
    """Compares TVM's result for each node of a model with ONNX Runtime's."""

    def __init__(
        self, model: onnx.ModelProto, runs: Sequence[Values], given: Collection[str], compiler: Compiler
    ) -> None:
        """Each of `runs` has ONNX Runtime's values for one set of inputs.

        TVM takes the values that `given` names from there, and computes the others itself.
        """
        self._model, self._runs, self._compiler = model, runs, compiler
        self._given = {name for name in given if name in runs[0]}
        outputs = {each.name for each in model.graph.output}
        self._nodes = graphs.needed(model.graph.node, outputs)
        read = {name for node in self._nodes for name in graphs.reads(node)}
        self._compared = (outputs | (read & graphs.varying(model))) & runs[0].keys()

    def faults(self, doubted: Collection[str]) -> Iterator[list[Fault]]:
        """Yield the nodes with `doubted` outputs that cannot be imported, which is quick. Then yield the wrong ones."""
        steps = [Step(each, [each]) for each in self._nodes if any(name in doubted for name in self._outputs(each))]
        causes: Mapping[str, str] = {}
        with contextlib.suppress(CallFailed):
            causes = isolated(lambda: self._compiler.doubts(self._part(steps, self._runs[0])[0]))
        failures = [causes.get(self._outputs(each.node)[0] + _OURS) for each in steps]
        yield [Fault(step.node, cause, ran=False) for step, cause in zip(steps, failures, strict=True) if cause]
        yield list(self._faults([step for step, cause in zip(steps, failures, strict=True) if not cause]))

    def accepts(self, step: Step) -> bool:
        """Return whether TVM gives ONNX Runtime's outputs with the step's nodes."""
        return not any(self._faults([step]))

    def _faults(self, steps: Sequence[Step]) -> Iterator[Fault]:
        """Yield the faults among the steps. If they cannot be run together, bisect them to find the node that fails."""
        if not steps:
            return
        try:
            outputs = isolated(lambda: self._differences(steps))
        except CallFailed as failure:
            if len(steps) == 1:
                yield Fault(steps[0].node, gist(failure), ran=False)
            else:
                yield from self._faults(steps[: len(steps) // 2])
                yield from self._faults(steps[len(steps) // 2 :])
            return
        for number in sorted(outputs):
            yield Fault(steps[number].node, outputs[number], ran=True)

    def _differences(self, steps: Sequence[Step]) -> dict[int, str]:
        """Run the steps in TVM, and describe each difference, by the step's index."""
        outputs = [(number, name) for number, step in enumerate(steps) for name in self._outputs(step.node)]
        built: dict[tuple[Any, ...], Any] = {}
        found: dict[int, str] = {}
        for values in self._runs:
            part, given = self._part(steps, values)
            shapes = tuple(each.shape for each in given.values())
            if shapes not in built:
                built[shapes] = self._compiler.build(part)
            results = built[shapes](given.values())
            if len(results) != len(outputs):
                raise ValueError(f"it gives {len(results)} outputs for {len(outputs)}")
            for (number, name), ours in zip(outputs, results, strict=True):
                operands = [values[each] for each in graphs.reads(steps[number].node) if each in values]
                if wrong := _difference(ours, values[name], operands):
                    found.setdefault(number, wrong)
        return found

    def _part(self, steps: Sequence[Step], values: Values) -> tuple[onnx.ModelProto, Values]:
        """Return a model of the steps, and its inputs."""
        nodes = self._side_by_side(steps)
        read = sorted(self._given.intersection(name for node in nodes for name in graphs.reads(node)))
        given, outputs = {name: values[name] for name in read}, [n for each in steps for n in self._outputs(each.node)]
        return graphs.excerpt(self._model, nodes, given, [name + _OURS for name in outputs]), given

    def _side_by_side(self, steps: Sequence[Step]) -> list[onnx.NodeProto]:
        """Return the steps' nodes, renamed so that none reads another step's output, after the nodes that they need."""
        own = []
        for step in steps:
            names = {name: name + _OURS for node in step.nodes for name in node.output if name}
            own += [graphs.renamed(node, names, names) for node in step.nodes]
        earlier = graphs.needed(self._nodes, (name for node in own for name in graphs.reads(node)), self._given)
        unused = {name: name + _UNUSED for name in self._given}
        return [*(graphs.renamed(node, {}, unused) for node in earlier), *own]

    def _outputs(self, node: onnx.NodeProto) -> list[str]:
        return [name for name in node.output if name in self._compared]


def _difference(ours: NDArray[Any], expected: NDArray[Any], operands: Sequence[NDArray[Any]]) -> str:
    floats = [each for each in operands if each.dtype.kind == "f" and each.size]
    if ours.shape == expected.shape:
        # A NaN here comes from a sample outside an operator's domain. ONNX seldom says what follows from it.
        undefined = np.isnan(expected) | any(np.isnan(each).any() for each in floats)
        ours = np.where(undefined, expected, ours).astype(ours.dtype)
    scale = min(1.0, max((float(np.abs(each).max()) for each in floats), default=0.0))
    return difference(ours, expected, Tolerance(floats=expected.dtype.kind == "f", jumps=False), scale)

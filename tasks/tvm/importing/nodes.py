"""An ONNX node with its inputs' values, as a converter gets it."""

import functools
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import onnx
from onnx import helper
from tvm import relax
from tvm.relax.frontend.onnx import onnx_frontend

from supersonic_tasks.tvm.importing.values import Builder, Value

STOCK = onnx_frontend._get_convert_map()
"""TVM's own converters."""
Result = Value | Sequence[Value] | None
"""A converter gives `None` to leave a node to TVM's."""
_WITH_SEQUENCES = ("Optional", "OptionalGetElement", "SplitToSequence")


@dataclass(frozen=True)
class Node:
    proto: onnx.NodeProto
    inputs: Sequence[Any]
    """A `Value` for each, or `None` for one that is left out."""
    version: int
    """That of the operator set."""
    builder: Builder
    convert: Callable[["Node"], list[Value]]
    used_stock: list[str] = field(default_factory=list)
    """The operators for which a converter of TVM's was used, here or in the nodes that this was made into."""

    @property
    def kind(self) -> str:
        return self.proto.op_type

    @property
    def x(self) -> Value:
        return self.inputs[0]

    @functools.cached_property
    def attributes(self) -> dict[str, Any]:
        found = {each.name: helper.get_attribute_value(each) for each in self.proto.attribute}
        return {name: tuple(each) if isinstance(each, list) else each for name, each in found.items()}

    @property
    def outputs(self) -> int:
        """How many there are, up to the last that has a name."""
        return max((number for number, name in enumerate(self.proto.output, 1) if name), default=1)

    def input(self, position: int) -> Any:
        return self.inputs[position] if position < len(self.inputs) else None

    def listed(self, position: int, attribute: str, default: Any = ()) -> Any:
        """Return an input's elements, or else the attribute of older operator sets. `None` says that they vary."""
        return self.input(position).listed if self.input(position) else self.attributes.get(attribute, default)

    def with_input(self, position: int, value: Value) -> "Node":
        inputs = [*self.inputs, *[None] * (position + 1 - len(self.inputs))]
        return replace(self, inputs=[*inputs[:position], value, *inputs[position + 1 :]])

    def other(self, kind: str, *inputs: Any, **attributes: Any) -> "Node":
        """Return a node that is a part of this one."""
        return replace(self, proto=helper.make_node(kind, [], ["y"], self.proto.name, **attributes), inputs=inputs)

    def apply(self, kind: str, *inputs: Any, **attributes: Any) -> Value:
        return self.convert(self.other(kind, *inputs, **attributes))[0]

    def stock(self) -> list[Value]:
        """Convert the node as TVM does."""
        if self.kind not in STOCK:
            raise ValueError("this use of the operator cannot be compiled")
        self.used_stock.append(self.kind)
        builder, custom = self.builder, {"name": self.proto.name, "num_outputs": len(self.proto.output)}
        inputs = onnx_frontend.onnx_input(each and builder.tensor(each) for each in self.inputs)
        converter = STOCK[self.kind].get_converter(self.version)
        result = converter(builder.blocks, inputs, self.attributes | {"tvm_custom": custom}, [{}, {}])
        result = builder.blocks.normalize(result) if isinstance(result, relax.Expr) else result
        is_sequence = self.kind in _WITH_SEQUENCES or self.kind.startswith("Sequence")
        if is_sequence or not isinstance(result.ty, relax.TupleType):
            return [builder.emit(result)]
        if not isinstance(result, relax.Tuple):
            whole = builder.blocks.emit(result)
            return [builder.emit(relax.TupleGetItem(whole, at)) for at in range(len(result.ty.fields))]
        return list(map(builder.emit, result.fields))


Converter = Callable[[Node], Result]

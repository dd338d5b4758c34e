"""Writes a rewrite as C with builtins, which a compiler can fold and vectorise as it cannot assembly.

This need not be trusted: what the compilers make of it is read back and proved.
"""

from collections.abc import Sequence

from supersonic_tasks.stoke.frontend.computation import TYPES, Computation
from supersonic_tasks.stoke.x86.graph import Graph, Interface, Node, signed
from supersonic_tasks.stoke.x86.instructions import INPUT, JUNK
from supersonic_tasks.stoke.x86.registers import CONDITIONS

_SIGNED = {8: "signed char", 16: "short", 32: "int", 64: "long"}
_OPERATORS = {"add": "+", "sub": "-", "and": "&", "or": "|", "xor": "^", "cmp": "-", "test": "&", "imul": "*"}
_FORMS = {
    "inc": "{a} + 1",
    "dec": "{a} - 1",
    "neg": "-{a}",
    "not": "~{a}",
    "adc": "{a} + {b} + ({k})",
    "sbb": "{a} - {b} - ({k})",
    "set": "{k}",
    "cmov": "{k} ? {b} : {a}",
    "shl": "{a} << {n}",
    "shr": "{a} >> {n}",
    "sar": "({S}){a} >> {n}",
    "rol": "{a} << {n} | {a} >> (-{n} & {last})",
    "ror": "{a} >> {n} | {a} << (-{n} & {last})",
    "cltd": "({S}){a} >> {last}",
    "cqto": "({S}){a} >> {last}",
    "bswap": "__builtin_bswap{w}({a})",
    "popcnt": "__builtin_popcount{l}({a})",
    "lzcnt": "{a} ? __builtin_clz{l}({a}) : {w}",
    "tzcnt": "{a} ? __builtin_ctz{l}({a}) : {w}",
    "bsr": "{b} ? __builtin_clz{l}({b}) ^ {last} : {a}",
    "bsf": "{b} ? __builtin_ctz{l}({b}) : {a}",
    "rep bsf": "{b} ? __builtin_ctz{l}({b}) : {w}",
    "blsi": "{a} & -{a}",
    "blsr": "{a} & ({a} - 1)",
    "blsmsk": "{a} ^ ({a} - 1)",
    "andn": "~{a} & {b}",
    "bzhi": "__builtin_ia32_bzhi_{mode}({a}, {b})",
    "bextr": "__builtin_ia32_bextr_u{w}({a}, {b})",
    "pdep": "__builtin_ia32_pdep_{mode}({a}, {b})",
    "pext": "__builtin_ia32_pext_{mode}({a}, {b})",
    "bts": "{a} | ({U})1 << {n}",
    "btr": "{a} & ~(({U})1 << {n})",
    "btc": "{a} ^ ({U})1 << {n}",
}
_SAME = {"shlx": "shl", "shrx": "shr", "sarx": "sar", "rorx": "ror"}
_COMPARISONS = {"b": "<", "ae": ">=", "e": "==", "ne": "!=", "be": "<=", "a": ">"}
_SIGNED_COMPARISONS = {"l": "<", "ge": ">=", "le": "<=", "g": ">"}
_OF_A_RESULT = {"e": "== 0", "ne": "!= 0", "s": "< 0", "ns": ">= 0"}
_OF_A_BITWISE_RESULT = {"be": "== 0", "a": "!= 0", "l": "< 0", "ge": ">= 0", "le": "<= 0", "g": "> 0"}


class Inexpressible(Exception):
    """C has no plain way to say an instruction."""


def computation(graph: Graph, interface: Interface, arguments: Sequence[str], prefix: str) -> Computation:
    """`arguments` are expressions for the inputs, and `prefix` begins the name of each local variable."""
    writer = _Writer(graph, prefix)
    lines, read = [], {each for node in graph.nodes for each in node.operands} | set(graph.outputs)
    for number, node in enumerate(graph.nodes):
        if node.instruction is INPUT:
            kind, value = TYPES[max(32, interface.inputs[number].width)], arguments[number] or "0"
            lines.append(f"{kind} {prefix}{number} __attribute__((__unused__)) = ({kind})({value});")
        elif number in read:
            lines.append(f"{writer.type_of(number)} {prefix}{number} = {writer.value(node)};")
    needs = frozenset(node.instruction.needs for node in graph.nodes) - {""}
    return Computation(tuple(lines), tuple(f"{prefix}{each}" for each in graph.outputs), needs)


class _Writer:
    def __init__(self, graph: Graph, prefix: str) -> None:
        self._nodes, self._prefix = graph.nodes, prefix

    def type_of(self, number: int) -> str:
        return TYPES[32 if self._nodes[number].instruction.width == 32 else 64]

    def value(self, node: Node) -> str:
        """Return an expression for the whole register that a node writes. A narrow result merges into its old bits."""
        width = node.instruction.width
        if width >= 32:
            return "0" if node.instruction is JUNK else self._result(node)
        return f"({self._prefix}{node.operands[0]} & ~{(1 << width) - 1:#x}ul) | ({TYPES[width]})({self._result(node)})"

    def _operand(self, node: Node, at: int, width: int) -> str:
        if at >= len(node.operands):
            return f"{node.immediate % (1 << width):#x}{'ul' if width == 64 else 'u'}"
        number = node.operands[at]
        name, is_input = f"{self._prefix}{number}", self._nodes[number].instruction is INPUT
        if width < 32:  # Else it would be promoted to a signed type.
            return f"({name} & {(1 << width) - 1:#x}u)"
        return name if self.type_of(number) == TYPES[width] and not is_input else f"({TYPES[width]}){name}"

    def _result(self, node: Node) -> str:
        instruction, width = node.instruction, node.instruction.width
        stem, (a, b) = _SAME.get(instruction.stem, instruction.stem), (self._operand(node, at, width) for at in (0, 1))
        if stem.startswith("mov"):
            at, source = len(node.operands) - 1, int(instruction.operands[0][1:] or width)
            moved = self._operand(node, len(node.operands) if instruction.immediate else at, source)
            return f"({_SIGNED[source]}){moved}" if stem.startswith("movs") else moved
        if stem == "lea":
            index = f"{b if instruction.arity == 2 else a}" + (
                f" * {instruction.scale}" if instruction.scale > 1 else ""
            )
            terms = [a] if instruction.arity == 2 else []
            return " + ".join([*terms, index, *([self._operand(node, 2, width)] if node.immediate else [])])
        if width >= 32 and (stem == "mulx" or (stem.endswith("mul") and instruction.pins.get("d") == "rdx")):
            wide = (
                ("long" if width == 32 else "__int128")
                if stem == "imul"
                else f"unsigned {'long' if width == 32 else '__int128'}"
            )
            sign = f"({_SIGNED[width]})" if stem == "imul" else ""
            return f"__extension__ ({wide}){sign}{a} * {sign}{b} >> {width}"
        if width < 32 and instruction.family in ("count", "rotate", "multiply", "rare") and stem not in ("inc", "dec"):
            raise Inexpressible(instruction.name)
        if operator := _OPERATORS.get("imul" if stem == "mul" else stem):
            return f"{a} {operator} {b}"
        if stem not in _FORMS:
            raise Inexpressible(instruction.name)
        count = str(node.immediate) if instruction.immediate else f"({b} & {max(width, 32) - 1})"
        sizes = {"w": width, "last": width - 1, "l": "l" if width == 64 else "", "mode": "di" if width == 64 else "si"}
        truth = self._condition(node) if node.flags is not None else ""
        return _FORMS[stem].format(a=a, b=b, n=count, k=truth, U=TYPES[width], S=_SIGNED[width], **sizes)

    def _condition(self, node: Node) -> str:
        assert node.flags is not None
        source, code = self._nodes[node.flags], CONDITIONS[node.condition]
        stem, width = source.instruction.stem, source.instruction.width
        a, b, as_signed = self._operand(source, 0, width), self._operand(source, 1, width), f"({_SIGNED[width]})"
        if stem in ("cmp", "sub") and code in _COMPARISONS:
            return f"{a} {_COMPARISONS[code]} {b}"
        if stem in ("cmp", "sub") and code in _SIGNED_COMPARISONS:
            other = signed(source.immediate, width) if source.instruction.immediate else f"{as_signed}{b}"
            return f"{as_signed}{a} {_SIGNED_COMPARISONS[code]} {other}"
        if code in ("b", "ae"):
            carries = {"add": f"({TYPES[width]})({a} + {b}) < {a}", "bt": f"{a} >> ({b} & {width - 1}) & 1"}
            carries |= dict.fromkeys(("neg", "blsi"), f"{a} != 0")
            carries |= dict.fromkeys(("lzcnt", "tzcnt", "blsr", "blsmsk"), f"{a} == 0")
            if stem in carries and (width >= 32 or source.instruction.family != "count"):
                return f"({carries[stem]})" if code == "b" else f"!({carries[stem]})"
        tests = _OF_A_RESULT | (_OF_A_BITWISE_RESULT if stem in ("and", "or", "xor", "test") else {})
        if code not in tests:
            raise Inexpressible(f"{code} after {stem}")
        return f"{as_signed}({b if stem in ('bsf', 'bsr') else self._result(source)}) {tests[code]}"

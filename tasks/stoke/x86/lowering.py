"""Schedules a graph and allocates its registers. This need not be trusted: its output is read back and proved."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace

from supersonic_tasks.stoke.x86.graph import Graph, Interface, Node
from supersonic_tasks.stoke.x86.instructions import INPUT, JUNK, NAMED, Instruction
from supersonic_tasks.stoke.x86.registers import CONDITIONS, PARTS, SCRATCH, name


class OutOfRegisters(Exception):
    """The code would have to spill to the stack."""


@dataclass(frozen=True)
class _Step:
    """One instruction of the schedule."""

    node: Node
    results: tuple[int, ...]
    """The nodes whose values it produces: two for a quotient and its remainder, none if it is rerun for its flags."""


@dataclass(frozen=True)
class Code:
    """The instructions of a rewrite in AT&T syntax, without a return."""

    lines: tuple[str, ...]
    fixed: frozenset[str]
    """The registers that an instruction requires by name, as a division requires %rax and %rdx."""

    @property
    def registers(self) -> frozenset[str]:
        """All the registers that the code reads or writes."""
        return self.fixed | {PARTS[each][0] for line in self.lines for each in re.findall(r"%(\w+)", line)}

    def __str__(self) -> str:
        return "".join(f"\t{line}\n" for line in self.lines)


def lower(graph: Graph, interface: Interface) -> Code:
    """Turn a graph into instructions on registers. Raise `OutOfRegisters` if the scratch registers are too few."""
    return _Allocator(graph, interface, _schedule(graph)).code()


def _schedule(graph: Graph) -> list[_Step]:
    """Order the nodes, deepest operand first. Flags are set just before they are read, and again if clobbered."""
    nodes, steps, done = graph.nodes, list[_Step](), set[int]()
    depth: list[int] = []
    for node in nodes:
        depth.append(1 + max((depth[each] for each in node.uses), default=-1))
    flags_owner: int | None = None  # The node that last changed the flags.

    def needs(index: int) -> list[int]:
        node = nodes[index]
        return [*node.operands, *(needs(node.flags) if node.flags is not None else ())]

    def emit(index: int) -> None:
        nonlocal flags_owner
        node = nodes[index]
        if node.flags is not None and node.flags != flags_owner and nodes[node.flags].instruction is not JUNK:
            emit(node.flags)
        siblings = [
            other
            for other in range(len(nodes))
            if other != index and other not in done and _share_an_instruction(node, nodes[other])
        ]
        results = () if index in done else (index, *siblings[:1])
        steps.append(_Step(node, results))
        done.update(results)
        if node.instruction.changes_flags:
            flags_owner = index

    def visit(index: int) -> None:
        if index not in done and nodes[index].instruction not in (INPUT, JUNK):
            for each in sorted(needs(index), key=lambda each: -depth[each]):
                visit(each)
            if index not in done:
                emit(index)

    for output in graph.outputs:
        visit(output)
    return steps


def _share_an_instruction(one: Node, other: Node) -> bool:
    """Return whether one instruction computes both nodes, as `div` does a quotient and its remainder."""
    if not (one.instruction.clobbers and other.instruction.clobbers):
        return False
    return one.instruction.mnemonic() == other.instruction.mnemonic() and one.operands == other.operands


class _Allocator:
    """Assigns registers in one pass over a schedule. A value is the index of the node that computes it."""

    def __init__(self, graph: Graph, interface: Interface, steps: Sequence[_Step]) -> None:
        self._nodes, self._steps = graph.nodes, steps
        self._wanted = {port.register: value for port, value in zip(interface.outputs, graph.outputs, strict=True)}
        self._holds = {port.register: number for number, port in enumerate(interface.inputs)}
        self._lines: list[str] = []
        self._last_use = {value: at for at, step in enumerate(steps) for value in step.node.operands}
        self._last_use |= dict.fromkeys(graph.outputs, len(steps))
        # Work backwards from the outputs and the fixed registers to the register that each value should be in.
        self._hints = {value: register for register, value in self._wanted.items()}
        for step in reversed(steps):
            instruction, operands = step.node.instruction, step.node.operands
            for role, value in zip("abc", operands, strict=False):
                if role in instruction.pins:
                    self._hints[value] = instruction.pins[role]
            if instruction.tied and step.results and step.results[0] in self._hints:
                tied_operands = operands[:2] if instruction.commutes else operands[:1]
                for value in tied_operands:
                    self._hints.setdefault(value, self._hints[step.results[0]])

    def code(self) -> Code:
        for at, step in enumerate(self._steps):
            self._holds = {
                register: value for register, value in self._holds.items() if self._last_use.get(value, -1) >= at
            }
            self._place(step, at)
        self._move_outputs()
        instructions = [step.node.instruction for step in self._steps]
        fixed = frozenset(register for each in instructions for register in (*each.pins.values(), *each.clobbers))
        return Code(tuple(self._lines), fixed)

    def _place(self, step: _Step, at: int) -> None:
        """Emit the instruction of step `at`, and the moves that it needs first."""
        node, instruction = step.node, step.node.instruction
        hint = self._hints.get(step.results[0], "") if step.results else ""

        def dies_here(value: int) -> bool:
            return self._last_use[value] <= at

        if instruction.commutes:
            order = sorted(node.operands, key=lambda each: (not dies_here(each), self._holds.get(hint) != each))
            node = replace(node, operands=tuple(order))
        values = dict(zip("abc", node.operands, strict=False))
        written = {*instruction.clobbers, *filter(None, [instruction.pins.get("d")])}
        fixed = {*instruction.pins.values(), *written}
        # Move live values out of the registers that the instruction requires.
        for register in sorted(fixed & self._holds.keys()):
            value = self._holds[register]
            roles = [role for role, each in values.items() if each == value]
            in_place = any(instruction.pins.get(role) == register for role in roles)
            stays = in_place and (register not in written or dies_here(value))
            if not stays and not self._registers_holding(value, fixed):
                self._move(register, self._free_register(fixed, self._hints.get(value, "")))
        # Give each operand a register, those with a fixed register first.
        places: dict[str, str] = {}
        for role in sorted(values, key=lambda role: role not in instruction.pins):
            value, pin = values[role], instruction.pins.get(role)
            holders = self._registers_holding(value, set())
            if not holders:  # The operand is junk, so any register will do.
                holders = [pin or self._free_register(fixed | set(places.values()), hint)]
            places[role] = pin or (hint if hint in holders else holders[0])
            if places[role] not in holders:
                self._move(holders[0], places[role])
        # Choose the destination. A tied operand is overwritten, so copy it first if it is needed later.
        if instruction.tied:
            others = self._registers_holding(values["a"], {places["a"]})
            if not (dies_here(values["a"]) or others) and places["a"] in self._holds:
                places["a"] = self._move(places["a"], self._free_register(fixed | set(places.values()), hint))
            places["d"] = places["a"]
        elif instruction.value:
            self._holds = {register: value for register, value in self._holds.items() if not dies_here(value)}
            places["d"] = instruction.pins.get("d") or self._free_register(set(), hint, places.get("a", ""))
        self._lines.append(self._zeroing_idiom(node, places, at) or _text(node, places))
        for register in (*written, places.get("d", "")):
            self._holds.pop(register, None)
        if instruction.value:
            for value in step.results:
                self._holds[self._nodes[value].instruction.pins.get("d") or places["d"]] = value

    def _zeroing_idiom(self, node: Node, places: dict[str, str], at: int) -> str:
        """Return an `xor` to replace a load of zero, or "" if the node is no such load or the flags are live."""
        later = (step.node.instruction for step in self._steps[at:])
        flags_live = next((bool(each.condition) for each in later if each.condition or each.changes_flags), False)
        if node.instruction.name not in ("movl.id", "movq.id") or node.immediate or flags_live:
            return ""
        return _text(Node(NAMED["xorl.bt"]), dict.fromkeys("abd", places["d"]))

    def _move_outputs(self) -> None:
        """Move the results into the output registers."""
        values = set(self._wanted.values())
        self._holds = {register: value for register, value in self._holds.items() if value in values}
        for register, value in self._wanted.items():
            other = self._holds.get(register)
            if other != value and (holders := self._registers_holding(value, set())):
                if other is not None and not self._registers_holding(other, {register}):
                    self._move(register, self._free_register(set(self._wanted)))
                self._move(holders[0], register)

    def _registers_holding(self, value: int, barred: set[str]) -> list[str]:
        return [register for register, each in self._holds.items() if each == value and register not in barred]

    def _free_register(self, barred: set[str], *preferred: str) -> str:
        # %rdx, %rcx and %rax come last, since some instructions require them.
        for register in (*filter(None, preferred), *SCRATCH[3:], *SCRATCH[2::-1]):
            if register not in barred and register not in self._holds:
                return register
        raise OutOfRegisters

    def _move(self, source: str, target: str) -> str:
        self._lines.append(f"movq %{source}, %{target}")
        self._holds[target] = self._holds[source]
        return target


def _text(node: Node, places: dict[str, str]) -> str:
    """Format an instruction. `places` gives the register of each of the roles `a`, `b`, `c` and `d`."""
    instruction = node.instruction
    mnemonic = instruction.mnemonic(CONDITIONS[node.condition] if instruction.condition == "any" else "")
    operands = [_operand(instruction, kind, node.immediate, places) for kind in instruction.operands]
    return f"{mnemonic} {', '.join(operands)}".strip()


def _operand(instruction: Instruction, kind: str, immediate: int, places: dict[str, str]) -> str:
    if kind == "i":
        unsigned = immediate % (1 << instruction.width) if instruction.width < 64 else immediate
        return f"${immediate}" if abs(immediate) < 256 else f"${unsigned:#x}"
    if kind in "mM":
        base, offset = f"%{places['a']}", str(immediate or "")
        if instruction.arity == 2:
            return f"{offset}({base},%{places['b']},{instruction.scale})".replace(",1)", ")")
        return f"{offset}({base})" if instruction.scale == 1 else f"{offset}(,{base},{instruction.scale})"
    return "%" + name(places["d" if kind[0] == "t" else kind[0]], int(kind[1:]))

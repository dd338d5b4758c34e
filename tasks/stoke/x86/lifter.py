"""Turns a function's statements into a graph. Forward branches become conditional moves."""

import re
from dataclasses import dataclass, field, replace
from typing import NoReturn

from supersonic.protocol import BadInput
from supersonic_tasks.stoke.x86 import forms, registers, tables
from supersonic_tasks.stoke.x86.forms import Form, Unreadable
from supersonic_tasks.stoke.x86.graph import Builder, Graph, Interface, Node
from supersonic_tasks.stoke.x86.instructions import JUNK, LOOKUP, NAMED
from supersonic_tasks.stoke.x86.march import LEVELS
from supersonic_tasks.stoke.x86.reader import Function, Statement

MAX_PATHS = 64
MAX_STATEMENTS = 2000
RETURN_THUNK = "__x86_return_thunk"
"""What `-mfunction-return` jumps to in place of a return."""
_RETURN = re.compile(r"((rep[ez]?|bnd) )?retq?")
_NOTHING = re.compile(r"nop[wlq]?|endbr64")


def returns(statement: Statement) -> bool:
    if statement.mnemonic in ("jmp", "jmpq"):
        return statement.operands == (RETURN_THUNK,)
    return bool(_RETURN.fullmatch(statement.mnemonic)) and not statement.operands


def does_nothing(statement: Statement) -> bool:
    return bool(_NOTHING.fullmatch(statement.mnemonic))


def _whole(operand: str) -> str:
    return f"%{registers.PARTS.get(operand[1:], (operand[1:],))[0]}"


@dataclass
class _Path:
    """The state along one control-flow path: the node that each register and flag holds, and the branches taken."""

    values: dict[str, int]
    flags: dict[str, int] = field(default_factory=dict)
    guards: tuple[tuple[int, int], ...] = ()
    visited: set[int] = field(default_factory=set)

    def branch(self, flags: int, condition: int) -> "_Path":
        return _Path(dict(self.values), dict(self.flags), (*self.guards, (flags, condition)), set(self.visited))


def lift(function: Function, interface: Interface, march: str, file: str) -> Graph:
    """Return the function's graph. It keeps dead code, since a dead division can still fault."""
    return _Lifter(function, interface, march, file).graph()


def reachable_part(function: Function, interface: Interface, march: str, file: str) -> Function:
    """Return the function without its unreachable statements."""
    lifter = _Lifter(function, interface, march, file)
    lifter.graph()
    return replace(function, statements=tuple(function.statements[each] for each in sorted(lifter.reached)))


class _Lifter:
    """Executes a function symbolically along every path, and merges the paths' outputs with conditional moves."""

    def __init__(self, function: Function, interface: Interface, march: str, file: str) -> None:
        self._name, self._statements = function.name, function.statements
        self._interface, self._march, self._file = interface, march, file
        self._builder = Builder(len(interface.inputs))
        self._paths = 1
        self.reached: set[int] = set()
        self._zeros: set[int] = set()  # The nodes of zeroing idioms, such as `xorl %eax, %eax`.
        self._constants = dict(function.constants)
        self._addresses: dict[int, tables.Address] = {}  # The nodes that hold one. As numbers, they are junk.

    def graph(self) -> Graph:
        values = {port.register: number for number, port in enumerate(self._interface.inputs)}
        return self._builder.graph(self._follow(0, _Path(values)))

    def _follow(self, at: int, path: _Path) -> list[int]:
        """Execute from statement `at` to the return, and return the node of each output."""
        while at < len(self._statements):
            path.visited.add(at)
            self.reached.add(at)
            if returns(statement := self._statements[at]):
                break
            if len(path.visited) > MAX_STATEMENTS:
                self._refuse(statement, f"more than {MAX_STATEMENTS} instructions")
            try:
                if statement.label or does_nothing(statement):
                    at += 1
                elif statement.mnemonic in ("jmp", "jmpq"):
                    at = self._target(at, path)
                elif statement.mnemonic[0] == "j" and (condition := forms.condition(statement.mnemonic[1:])) >= 0:
                    return self._fork(at, condition, path)
                else:
                    self._execute(statement, path)
                    at += 1
            except Unreadable as cause:
                self._refuse(statement, str(cause))
            if at in path.visited:
                self._refuse(statement, "a loop")
        return [self._value(path, port.register) for port in self._interface.outputs]

    def _target(self, at: int, path: _Path) -> int:
        """Return the index of the label that the jump at `at` goes to."""
        wanted = ",".join(self._statements[at].operands)
        places = range(len(self._statements))
        if local := re.fullmatch(r"(\d+)([fb])", wanted):
            wanted = local[1]
            places = places[at:] if local[2] == "f" else places[at::-1]
        target = next((each for each in places if wanted and self._statements[each].label == wanted), None)
        if target in path.visited or wanted == self._name:
            raise Unreadable("a loop")
        if target is None:
            raise Unreadable("an indirect jump" if wanted.startswith("*") else "a call")
        return target

    def _fork(self, at: int, condition: int, path: _Path) -> list[int]:
        """Follow both sides of a conditional jump, and select between their outputs."""
        target, flags = self._target(at, path), self._flags_source(path, condition)
        self._paths += 1
        if self._paths > MAX_PATHS:
            raise Unreadable(f"more than {MAX_PATHS} ways through the function")
        if at + 1 in path.visited:
            raise Unreadable("a loop")
        taken = self._follow(target, path.branch(flags, condition))
        not_taken = self._follow(at + 1, path.branch(flags, condition ^ 1))
        return [self._select(flags, condition, yes, no) for yes, no in zip(taken, not_taken, strict=True)]

    def _execute(self, statement: Statement, path: _Path) -> None:
        def held(register: str) -> tables.Address | None:
            return self._addresses.get(path.values.get(register, -1))

        for at, operand in enumerate(statement.operands):
            if not (place := tables.address(operand, self._constants, held)):
                continue
            if statement.mnemonic == "leaq" and not place.index:
                node = self._builder.add(Node(JUNK, immediate=-1 - len(self._addresses)))
                self._addresses[node], path.values[statement.operands[1][1:]] = place, node
                return
            if not re.match("lea|bt|xchg", statement.mnemonic):
                self._execute_with_load(statement, at, place, path)
                return
        self._execute_on_registers(statement, path)

    def _execute_with_load(self, statement: Statement, at: int, place: tables.Address, path: _Path) -> None:
        """Execute a statement with a spare register in place of its memory operand."""
        spare = next(each for each in ("r8", "r9", "r10", "r11") if each not in str(statement))
        width, before = tables.width_read(statement), self._value(path, spare)
        first, values = tables.entries(self._constants[place.symbol], place, width)
        position = self._value(path, place.index) if place.index else self._constant(0)
        position = self._add("leaq.Md1x1", position, immediate=-first) if first else position
        for flags, condition in path.guards:  # The graph runs every path, so on one not taken it must not fault.
            position = self._select(flags, condition, position, self._constant(0))
        loaded = path.values[spare] = self._builder.add(Node(LOOKUP, (position,), table=values))
        operands = (*statement.operands[:at], f"%{registers.name(spare, width)}", *statement.operands[at + 1 :])
        if re.fullmatch("mov[lq]|movz[bw][lq]", statement.mnemonic) and at == 0:  # The load is all that it does.
            statement, operands = replace(statement, mnemonic="movq"), (f"%{spare}", _whole(operands[1]))
        self._execute_on_registers(replace(statement, operands=operands), path)
        if path.values[spare] != loaded:
            raise Unreadable("a memory access")
        path.values[spare] = before

    def _execute_on_registers(self, statement: Statement, path: _Path) -> None:
        matches = forms.match(statement)
        if (needs := matches[0].instruction.needs) and needs not in LEVELS[self._march]:
            raise Unreadable(f"an instruction of {needs}, which --march {self._march} lacks")
        results = [(form, self._node(form, path)) for form in matches]
        for form, node in sorted(results, key=lambda each: each[0].destination in registers.HIGH_BYTES):
            instruction = form.instruction
            if instruction.value:
                self._write(path, form.destination, node)
            if not form.keeps_flags:
                kept = {name: source for name, source in path.flags.items() if name in instruction.keeps}
                path.flags = kept | dict.fromkeys(instruction.flags, node)

    def _node(self, form: Form, path: _Path) -> int:
        instruction = form.instruction
        operands = [self._value(path, each) for each in form.sources]
        if instruction.name == "movq.ad":
            return operands[0]
        if instruction.name in ("xorl.bt", "xorq.bt", "subl.bt", "subq.bt") and operands[0] == operands[1]:
            zero = self._constant(0)
            self._zeros.add(node := self._add(instruction.name, zero, zero))
            return node
        if instruction.fault:  # The graph runs every path, so a division on a path not taken must become 0 / 1.
            for flags, condition in path.guards:
                safe = map(self._constant, (0, 1, 0))
                operands = [self._select(flags, condition, *pair) for pair in zip(operands, safe, strict=False)]
        source = self._flags_source(path, form.condition) if instruction.condition else None
        return self._builder.add(Node(instruction, tuple(operands), form.immediate, source, form.condition))

    def _value(self, path: _Path, register: str) -> int:
        if register in registers.HIGH_BYTES:
            return self._add("shrl.it", self._value(path, registers.HIGH_BYTES[register]), immediate=8)
        if register not in path.values:
            return self._builder.add(Node(JUNK, immediate=registers.SCRATCH.index(register)))
        return path.values[register]

    def _write(self, path: _Path, register: str, node: int) -> None:
        if node in self._zeros:
            node = self._constant(0)
        if whole := registers.HIGH_BYTES.get(register):
            byte = self._add("shll.it", self._add("movzbl.ad", node), immediate=8)
            other_bytes = self._add("andq.it", self._value(path, whole), immediate=~0xFF00)
            register, node = whole, self._add("orq.bt", other_bytes, byte)
        path.values[register] = node

    def _flags_source(self, path: _Path, condition: int) -> int:
        """Return the node that set the flags which a condition reads, or a junk node if one is undefined."""
        sources = {path.flags.get(name) for name in registers.reads(condition)}
        if None in sources:
            return self._builder.add(Node(JUNK, immediate=len(registers.SCRATCH) + max(path.visited)))
        if len(sources) > 1:
            raise Unreadable("a condition on flags that two different instructions set")
        (source,) = sources
        assert source is not None
        return source

    def _select(self, flags: int, condition: int, yes: int, no: int) -> int:
        return yes if yes == no else self._builder.add(Node(NAMED["cmovq.bt"], (no, yes), 0, flags, condition))

    def _constant(self, value: int) -> int:
        return self._add("movl.id", immediate=value)

    def _add(self, name: str, *operands: int, immediate: int = 0) -> int:
        return self._builder.add(Node(NAMED[name], operands, immediate))

    def _refuse(self, statement: Statement, cause: str) -> NoReturn:
        text = " ".join(str(statement).split())[:80]
        raise BadInput(f"{self._file}, line {statement.line}: cannot optimise code with {cause} ({text})")

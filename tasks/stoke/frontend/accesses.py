"""Decides from a function's optimised LLVM IR whether it is a loop-free function of integers and of fixed fields.

A field is an integer at a constant offset from a pointer parameter. A rewrite reads all of its fields first, and then
writes fields in the original's order. That is right however the pointers alias, provided that the original makes every
access on every path, and reads nothing through one pointer after it has written through another.
"""

import graphlib
import re
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass

from supersonic.protocol import BadInput

MAX_INSTRUCTIONS = 120
_NAME = r"[\w.$]+"
_STEP = re.compile(rf"(%{_NAME}) = getelementptr [a-z ]*i8, ptr (%{_NAME}), i64 (-?\d+)$")
_IN_TABLE = re.compile(rf"(%{_NAME}) = getelementptr .*?, ptr ([%@]{_NAME}),")
_LOAD = re.compile(rf"%{_NAME} = load i(8|16|32|64), ptr ([%@]{_NAME}),(.*)")
_STORE = re.compile(rf"store i(8|16|32|64) [^,]*, ptr (%{_NAME}),(.*)")
_HARMLESS = re.compile(r"call .*@llvm\.(assume|lifetime|experimental\.noalias)")
_CAUSES = {
    r"\b(float|double|half|x86_fp80|fp128)\b|<\d+ x": "it uses floating point or vectors",
    r"\b(call|invoke|callbr) (?!.*@llvm\.(?!mem|trap|va_))": "it calls another function, or has inline assembly",
    r"\b(volatile|atomic|atomicrmw|cmpxchg|fence)\b": "it uses volatile or atomic memory",
}


@dataclass(frozen=True)
class Field:
    parameter: int
    offset: int
    width: int


@dataclass(frozen=True)
class Accesses:
    reads: tuple[Field, ...]
    writes: tuple[Field, ...]
    truths: frozenset[Field]
    """The fields that hold only 0 or 1."""


def accesses(body: str, parameters: Sequence[str], constants: Collection[str]) -> Accesses:
    """`parameters` are the names of all of them in the IR, and `constants` those of the module's constant globals.

    Raise `BadInput` with a reason that is the same for all functions of a kind.
    """
    blocks = _blocks(body)
    lines = [line for block in blocks.values() for line in block if not _HARMLESS.search(line)]
    try:
        targets = {name: re.findall(rf"label %({_NAME})", "\n".join(block)) for name, block in blocks.items()}
        graphlib.TopologicalSorter(targets).prepare()
    except graphlib.CycleError:
        raise BadInput("it has a loop") from None
    for pattern, cause in _CAUSES.items():
        if any(re.search(pattern, line) for line in lines):
            raise BadInput(cause)
    if len(lines) > MAX_INSTRUCTIONS:
        raise BadInput("it is too long")
    ends = [name for name, following in targets.items() if not following]
    always = {"", *(ends if len(ends) == 1 else ())}
    found = list(_fields(blocks, always, parameters, constants))
    written: list[Field] = []
    for field, is_write, _ in found:
        if any(_overlap(field, other) for other, _, _ in found if other != field) or field in written:
            raise BadInput("it accesses the same memory in several ways")
        if not is_write and any(each.parameter != field.parameter for each in written):
            raise BadInput("it reads through one pointer after writing through another, and they may alias")
        written += [field] if is_write else []
    reads = dict.fromkeys(field for field, is_write, _ in found if not is_write)
    return Accesses(tuple(reads), tuple(written), frozenset(field for field, _, ranged in found if ranged))


def _blocks(body: str) -> dict[str, list[str]]:
    """Return each block's instructions, by its label. The first block's is ""."""
    blocks: dict[str, list[str]] = {"": []}
    for line in filter(None, map(str.strip, body.splitlines())):
        if label := re.match(rf"({_NAME}):", line):
            blocks[label[1]] = []
        else:
            blocks[next(reversed(blocks))].append(line)
    return blocks


def _fields(
    blocks: dict[str, list[str]], always: Collection[str], parameters: Sequence[str], constants: Collection[str]
) -> Iterator[tuple[Field, bool, bool]]:
    """Yield each access in order: its field, whether it writes, and whether it reads a truth value."""
    pointers, tables = {name: (number, 0) for number, name in enumerate(parameters)}, set(constants)
    # The block that returns may be listed before others, but it runs last, and no other has an access.
    for name, line in ((name, line) for name, block in blocks.items() for line in block):
        step, in_table, access = _STEP.match(line), _IN_TABLE.match(line), _LOAD.match(line) or _STORE.match(line)
        if step and step[2] in pointers:
            pointers[step[1]] = pointers[step[2]][0], pointers[step[2]][1] + int(step[3])
        elif in_table and in_table[2] in tables:
            tables.add(in_table[1])
        elif access and access[2] in pointers:
            if name not in always:
                raise BadInput("it accesses memory only under a condition")
            is_truth = access[1] == "8" and "!range" in access[3]
            yield Field(*pointers[access[2]], int(access[1])), line.startswith("store"), is_truth
        elif access and access[2] in tables:
            continue
        elif re.search(r"\bptr\b|alloca", line) and not _HARMLESS.search(line):
            variable = re.search(r"ptr (getelementptr .*)?@(?!llvm)", line)
            raise BadInput("it uses a variable that can change" if variable else "it follows or computes a pointer")


def _overlap(one: Field, other: Field) -> bool:
    apart = one.offset + one.width // 8 <= other.offset or other.offset + other.width // 8 <= one.offset
    return one.parameter == other.parameter and not apart

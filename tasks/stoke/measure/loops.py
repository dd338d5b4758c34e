"""Generates the assembly that runs and times a function. The loops inline copies of the body, as a caller would.

Cases are records of 16 words. The first words are the inputs. From word 8 on they are repeated, each XORed with the
outputs of the previous case. The latency loop XORs those outputs back in, which restores the inputs and makes every
case depend on the previous one.
"""

import itertools
import re
from collections.abc import Iterator

from supersonic_tasks.stoke.x86 import constant_data
from supersonic_tasks.stoke.x86.graph import Interface, Port
from supersonic_tasks.stoke.x86.lifter import does_nothing, returns
from supersonic_tasks.stoke.x86.reader import Function
from supersonic_tasks.stoke.x86.registers import SCRATCH, name

RECORD = 16
"""The words in one case's record."""
TIMED = 256
"""The cases in one pass of a timing loop."""
CHAINED = 8
"""The word of a record at which the XORed inputs start."""
UNROLL = 8
ARRAY = "supersonic_array"
"""The compiled loop over arrays. Its columns follow the records, and a last word for the latency loop."""
COLUMNS = RECORD * (TIMED + 1)
"""The word at which those columns begin. The outputs' come after `CHAINED` of them."""
LOOPS = ("latency", "throughput", "call", "array", "link", "cycle")
"""The last two calibrate: `link` is `latency` without the function, and `cycle` is a chain of one-cycle additions."""
CYCLE_LENGTH = 4
_SAVED = ("rbx", "rbp", "r12", "r13", "r14")


def listing(symbol: str, code: str) -> str:
    """Return an assembly file that defines one function, with `code` and a return as its body."""
    head = f"\t.text\n\t.globl {symbol}\n\t.type {symbol}, @function\n\t.p2align 4\n{symbol}:\n\t.cfi_startproc\n"
    tail = f'\tret\n\t.cfi_endproc\n\t.size {symbol}, .-{symbol}\n\t.section .note.GNU-stack,"",@progbits\n'
    return head + code + tail


def standalone(function: Function) -> str:
    """Return an assembly file that defines the function and its constants."""
    return listing(function.name, body(function)) + constant_data.written(function.constants)


def body(function: Function) -> str:
    """Return a function's statements as text, without its final return."""
    statements = function.statements[:-1] if returns(function.statements[-1]) else function.statements
    return "".join(f"{each}\n" if each.label else f"\t{each}\n" for each in statements)


def runner(label: str, symbol: str, interface: Interface) -> str:
    """Return a procedure that calls a function on one case, with junk in the other registers and the flags."""
    junk = f"{8 * len(interface.inputs)}(%rbx)"
    lines = ["movq %rdi, %rbx", "movq %rsi, %rbp", *(f"movq {junk}, %{each}" for each in SCRATCH), "cmpb %al, %ah"]
    lines += [*_loads(interface, 0), f"call {symbol}"]
    lines += [f"movq %{port.register}, {8 * number}(%rbp)" for number, port in enumerate(interface.outputs)]
    return _procedure(label, lines)


def timers(function: Function, interface: Interface, has_array: bool) -> str:
    """Return a procedure `ss.KIND` for each kind in `LOOPS`, which stopwatch.c times.

    Without a compiled loop over arrays, `array` is the same as `throughput`.
    """
    copies = itertools.count()

    def chained(at: int, code: list[str]) -> list[str]:
        links = [f"xorq %r12, %{port.register}" for port in interface.inputs]
        others = [line for port in interface.outputs[1:] for line in (_zero_extension(port, "r14"), "xorq %r14, %r12")]
        return [*_loads(interface, at + CHAINED), *links, *code, _zero_extension(interface.outputs[0], "r12"), *others]

    wires = [f"movq %{interface.inputs[0].register}, %{port.register}" for port in interface.outputs]
    steps = {
        "latency": lambda at: chained(at, list(_inlined(function, next(copies)))),
        "throughput": lambda at: [*_loads(interface, at), *_inlined(function, next(copies))],
        "call": lambda at: [*_loads(interface, at), f"call {function.name}"],
        "link": lambda at: chained(at, wires),
        "cycle": lambda at: ["addq %rbp, %r12"] * CYCLE_LENGTH,
    }
    arguments = [f"leaq {8 * COLUMNS}(%r13), %rdi", f"leaq {8 * (COLUMNS + CHAINED * TIMED)}(%r13), %rsi"]
    passes = ["movq %rdi, %r13", "movq %rsi, %rbp", ".Lss.array:", *arguments, f"call {ARRAY}", "decq %rbp"]
    text = _procedure("ss.array", [*passes, "jne .Lss.array"] if has_array else ["call ss.throughput"])
    for kind in steps:
        unrolled = [line for copy in range(UNROLL) for line in steps[kind](copy * RECORD)]
        lines = ["movq %rdi, %r13", "movq %rsi, %rbp", f"movq {8 * RECORD * TIMED}(%r13), %r12"]
        lines += [f"addq ${8 * RECORD * TIMED}, %r13", f".Lss.{kind}.pass:", f"leaq -{8 * RECORD * TIMED}(%r13), %rbx"]
        lines += [".p2align 6", f".Lss.{kind}.case:", *unrolled]
        lines += [f"addq ${8 * RECORD * UNROLL}, %rbx", "cmpq %r13, %rbx"]
        text += _procedure(f"ss.{kind}", [*lines, f"jne .Lss.{kind}.case", "decq %rbp", f"jne .Lss.{kind}.pass"])
    return text


def _loads(interface: Interface, word: int) -> list[str]:
    return [f"movq {8 * (word + number)}(%rbx), %{port.register}" for number, port in enumerate(interface.inputs)]


def _zero_extension(port: Port, register: str) -> str:
    """Return a move that zero-extends the port's defined bits into a register."""
    move = {8: "movzbl", 16: "movzwl", 32: "movl", 64: "movq"}[port.width]
    return f"{move} {port}, %{name(register, max(port.width, 32))}"


def _inlined(function: Function, copy: int) -> Iterator[str]:
    """Yield a copy of the function's body, with labels of its own and with jumps in place of returns."""
    labels = {each.label for each in function.statements if each.label and not each.label.isdecimal()}
    last = max(number for number, each in enumerate(function.statements) if not each.label)
    for number, each in enumerate(function.statements):
        if does_nothing(each):  # Landing pads and room for patches are not inlined.
            continue
        if not returns(each):
            yield re.sub(r"[\w.$@]+", lambda word: f".Lss{copy}{word[0]}" if word[0] in labels else word[0], str(each))
        elif number != last:
            yield f"jmp .Lss.end{copy}"
    yield f".Lss.end{copy}:"


def _procedure(label: str, lines: list[str]) -> str:
    saves, restores = [f"pushq %{each}" for each in _SAVED], [f"popq %{each}" for each in reversed(_SAVED)]
    return "\n".join([".text", f".globl {label}", ".p2align 6", f"{label}:", *saves, *lines, *restores, "ret", ""])

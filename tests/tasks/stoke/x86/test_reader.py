"""What is read, and what is refused with its name and line."""

import contextlib
import random

import numpy as np
import pytest

from supersonic.protocol import BadInput
from supersonic_tasks.common.machine.processor import Processor
from supersonic_tasks.stoke.frontend import sources
from supersonic_tasks.stoke.service import StokeTask
from supersonic_tasks.stoke.x86 import reader
from supersonic_tasks.stoke.x86.graph import Interface, Port
from supersonic_tasks.stoke.x86.lifter import lift
from supersonic_tasks.stoke.x86.march import LEVELS, require

INTERFACE = Interface((Port("rdi", 64), Port("rsi", 64)), (Port("rax", 64),))
LISTING = """\t.file\t"a;b#c.c"
\t.text
\t.p2align 4,,15
\t.globl\tf   # -- Begin function f
\t.type\tf, @function
f:                                      # @f
.LFB0:
\t.cfi_startproc
\tendbr64
\t/* two
\t   lines */ LEAL\t-0x1(%rdi), %eax; andl %edi,%eax
\tcmp %rsi, %rdi
\tjbe 1f
\tsal %eax
1:\trep; ret
\t.cfi_endproc
.LFE0:
\t.size\tf, .-f
\t.ident\t"GCC"
\t.section\t.note.GNU-stack,"",@progbits
"""
ORDINARY = """#include <stdint.h>
#include <stdbool.h>
typedef uint8_t byte;
byte ratio(byte x, byte y) { return x / y + x % y; }
int16_t narrow(int8_t x, uint16_t y) { return x * y >> 3; }
bool flag(bool b, long x) { return b ? x > 5 : x < -3; }
uint64_t wide(uint64_t x, uint64_t y) { return x / y ^ x % y; }
int signs(int x, int y) { return y ? x / y : x / 7; }
uint64_t high(uint64_t x, uint64_t y) { unsigned __int128 p = (unsigned __int128)x * y; return p ^ p >> 64; }
int branches(int x, int y, int z) { if (x > y) { if (y > z) return x * y; return x - z; } return z < 0 ? -z : z / 3; }
uint32_t second_byte(uint32_t x, byte y) { return (x >> 8 & 255) + ((x & ~0xff00u) | y << 8); }
uint64_t funnel(uint64_t x, uint64_t y, int n) { return x << (n & 63) | y >> 1 >> (~n & 63); }
int scans(uint32_t x) { return x ? __builtin_ctz(x) + __builtin_clz(x) : 32; }
uint16_t swaps(uint16_t x) { return __builtin_bswap16(x) + __builtin_parity(x); }
uint32_t one_bit(uint32_t x, int n) { return x >> (n & 31) & 1 ? x ^ 1u << (n & 31) : 0; }
"""


def lifted(text):
    return lift(reader.read(text, "f.s"), INTERFACE, "x86-64-v3", "f.s")


@pytest.mark.parametrize("ending", ["\n", "\r\n"])
def test_a_compilers_listing_is_read(task, ending):
    cases = np.array([[12, 12], [20, 3], [0, 0]], np.uint64)
    assert task._engine.run(lifted(LISTING.replace("\n", ending)), cases)[0].tolist() == [[8, 16]]


@pytest.mark.parametrize(
    ("text", "symbol"),
    [
        ("movl %edi, %eax; testl %edi, %edi; je done; negl %eax; done: ret", "kernel"),
        ("minus: movl %edi, %eax; negl %eax; ret\nother: call missing; ret", "minus"),
        (".text\n.globl _Z1fi\n.type _Z1fi, @function\n._Z1fi: # 0\nmovl %edi, %eax\nnegl %eax\nretq\n", "_Z1fi"),
    ],
)
def test_handwritten_code_is_read_from_its_start(load, text, symbol):
    kernel = load(text, "f.s", live_out="{ %eax }")[2]
    assert kernel.source.symbol == symbol
    assert kernel.engine.run(kernel.targets[0], np.array([[1], [0]], np.uint64))[0].tolist() == [[2**32 - 1]]


def test_code_for_the_preprocessor_is_refused(load):
    with pytest.raises(BadInput, match="line 2: the preprocessor"):
        load("f:\n#ifdef FAST\nmovl %edi, %eax\n#endif\nret", "f.S")


@pytest.mark.slow
@pytest.mark.parametrize("march", ["x86-64", "x86-64-v3"])
def test_both_compilers_code_is_read_as_the_processor_runs_it(march, load):
    task = StokeTask({"march": march})
    for function in [line.split("(")[0].split()[1] for line in ORDINARY.splitlines()[3:]]:
        task.settings["function"] = function
        kernel = task.load(sources.Program("ordinary.c", content=ORDINARY.encode()))
        assert set(kernel.source.graphs) == {"gcc", "clang"}, function
        cases, expected = kernel.agreed_cases()
        assert cases.shape[1] > 3000, function
        for variant in kernel.source.baselines.values():
            (outputs,) = kernel.native.run(variant.text, [(function, kernel.interface, cases)])
            assert not ((outputs ^ expected) << np.uint64(64 - kernel.interface.outputs[0].width)).any(), function


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("jne f", "a loop"),
        ("call g", "a call"),
        ("jmp g", "a call"),
        ("jmp *%rax", "an indirect jump"),
        ("addl 4(%rdi), %eax", "a memory access"),
        ("movl table(%rip), %eax", "a memory access"),
        ("pushq %rbp", "a memory access"),
        ("addsd %xmm0, %xmm1", "floating point"),
        ("fldz", "floating point"),
        ("crc32l %edi, %eax", "an unsupported instruction .crc32l"),
        ("addl %rdi, %eax", "an unsupported form"),
        ("movl %edi, %ebx", "%ebx, a register that a function must preserve"),
        (".section .rodata", "an unsupported instruction"),
        (".byte 0x0f, 0x0b", "an unsupported instruction"),
    ],
)
def test_assembly_is_refused_by_name_and_line(line, cause):
    with pytest.raises(BadInput, match=rf"f\.s, line 3: .*{cause}"):
        lifted(f"f:\n  testl %edi, %edi\n  {line}\n  ret\n")


@pytest.mark.parametrize(
    ("text", "settings", "message"),
    [
        ("int f(unsigned x) {\n int n = 0;\n while (x > 1) x = x * x % 77, n++;\n return n; }", {}, "line 3: .*a loop"),
        ("int g(int);\nint f(int x) {\n return g(x); }", {}, "line 3: .*a call"),
        ("extern int t[];\nint f(int x) {\n return t[x]; }", {}, "line 3: .*a memory access"),
        ("\nint f(int *p) { return *p * 3 + p[*p]; }", {}, "line 2: f cannot .* computes a pointer"),
        ("int f(int x) {\n return x * 1.7; }", {}, "line 2: .*floating point"),
        ("float f(int x) { return x; }", {}, "line 1: .*floating point"),
        ("struct s { int a, b; }; int f(struct s x) { return x.a; }", {}, "no integer"),
        ("void f(int x) {}", {}, "a result that is no integer"),
        ("int f(void) { return 1; }", {}, "no parameters"),
        ("int f(int x) { return y; }", {}, r"cannot compile f\.c: f\.c:1:\d+: error"),
        ("int fast(int x) { return x; }", {"function": "fats"}, "Did you mean 'fast'"),
        ("", {}, "defines no function|no such benchmark"),
        ("int f(int x) { return x; }", {"assume": "x > 0 && x < 0"}, "no input .* meets --assume"),
        ("int f(int x) { return x; }", {"assume": "z"}, "cannot compile --assume"),
        ("int f(int x) { return x; }", {"def_in": "%edi"}, "for assembly"),
        ("int f(int x) { return x; }", {"march": "native"}, "unknown --march"),
        ("int f(unsigned x) { return __builtin_clz(x); }", {"march": "x86-64"}, "undefined .*%edi = 0x0.*--assume"),
    ],
)
def test_c_is_refused_with_its_cause(load, text, settings, message):
    with pytest.raises(BadInput, match=message):
        load(text, **settings)


@pytest.mark.parametrize(
    ("text", "settings", "message"),
    [
        ("leal (%rdi,%rsi), %eax", {"def_in": "{ %edi }"}, "undefined register .*--def-in"),
        ("imull %edi, %edi; sete %al", {"live_out": "{ %al }"}, "undefined register or flag"),
        ("popcntl %edi, %eax", {"march": "x86-64"}, "line 1: .*popcnt, which --march x86-64 lacks"),
        ("movl %edi, %eax", {"def_in": "{ %xmm0 }"}, "'%xmm0' is no general-purpose register"),
        (".intel_syntax noprefix\nmov eax, edi", {}, "Intel syntax"),
        ("# nothing", {}, "holds no instructions"),
        ("xorl %esi, %edi; roll %edi\n" * 40 + "movl %edi, %eax", {}, "too long"),
    ],
)
def test_an_interface_that_does_not_fit_is_refused(load, text, settings, message):
    with pytest.raises(BadInput, match=message):
        load(text, "f.s", **settings)


def test_a_processor_that_cannot_run_the_code_is_named():
    with pytest.raises(BadInput, match=r"lacks bmi1, .*Try --march x86-64-v2"):
        require(Processor("x86_64", frozenset(LEVELS["x86-64-v2"]), False), "x86-64-v3")
    with pytest.raises(BadInput, match="this machine is aarch64"):
        require(Processor("aarch64", frozenset(), False), "x86-64")


def test_damaged_listings_are_read_or_refused(task):
    rng = random.Random(0)
    listings = [LISTING] + [
        variant.text
        for name in ("distance", "utf8_length")
        for variant in task.kernel(sources.Program(name)).source.baselines.values()
    ]
    pieces = [
        *'%$(),:;#*-\n\t"\\\x00é٣²',
        "%ah",
        "%r8b",
        "0x",
        "9" * 5000,
        "jmp ",
        "1b",
        "1:",
        "/*",
        "rep ",
        "xchg ",
        "mulx ",
        ".type",
    ]
    read = 0
    for _ in range(6000):
        text = rng.choice(listings)
        for _ in range(rng.randint(1, 4)):
            at, other = rng.randrange(len(text)), rng.randrange(len(text))
            new = rng.choice(["", rng.choice(pieces), text[other : other + rng.randrange(30)]])
            text = text[:at] + new + text[at + rng.choice([0, 1, 1, 4]) :]
        with contextlib.suppress(BadInput):
            task._engine.run(lifted(text), np.ones((3, 8), np.uint64))
            read += 1
    assert 600 < read < 5400

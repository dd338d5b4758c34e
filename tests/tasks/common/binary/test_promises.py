"""Each promise, on pairs of real objects of which the second breaks it."""

import subprocess

import pytest

from supersonic_tasks.common.binary import disassembly, objects, promises
from supersonic_tasks.common.builds import toolchain

X86, THUMB, AARCH64, RISCV = "x86_64-linux-gnu", "thumbv8.1m.main-none-eabi", "aarch64-linux-gnu", "riscv64-unknown-elf"
TARGETS = (X86, "i686-linux-gnu", THUMB, AARCH64, RISCV)
PRELUDE = """#ifdef BAD
#define WHEN(good, bad) bad
#else
#define WHEN(good, bad) good
#endif
#define AS(...) __attribute__((__VA_ARGS__))
#define INLINED WHEN(AS(always_inline), AS(noinline))
extern volatile int port; int ext(char *);
int other(int n) { for (; port; n++) ext(&"a"[n]); return n ? ext(0) : other(port) + 1; }
"""
HELPER = "static INLINED void helper(void) { port = 1; }\n"
CASES = {
    "gained a conditional branch": (TARGETS, "", "int f(int a) { WHEN(port = a;, if (a) port = a;) return 0; }"),
    "f has gained a conditional": (
        TARGETS,
        "-ffunction-sections",
        "static INLINED void g(int a) { WHEN(, if (a)) port = a; } int f(int a) { g(a); return 1; }",
    ),
    "now needs helper": (TARGETS, "", HELPER + 'AS(section(".ram")) int f(void) { helper(); return other(1) + 1; }'),
    "outside it": (
        TARGETS,
        "-ffunction-sections",
        HELPER + 'AS(section(".text.ram")) int f(void) { helper(); return 1; }',
    ),
    "copied out of .ram": (
        TARGETS,
        "",
        'AS(section(".ram")) WHEN(AS(noinline), AS(always_inline)) void g(void) { port = 1; }'
        "int f(void) { g(); return 1; }",
    ),
    "lost its stack canary": (
        TARGETS,
        "-fstack-protector-all",
        "WHEN(, AS(no_stack_protector)) int f(void) { char b[99]; return ext(b); }",
    ),
    "a return that bypasses": (
        [X86],
        "-mfunction-return=thunk-extern",
        'WHEN(, AS(function_return("keep"))) void f(void) {}',
    ),
    "an indirect branch that bypasses": (
        [X86],
        "-mretpoline",
        'void g(void (*p)(void)) { p(); } void f(void) { WHEN(, asm("call *%rax");) }',
    ),
    "without its speculation barrier": ([X86], "-mharden-sls=all", 'void f(void) { WHEN(, asm("ret; nop");) }'),
    "lost its landing pad": ([X86], "-fcf-protection=full", "WHEN(, AS(nocf_check)) void f(void) {}"),
    "its landing pad": (
        [AARCH64, THUMB],
        "-mbranch-protection=bti",
        'WHEN(, AS(target("branch-protection=none"))) void f(void) {}',
    ),
    "its return address": (
        [AARCH64, THUMB],
        "-mbranch-protection=pac-ret",
        'WHEN(, AS(target("branch-protection=none"))) int f(void) { return ext(0) + 1; }',
    ),
    "no longer whole": ([RISCV], "", HELPER + "AS(interrupt) void f(void) { helper(); }"),
    "f now calls itself": (
        TARGETS[:1] + TARGETS[2:],
        "",
        "int g(int); AS(noinline) WHEN(, AS(disable_tail_calls)) int f(int n) { return n ? g(port) : port; }"
        "AS(noinline) int g(int n) { return f(n - port); }",
    ),
    "lost an indirect tail call": (
        TARGETS[:1] + TARGETS[2:],
        "",
        "WHEN(, AS(disable_tail_calls)) void f(void (**next)(void *)) { next[1](next + 1); }",
    ),
    "which it implements": (
        TARGETS,
        "-fno-builtin",
        "void *memset(void *, int, __SIZE_TYPE__); void __wrap_memset(char *p) { WHEN(*p = 0, memset(p, 0, port)); }",
    ),
    "rounds differently": (
        [AARCH64],
        "",
        'float f(float a, float b) { WHEN(, _Pragma("clang fp contract(off)")) return a * b + a; }',
    ),
    "new kind of relocation": (TARGETS, "", "void *slot = WHEN(0, &slot);"),
}


def reasons(good, bad):
    return [each.reason for each in promises.Promises(good, contracts=True).breaches(bad)]


@pytest.fixture
def code(tmp_path):
    def build(text, compiler, objdump=None):
        (tmp_path / "p.c").write_text(PRELUDE + text)
        subprocess.run([*compiler, "-Os", "-w", "-c", "p.c"], cwd=tmp_path, check=True)
        command = [objdump or toolchain.find("").objdump, *disassembly.OPTIONS, "p.o"]
        listing = subprocess.check_output(command, cwd=tmp_path, text=True)
        return promises.Code.of(objects.read((tmp_path / "p.o").read_bytes()), listing)

    return build


def clang(target, flags):
    return [toolchain.find("").clang, "--no-default-config", f"--target={target}", *flags.split()]


@pytest.mark.parametrize(("reason", "target"), [(reason, each) for reason, case in CASES.items() for each in case[0]])
def test_a_broken_promise_is_named(code, reason, target):
    _, flags, text = CASES[reason]
    good, bad = code(text, clang(target, flags)), code(text, clang(target, f"{flags} -DBAD"))
    assert promises.Promises(good).broken_by(good) == ""
    found = reasons(good, bad)
    assert any(reason in each for each in found), found


@pytest.mark.parametrize("prefix", ["", "arm-none-eabi-"])
@pytest.mark.parametrize("reason", ["gained a conditional branch", "now needs helper", "copied out of .ram"])
def test_gnu_objdump_serves_too(code, reason, prefix):
    compiler = [f"{prefix}gcc", *(["-mcpu=cortex-m0"] if prefix else [])]
    good, bad = (code(CASES[reason][2], [*compiler, *more], f"{prefix}objdump") for more in ([], ["-DBAD"]))
    assert any(reason in each for each in reasons(good, bad))


def test_a_property_note_stays(code):
    full, branch = (code("", clang(X86, f"-fcf-protection={each}")) for each in ("full", "branch"))
    assert "property note" in promises.Promises(full).broken_by(branch)


@pytest.mark.parametrize("target", TARGETS)
def test_protection_may_move_with_its_code(code, target):
    text = (
        "static INLINED int g(void) { char b[99]; return ext(b); } int f(void) { return port ? g() + 1 : ext(0) + 2; }"
    )
    good, moved = (code(text, clang(target, f"-fstack-protector -ffunction-sections {more}")) for more in ("", "-DBAD"))
    assert "g" in moved.functions.keys() - good.functions.keys()
    assert [each for each in reasons(good, moved) if "relocation" not in each] == []

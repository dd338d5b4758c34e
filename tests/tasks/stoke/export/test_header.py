"""The header is right however its caller is built."""

import functools
import subprocess

import pytest

from supersonic_tasks.common.process.execution import Failed
from supersonic_tasks.stoke.export import header, inline_assembly, intel_syntax
from supersonic_tasks.stoke.export.header_check import HeaderCheck
from supersonic_tasks.stoke.x86.graph import Node
from supersonic_tasks.stoke.x86.instructions import TABLE
from supersonic_tasks.stoke.x86.lowering import _text

BUCKET = """
    decl %edi; lzcntl %edi, %ecx; movl $-1, %eax; shrxq %rcx, %rax, %rax; incl %eax; xorl %edx, %edx; divl %esi
"""
CROWDED = """typedef unsigned uint64_t;
enum side { LEFT, RIGHT = 255 };
#define rax 3
const unsigned step = 1;
static unsigned less(unsigned x) { return x - step; }
void other(void) {
#define ALL 255 /* A comment
                   of two lines. */
}
"""
MOD = "enum side mod(unsigned supersonic_rax) { return (enum side)(supersonic_rax & less(supersonic_rax) & ALL); }\n"


@pytest.fixture(scope="module")
def bucket(load, inputs, graph_of, tmp_path_factory):
    task, _, kernel = load((inputs / "bucket.c").read_text(), "bucket.c")
    code = kernel.rewrite(graph_of(kernel, BUCKET)).code
    content = header.write(kernel.source, functools.partial(inline_assembly.computation, code, kernel.interface), "")
    assert HeaderCheck(kernel, task._compilers, content, ["gcc", "clang"]).run() == ""
    folder = tmp_path_factory.mktemp("bucket")
    (folder / "bucket_inline.h").write_bytes(content)
    return task, kernel, folder


def printed(task, compiler, folder, *arguments):
    subprocess.run([*task._compilers.commands[compiler], "-I.", *arguments, "-o", "caller"], cwd=folder, check=True)
    return subprocess.run([folder / "caller"], check=True, capture_output=True, text=True).stdout


@pytest.mark.parametrize("compiler", ["gcc", "clang"])
@pytest.mark.parametrize(
    ("caller", "flags", "expected"),
    [
        ("bucket_plain.c", "-Wall -Wextra -Wconversion -Werror", "64 (want 64)\n"),
        ("bucket_plain.c", "-O2 -march=x86-64-v3 -masm=intel -Wall -Wextra -Wconversion -Werror", "64 (want 64)\n"),
        ("bucket_caller.c", "-O2 -march=x86-64-v3", "6\n"),
    ],
)
def test_a_caller_prints_the_right_value(bucket, inputs, compiler, caller, flags, expected):
    task, _, folder = bucket
    assert printed(task, compiler, folder, *flags.split(), inputs / caller) == expected


@pytest.mark.parametrize(
    ("right", "wrong", "message"),
    [
        ("__asm__ __volatile__", "__asm__", "gcc -O.* traps in a caller that guards"),
        ("x--;", "", "-DSUPERSONIC_NO_ASM, it differs"),
        ("|inc ", "|dec ", "-masm=intel, it differs"),
    ],
)
def test_export_notices_a_wrong_header(bucket, one_level, right, wrong, message):
    task, kernel, folder = bucket
    content = (folder / "bucket_inline.h").read_text().replace(right, wrong)
    with pytest.raises(Failed, match=message):
        HeaderCheck(kernel, task._compilers, content.encode(), ["gcc", "clang"]).run()


@pytest.mark.usefixtures("untimed", "one_level")
def test_the_header_keeps_clear_of_the_files_names(load, exported, tmp_path):
    task, _, kernel = load(CROWDED + MOD, function="mod")
    result, artifacts = exported(task, kernel, "blsrl %edi, %eax; andl $255, %eax")
    assert (result.check, result.measurement.message) == ("proved", "")
    (tmp_path / "mod_inline.h").write_text(artifacts["header"])
    caller = '#include "mod_inline.h"\nint step, less;\nint main(void) { __builtin_printf("%d", (int)mod(268)); }'
    (tmp_path / "caller.c").write_text(caller)
    for flags in (["-march=x86-64-v3"], [], ["-march=x86-64-v3", "-x", "c++", "-fno-exceptions"]):
        assert printed(task, "clang", tmp_path, *flags, "caller.c") == "8"


def test_c_that_is_no_cpp_or_has_undefined_cases_keeps_its_header(load, graph_of, monkeypatch):
    monkeypatch.setattr("supersonic_tasks.stoke.export.header_check.LEVELS", ("-O0",))
    task, _, kernel = load("int f(int new) { return new + 1 > new; }")
    form = functools.partial(
        inline_assembly.computation, kernel.rewrite(graph_of(kernel, "movl $1, %eax")).code, kernel.interface
    )
    content = header.write(kernel.source, form, "")
    remark = HeaderCheck(kernel, task._compilers, content, ["gcc", "clang"]).run()
    assert remark.startswith("the header is for C only")


@pytest.mark.parametrize("compiler", ["gcc", "clang"])
def test_both_syntaxes_of_every_instruction_assemble_alike(task, compiler, tmp_path):
    lines = []
    for instruction in (each for each in TABLE if each.family not in ("none", "lookup")):
        places = {"a": "rsi", "b": "r8", "c": "r9", "d": "rdi"} | dict(instruction.pins)
        if instruction.tied:
            places["d"] = places["a"]
        immediates = {"value": (-3, 100, -1000), "wide": (-3, 2**32 - 1, -(2**40))}.get(instruction.immediate, (3,))
        for immediate in immediates if instruction.immediate else (0,):
            if abs(immediate) < 2 ** (instruction.width - 1):
                lines.append(_text(Node(instruction, immediate=immediate, condition=8), places))
    translated = [intel_syntax.translate(line).replace("%", "") for line in lines]
    objects = []
    for text in (lines, [".intel_syntax noprefix", *translated]):
        (tmp_path / "all.s").write_text("\n".join(text) + "\n")
        subprocess.run([*task._compilers.commands[compiler], "-c", "all.s"], cwd=tmp_path, check=True)
        objects.append((tmp_path / "all.o").read_bytes())
    assert objects[0] == objects[1]

"""Two compilations of one module, written as assembly so that they differ in just one way."""

import subprocess

import pytest

from supersonic_tasks.common.binary import objects, relocatable
from supersonic_tasks.common.binary.mixing import Compilation, Mix
from tests.tasks.llvm.launching import clang

MAIN = """
#include <stdio.h>
long one(void), two(void);
int main(void) { printf("%d", one() == two()); }
"""
STRING = '.section .rodata.str1.{0},"aMS",@progbits,1\n.balign {0}\n.L.thing: .asciz "none"'
DATA = '.section .data.thing,"aw"\n.balign {}\n{}\nthing: .long 7\n.set .L.thing, thing'


def compilation(folder, data, padded):
    """Both functions return the address of one thing, and the `padded` one is larger."""
    functions = "".join(
        f'.section .text.{name},"ax"\n.globl {name}\n.type {name},@function\n{name}: {"nop;" * 8 * (name == padded)}'
        f"lea .L.thing(%rip), %rax; ret\n.size {name}, . - {name}\n"
        for name in ("one", "two")
    )
    clang("-c", "-xassembler", "-", "-o", folder / "made.o", input=f"{functions}{data}\n".encode())
    return Compilation((folder / "made.o").read_bytes(), shares_unwind=False)


@pytest.mark.parametrize(
    ("first", "second", "is_mixed", "alignment"),
    [
        (STRING.format(1), STRING.format(1) + '\n.asciz "more"', True, 1),
        (STRING.format(1), STRING.format(4), False, 1),
        (DATA.format(4, ""), DATA.format(64, ""), True, 64),
        (DATA.format(4, ""), DATA.format(4, "other: .long 1"), False, 4),
    ],
    ids=["other-strings", "realigned-string", "realigned-data", "other-layout"],
)
def test_versions_are_mixed_only_if_they_then_share_their_data(tmp_path, first, second, is_mixed, alignment):
    mix = Mix([compilation(tmp_path, first, "two"), compilation(tmp_path, second, "one")], {}, ())
    (tmp_path / "mixed.o").write_bytes(relocatable.write(whole := mix.assembled()))
    clang("-fuse-ld=lld", tmp_path / "mixed.o", "-xc", "-", "-o", tmp_path / "program", input=MAIN.encode())
    assert subprocess.check_output(tmp_path / "program") == b"1"
    assert mix.sizes() == {"one": 8, "two": 8 if is_mixed else 16}
    assert max(each.alignment for each in whole.sections if "data" in each.name) == alignment


def test_an_object_with_more_sections_than_its_header_can_count_is_written_back(tmp_path):
    text = "".join(f'.section .text.f{n},"ax"\n.globl f{n}\nf{n}: jmp f{n + 1}\n' for n in range(66_000))
    clang("-c", "-xassembler", "-", "-o", tmp_path / "large.o", input=text.encode())
    again = relocatable.write(relocatable.read((tmp_path / "large.o").read_bytes()))
    last = next(each for each in objects.read(again).symbols if each.name == "f65999")
    assert last.section.name == ".text.f65999"
    assert [each.symbol.name for each in relocatable.read(again).sections[-1].relocations] == ["f66000"]

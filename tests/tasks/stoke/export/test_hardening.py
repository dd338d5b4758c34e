"""What flags and attributes put around a function reaches the assembly, or the function is refused."""

import re
import subprocess

import pytest
from elftools.elf.elffile import ELFFile

from supersonic.protocol import BadInput

LOW = "blsmskl %edi, %eax"
PLAIN = "unsigned low(unsigned x) { return x ^ (x - 1); }"
REWRITE = "leal -1(%rdi), %eax; xorl %edi, %eax"
pytestmark = pytest.mark.usefixtures("untimed", "one_level")


@pytest.fixture
def no_header(monkeypatch):
    monkeypatch.setattr("supersonic_tasks.stoke.export.exporter.Exporter._header", lambda *_: ([], ""))


def mnemonics(assembly):
    return re.findall(r"^\t([a-z]\w*)", assembly, re.MULTILINE)


@pytest.mark.usefixtures("no_header")
def test_branch_protection_reaches_the_object(load, inputs, exported, tmp_path):
    task, program, kernel = load((inputs / "low.c").read_text(), cflags="-fcf-protection=full")
    result, artifacts = exported(task, kernel, LOW)
    assert result.check == "proved"
    for assembly in (artifacts["assembly"], task.export(program, None).artifacts[0].content.decode()):
        (tmp_path / "low.s").write_text(assembly)
        subprocess.run([*task._compilers.commands["clang"], "-c", "low.s"], cwd=tmp_path, check=True)
        with (tmp_path / "low.o").open("rb") as file:
            elf = ELFFile(file)
            assert elf.get_section_by_name(".text").data().startswith(bytes.fromhex("f30f1efa"))
            both_features = bytes.fromhex("020000c0 04000000 03000000")
            assert both_features in elf.get_section_by_name(".note.gnu.property").data()


def test_other_hardening_reaches_the_assembly(load, exported):
    flags = "-mfunction-return=thunk-extern -fzero-call-used-regs=used-gpr -fpatchable-function-entry=3,1 -fPIC"
    task, _, kernel = load(PLAIN, cflags=f"{flags} -fvisibility=hidden -fcf-protection", assume="x != 0")
    result, artifacts = exported(task, kernel, REWRITE)
    assert (result.check, result.measurement.message) == ("proved", "")
    assembly = artifacts["assembly"]
    assert mnemonics(assembly) == ["nop", "endbr64", "nop", "nop", "leal", "xorl", "xorl", "jmp"]
    for part in ("xorl\t%edi, %edi", "jmp\t__x86_return_thunk", "__patchable_function_entries", ".hidden\tlow"):
        assert part in assembly


@pytest.mark.usefixtures("no_header")
def test_attributes_reach_the_assembly(load, exported):
    task, _, kernel = load(f'__attribute__((weak, section(".fast"))) {PLAIN}', cflags="-mharden-sls=all")
    assembly = exported(task, kernel, REWRITE)[1]["assembly"]
    assert mnemonics(assembly) == ["leal", "xorl", "ret", "int3"]
    assert ".weak\tlow" in assembly
    assert ".section\t.fast" in assembly


@pytest.mark.usefixtures("no_header")
@pytest.mark.parametrize(
    ("name", "text", "settings"),
    [
        ("low.s", f"low: endbr64; {LOW}; ret; int3", {"live_out": "%eax"}),
        ("low.c", f"#define LOW {PLAIN}\nLOW", {"cflags": "-fcf-protection -mharden-sls=all"}),
    ],
)
def test_assembly_and_a_macros_function_keep_their_hardening(load, exported, name, text, settings):
    task, program, kernel = load(text, name, **settings)
    for assembly in (
        exported(task, kernel, REWRITE)[1]["assembly"],
        task.export(program, None).artifacts[0].content.decode(),
    ):
        first, *_, leaving, last = mnemonics(assembly)
        assert (first, leaving.removesuffix("q"), last) == ("endbr64", "ret", "int3")
        assert ".note.gnu.property" in assembly


@pytest.mark.parametrize(
    ("attribute", "cflags"),
    [
        ("", "-fstack-protector-all"),
        ("", "-fzero-call-used-regs=all"),
        ("", "-finstrument-functions"),
        ("__attribute__((stack_protect))", "-fstack-protector"),
    ],
)
def test_hardening_that_cannot_be_carried_is_refused(load, attribute, cflags):
    with pytest.raises(BadInput, match=r"line 1: for --cflags or for an attribute, \w+ adds code to low"):
        load(f"{attribute} {PLAIN}", cflags=cflags)


def test_flags_that_need_a_library_are_refused(load):
    with pytest.raises(BadInput, match=r"needs a run-time library: .*__asan"):
        load(PLAIN, cflags="-fsanitize=address")

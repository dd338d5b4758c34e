"""Inputs on which a deploy or a replay once gave wrong code."""

import re
import subprocess
from pathlib import Path

import pytest

import supersonic
from supersonic.protocol import Candidate, Program
from supersonic_tasks.common.binary import objects
from supersonic_tasks.llvm.service import LlvmTask
from tests.support import cli
from tests.tasks.llvm.launching import clang, forced, listing, printed

pytestmark = pytest.mark.usefixtures("faults")
OUTLINE, FRAME = "codegen:enable-machine-outliner=always", "opt:frame-pointer=all"
THUMB = "thumbv7em-none-eabi"


def deployed(source, evals=12, **options):
    """The result, and its object."""
    (result,) = supersonic.deploy("llvm", source, out="out", evals=evals, progress=False, **options).programs
    return result, Path("out", result.artifacts["object"])


def offered(source, edit, **settings):
    task, program = LlvmTask(settings), Program(source, source)
    actions = task.describe().action_sets[0]
    return task.mask(program, Candidate(""), actions)[actions.actions.index(edit)]


@pytest.mark.parametrize("objective", ["size", "speed"])
def test_unsound_edits_are_not_offered(objective):
    description = LlvmTask({"objective": objective}).describe()
    names = {name for each in description.action_sets for name in each.actions}
    assert names.isdisjoint(description.withdrawn)
    assert not [
        each for each in names if re.search("mergefunc|flatten|gvn-hoist|separate-const|force-all|implicit", each)
    ]


@pytest.mark.parametrize(
    ("name", "edit", "flags", "expected"),
    [
        ("merge2", "insert:mergefunc@early", [], ["1428"]),
        ("hooks", "insert:mergefunc@last", [], ["1", "1"]),
        ("atom", "opt:force-attribute=noimplicitfloat", ["-march=x86-64-v3"], []),
    ],
)
def test_a_recipe_works_without_its_withdrawn_edit(name, edit, flags, expected):
    assert f"withdrawn as unsafe, and is used without them: {edit}" in forced(f"{name}.c", [edit, FRAME], *flags)
    assert "%rbp" in listing(f"{name}.o")
    assert printed(f"{name}.o", f"{name}_main.c") == expected


def test_a_deploy_keeps_functions_apart():
    assert printed(deployed("merge2.c", evals=40)[1], "merge2_main.c") == ["1428"]


def test_interrupt_handlers_stay_whole():
    text = listing(deployed("irq.c", target="riscv32-unknown-elf")[1])
    assert ["mret" in each for each in re.split(r"<timer._isr>:", text)[1:]] == [True, True]
    assert not re.search(r"R_RISCV_CALL\w*\s+timer", text)


def test_code_stays_in_its_named_section():
    sections = objects.read(deployed("ramfunc.c")[1].read_bytes()).sections
    assert sections[".ramfunc"]
    assert not sections.get(".text")


def test_return_thunks_stay():
    assert "\tret" not in listing(deployed("hard.c", cflags="-mfunction-return=thunk-extern")[1])


def test_instrumentation_is_no_gain():
    result, built = deployed("hard.c", cflags="-fsanitize-coverage=trace-pc")
    assert (result.check, result.ratio) == ("baseline", 1)
    assert "it is not tuned" in result.note
    assert "__sanitizer_cov_trace_pc" in listing(built)


@pytest.mark.parametrize(
    "flags", [["-Xclang", "-mllvm", "-Xclang", "-disable-lsr"], ["-fveclib=libmvec"], ["-fno-pic"]]
)
def test_what_clang_tells_its_optimiser_reaches_opt(flags):
    result, _ = deployed("hard.c", evals=4, cflags=flags)
    assert result.ratio > 1


@pytest.mark.parametrize("cflags", ["-mllvm -enable-machine-outliner=never", "-mno-outline"])
def test_the_users_word_against_outlining_wins(cflags):
    assert "OUTLINED" not in listing(deployed("regs.c", target=THUMB, cflags=cflags)[1])
    assert offered("regs.c", OUTLINE)
    assert not offered("regs.c", OUTLINE, cflags=cflags)


@pytest.mark.parametrize(
    ("cflags", "edit"),
    [
        ("-Xclang -mllvm -Xclang --inline-threshold=7", "opt:inline-threshold=50"),
        ("-fno-slp-vectorize", "insert:slp-vectorizer@last"),
        ("@options", FRAME),
    ],
)
def test_an_option_that_the_user_set_is_left_alone(cflags, edit):
    Path("options").write_text("-fomit-frame-pointer\r\n")
    assert offered("hard.c", edit)
    assert not offered("hard.c", edit, cflags=cflags)


def test_firmware_stays_position_independent():
    result, built = deployed("ropi.c", target=THUMB, cflags="-fropi")
    assert "not tuned" not in result.note
    assert b"R_ARM_ABS32" not in subprocess.check_output(["readelf", "-r", built])


def test_branch_free_code_stays_so():
    assert not re.search(r"\tj", listing(deployed("ct4.c", evals=40)[1]))
    forced("ct.c", ["codegen:x86-cmov-converter-force-all=true"])
    assert not re.search(r"\tj", listing("ct.o"))


def test_no_frame_pointer_takes_a_register_that_assembly_uses():
    assert not offered("s0.c", FRAME, target="riscv64-unknown-elf")
    assert f"without the edit {FRAME}" in forced("s0.c", [FRAME], "--target=riscv64-unknown-elf")
    assert not re.search(r"addi\s+s0, sp", listing("s0.o"))


@pytest.mark.parametrize(("flags", "expected"), [(["-ffp-contract=off"], "0"), ([], "5.55112e-17")])
def test_floating_point_rounds_as_in_the_users_own_build(flags, expected):
    clang("-Oz", *flags, "-c", "fma.c", "-o", "plain.o")
    assert ("would decide how an a * b + c rounds" in forced("fma.c", ["drop:inline"], *flags)) == (not flags)
    assert printed("fma.o", "fma_main.c") == printed("plain.o", "fma_main.c") == [expected]


def test_no_frame_pointer_takes_a_register_that_assembly_saves_by_itself():
    assert not offered("rbp/limbs.c", FRAME)


def test_nothing_is_inlined_around_assembly_that_pushes():
    Path("p.c").write_text('long f(void) { long x; __asm__("pushfq\\n\\tpop %0" : "=r"(x)); return x; }')
    assert not offered("p.c", "opt:inline-threshold=100")
    assert offered("p.c", "drop:gvn")


@pytest.mark.parametrize(("flags", "expected"), [([], "1"), (["-fno-finite-math-only"], "0")])
def test_ofast_keeps_its_meaning(flags, expected):
    Path("main.c").write_text('int fast(void), printf(const char *, ...), R[16]; int ext(int x) { return x; }\n'
                              'int main(void) { printf("%d", fast()); }')  # fmt: skip
    flags = ["-Wno-deprecated-ofast", *flags]
    assert not forced("fast.c", [OUTLINE], *flags, level="-Ofast")
    assert "OUTLINED" in listing("fast.o")
    assert printed("fast.o", "main.c") == [expected]
    assert printed(deployed("fast.c", evals=2, cflags=["-Ofast", *flags])[1], "main.c") == [expected]


@pytest.mark.parametrize("task", [("llvm",), ("flags", "--objective", "size")])
def test_nothing_is_run_unasked(task, monkeypatch):
    Path("stale").touch()
    monkeypatch.setenv("STALE", str(Path("stale").absolute()))
    Path("empty.c").write_text("typedef int nothing;\n")
    done = cli("deploy", *task, "tool.c", "usage.c", "empty.c", "--evals", 12, "--out", "out")
    assert (done.returncode, Path("stale").exists()) == (0, True)
    assert "tested" not in done.stdout
    assert "compiles to no code" in done.stdout + done.stderr


def test_a_check_that_only_prints_its_usage_is_refused():
    with pytest.raises(supersonic.BadInput, match=r"fails on the baseline.*usage"):
        deployed("usage.c", check="{program}")

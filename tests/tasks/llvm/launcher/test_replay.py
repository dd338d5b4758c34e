"""A build through `supersonic-cc` gets all that clang would give it, or is told why not."""

import json
import os
import shlex
import subprocess
from pathlib import Path

import pytest

import supersonic
from supersonic.protocol import BadInput, Candidate, Program
from supersonic_tasks.common.binary import objects
from supersonic_tasks.common.builds import toolchain
from supersonic_tasks.llvm.service import LlvmTask
from tests.tasks.llvm.launching import LAUNCHER, clang, forced, listing

pytestmark = pytest.mark.usefixtures("faults")
OUTLINE, FRAME = "codegen:enable-machine-outliner=always", "opt:frame-pointer=all"
DATABASE = Program("compile_commands.json", "compile_commands.json")


def made_by(command):
    """The files that a command writes, which are then removed."""
    before = set(Path().rglob("*"))
    said = command()
    files = {each: each.read_bytes() for each in set(Path().rglob("*")) - before if each.name != "recipes.json"}
    for each in files:
        each.unlink()
    return said, files


def write_database(*commands):
    rows = [{"directory": os.getcwd(), "file": each[-1], "arguments": each} for each in commands]
    Path(DATABASE.path).write_text(json.dumps(rows))


def own_clang():
    tools = toolchain.find("")
    return [tools.clang, *tools.flags]


@pytest.mark.parametrize(
    ("flags", "applied"),
    [
        (["--output=obj/x.o", "--write-user-dependencies"], True),
        (["-Wp,-MD,x.d,-MT,x.o"], True),
        (["-ftime-trace", "-MJ", "entry.json", "--serialize-diagnostics", "x.dia"], True),
        (["-fstack-usage"], True),
        (["-g", "-gsplit-dwarf"], True),
        (["-ftest-coverage"], False),
        (["-coverage"], False),
        (["-fsanitize-coverage=trace-pc"], False),
        (["-fsave-optimization-record"], False),
        (["-fno-integrated-as"], False),
    ],
)
def test_every_file_is_where_clang_puts_it(flags, applied):
    Path("obj").mkdir()
    _, expected = made_by(lambda: clang("-Os", *flags, "-c", "hard.c"))
    said, files = made_by(lambda: forced("hard.c", [OUTLINE], *flags, level="-Os"))
    assert files.keys() == expected.keys()
    assert ("without its recipe" not in said) == applied
    for path, content in files.items():
        if path.suffix == ".d" or (path.suffix == ".o" and not applied):
            assert content == expected[path]
        elif path.suffix in (".o", ".su", ".dwo"):
            assert (b"OUTLINED" in content) == applied


def test_a_recipe_is_not_replayed_on_code_that_it_would_break():
    """The file has been edited since it was tuned."""
    Path("hard.c").write_text(
        "static void wait(int n) { while (*(volatile int *)n) {} }\n"
        '__attribute__((section(".ram"))) void erase(void) { wait(8); }\nvoid g(void); void h(void) { g(); }'
    )
    assert "code in .ram now needs wait" in forced("hard.c", ["drop:inline"], "-w")


def test_a_build_keeps_its_level_where_oz_would_move_code_out_of_its_section():
    Path("hard.c").write_text(
        "static void wait(long n) { for (int i = 0; i < 3; i++) while (((volatile int *)n)[i] & 5) {} }\n"
        '__attribute__((section(".ram"))) void erase(long n) { wait(n); wait(n * 8); wait(n * 9); }'
    )
    assert "at -Oz in place of its own -O2, code in .ram now needs wait" in forced("hard.c", [], level="-O2")
    assert "<wait>" not in listing("hard.o")


def test_withdrawn_edits_are_named_once_in_a_build():
    assert "withdrawn" in forced("hard.c", ["insert:mergefunc@last"])
    again = [LAUNCHER, *own_clang(), "-Oz", "-c", "hard.c"]
    done = subprocess.run(again, env=os.environ | {"SUPERSONIC_RECIPES": "recipes.json"}, capture_output=True)
    assert (done.returncode, done.stderr) == (0, b"")


def test_what_deploy_checked_is_not_trusted_under_other_flags(monkeypatch):
    write_database([*own_clang(), "-Oz", "-c", "hard.c"])
    recipes, _ = LlvmTask().export(DATABASE, Candidate(json.dumps({"hard.c": OUTLINE}))).artifacts
    assert json.loads(recipes.content)["units"]["hard.c"]["checked"]
    Path("recipes.json").write_bytes(recipes.content)
    monkeypatch.setenv("SUPERSONIC_RECIPES", "recipes.json")
    for flags, text in ([], "OUTLINED"), (["-fsanitize-coverage=trace-pc"], "__sanitizer_cov"):
        subprocess.run([LAUNCHER, *own_clang(), "-Oz", *flags, "-c", "hard.c"], check=True)
        assert text in listing("hard.o")


@pytest.mark.parametrize(
    ("check", "tested"),
    [
        ("clang -Os -Wframe-larger-than=100 -c frames.c user.c && clang frames.o user.o && ./a.out", None),
        ("clang -Os -Wframe-larger-than=100 -c frames.c", ()),
        ("for f in frames user; do $CC -Os -c $f.c; done; $CC frames.o user.o && ./a.out", ("user.c",)),
        ("for f in frames user; do $CC -Os -c $f.c; done; $CC frames.o user.o && ./a.out 1", ("frames.c", "user.c")),
        (
            "$CC -Os -Wframe-larger-than=100 -c frames.c; $CC -Os -c user.c; $CC frames.o user.o && ./a.out 1",
            ("user.c",),
        ),
    ],
)
def test_a_unit_is_tested_only_if_its_tuned_code_ran(check, tested):
    Path("user.c").write_text(
        "int f(int); void use(int *p, int n) {}\nint main(int n, char **v) { return n > 1 && !f(n); }"
    )
    write_database(*([*own_clang(), "-Os", "-c", each] for each in ("frames.c", "user.c")))
    task, plans = LlvmTask({"check": check}), Candidate(json.dumps({"frames.c": FRAME, "user.c": FRAME}))
    if tested is None:
        with pytest.raises(BadInput, match="compiled no unit"):
            task.open(DATABASE)
    else:
        assert task.export(DATABASE, plans).tested == tested


def test_a_build_of_gccs_keeps_its_abi_and_headers():
    Path("gcc/t.c").write_text(
        "#include <stdint.h>\nconst char sizes[] = {sizeof(int_fast8_t), _Generic((int32_t)0, long: 1, int: 2)};\n"
        "float half(float x) { return x / 2; }"
    )
    gcc, units = ["arm-none-eabi-gcc", "-mcpu=cortex-m4", "-Os", "-c"], ["gcc/e.c", "gcc/s.c", "gcc/t.c"]
    write_database(*([*gcc, each] for each in units))
    result = supersonic.deploy("llvm", DATABASE.path, out="out", evals=2, progress=False)
    built = {each.name: Path("out", each.artifacts["object"]) for each in result.programs}
    assert list(built) == units
    assert "movs\tr0, #0x2" in listing(built["gcc/e.c"])
    subprocess.run([*gcc, "gcc/t.c"], check=True)
    ours, theirs = (objects.read(each.read_bytes()) for each in (built["gcc/t.c"], Path("t.o")))
    data = [next(file.bytes_of(each) for each in file.table if each.name == ".rodata") for file in (ours, theirs)]
    assert data[0] == data[1] == b"\4\1"
    assert "__aeabi_fmul" in ours.needed & theirs.needed


def test_the_commonest_real_cause_is_the_one_that_is_named():
    Path("start.S").touch()
    write_database(["gcc", "-c", "start.S"], *(["gcc", "-fno-such-flag", "-c", each] for each in ("hard.c", "ct.c")))
    with pytest.raises(BadInput, match=r"ct\.c and 1 more: .*-fno-such-flag"):
        LlvmTask().open(DATABASE)


@pytest.mark.slow
@pytest.mark.parametrize(("compiler", "built"), [("clang", False), ("clang", True), ("gcc", True)])
def test_a_project_with_a_precompiled_header_is_tuned(compiler, built, monkeypatch):
    cc = shlex.join(own_clang()) if compiler == "clang" else "gcc"
    configure = ["cmake", "-S", "pch", "-B", "b", "-DCMAKE_BUILD_TYPE=Release", "-DCMAKE_EXPORT_COMPILE_COMMANDS=ON"]
    subprocess.run([*configure, f"-DCMAKE_C_COMPILER_LAUNCHER={LAUNCHER}"], env=os.environ | {"CC": cc}, check=True)
    if built:
        subprocess.run(["cmake", "--build", "b"], check=True)
    # The search's seed follows from the temporary folder's path, so a gain must not be a matter of luck.
    (result,) = supersonic.deploy("llvm", "b/compile_commands.json", out="out", evals=100, progress=False).programs
    assert (result.name, result.ratio > 1) == ("a.c", True)
    monkeypatch.setenv("SUPERSONIC_RECIPES", os.path.abspath("out/recipes.json"))
    subprocess.run(["cmake", "--build", "b", "--clean-first"], check=True)
    assert next(Path("b").rglob("a.c.o")).read_bytes() == Path("out", result.artifacts["object"]).read_bytes()


def test_a_precompiled_header_with_macros_of_its_own_is_not_replaced():
    Path("one.h").write_text("#ifndef VALUE\n#define VALUE 1\n#endif\n")
    Path("unit.c").write_text("int f(void) { return VALUE; }")
    clang("-O2", "-DVALUE=2", "-x", "c-header", "one.h", "-o", "other.pch")
    assert "gives other code" in forced("unit.c", [FRAME], "-include-pch", "other.pch", level="-O2")
    assert "$0x2" in listing("unit.o")

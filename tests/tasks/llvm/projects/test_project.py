import json
import os
import shlex
import shutil
import subprocess
from pathlib import Path

import pytest

import supersonic
from supersonic.protocol import BadInput, Candidate, Program
from supersonic_tasks.common.binary import objects
from supersonic_tasks.common.builds import database, toolchain
from supersonic_tasks.common.machine.downloads import conda_prefix
from supersonic_tasks.llvm.service import LlvmTask
from tests.tasks.llvm.launching import LAUNCHER

HARMLESS = "codegen:disable-block-placement=true"
FILES = {
    "include/deep.h": "long deep(long n, long sum);\nint mix(int *values, int count);\n",
    "src/deep.c": (
        '#include "deep.h"\nlong deep(long n, long s) { return n ? deep(n - 1, s * 3 % 1009 + n) : s; }\n'
        "int again(int *values) { return mix(values, 1); }\n"
    ),
    "src/mix.c": (
        '#include "deep.h"\n#include <stdio.h>\nint mix(int *v, int n) { int s = 0, t[40];\n'
        "for (int i = 0; i < n; i++) t[i % 40] = v[i] > 3 ? v[i] * SCALE : getchar();\n"
        'for (int i = 0; i < n; i++) { if (t[i] & 1) printf("%d %d", t[i], s); s += t[i]; } return s; }\n'
    ),
    "main.c": '#include "deep.h"\nint main(void) { int v[] = {4, 6}; return !deep(30000000, 1) + mix(v, 2) - 20; }\n',
    "Makefile": (
        "CFLAGS = -Oz -Iinclude -DSCALE=2 -MMD\nprogram: main.o src/deep.o src/mix.o\n\t$(CC) $^ -o $@\n"
        "test: program\n\t./program\n"
    ),
    "CMakeLists.txt": (
        "cmake_minimum_required(VERSION 3.16)\nproject(p C)\nadd_executable(program main.c src/deep.c src/mix.c)\n"
        "include_directories(include)\nadd_compile_definitions(SCALE=2)\n"
    ),
}
UNITS = ["main.c", "src/deep.c", "src/mix.c"]


@pytest.fixture(scope="module")
def clang():
    tools = toolchain.find("")
    return [tools.clang, *tools.flags]


def command(clang, unit, *more):
    return [*clang, "-Oz", "-Iinclude", "-DSCALE=2", *more, "-c", unit, "-o", unit.replace(".c", ".o")]


@pytest.fixture
def project(tmp_path, clang, monkeypatch):
    root = tmp_path / "l'été $HOME"
    for name, text in FILES.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(text)
    rows = [{"directory": str(root), "file": unit, "arguments": command(clang, unit)} for unit in UNITS]
    (root / "compile_commands.json").write_text(json.dumps(rows))
    monkeypatch.chdir(root)
    return root


def contents(root):
    return {path: path.read_bytes() for path in root.rglob("*") if path.is_file()}


@pytest.fixture
def recipes(project, tmp_path, monkeypatch):
    def write(edits=(HARMLESS,), **top):
        units = {unit: {"level": "-Oz", "edits": edits} for unit in UNITS}
        content = {"format": 1, "llvm": toolchain.find("").version, "units": units}
        (tmp_path / "recipes.json").write_text(json.dumps(content | top))

    write()
    monkeypatch.setenv("SUPERSONIC_RECIPES", str(tmp_path / "recipes.json"))
    monkeypatch.setenv("SUPERSONIC_REPLAYED", str(tmp_path / "replayed"))
    return write


def launch(*words):
    """What it did, and whether that was by a recipe."""
    log = Path(os.environ["SUPERSONIC_REPLAYED"])
    log.unlink(missing_ok=True)
    return subprocess.run([LAUNCHER, *words], capture_output=True, text=True), log.exists()


@pytest.mark.slow
def test_a_moved_checkout_builds_the_reported_objects(project, clang, tmp_path, monkeypatch):
    before, out = contents(project), tmp_path / "out"
    result = supersonic.deploy("llvm", "compile_commands.json", out=out, evals=8, check="make test", progress=False)
    assert contents(project) == before
    assert [each.name for each in result.programs] == UNITS
    assert {each.check for each in result.programs} - {"baseline"} == {"tested"}
    moved = shutil.copytree(project, tmp_path / "moved")
    monkeypatch.setenv("SUPERSONIC_RECIPES", str(out / result.artifacts["recipes"]))
    subprocess.run(["make", "-s", "test", f"CC={shlex.join([LAUNCHER, *clang])}"], cwd=moved, check=True)
    for each in result.programs:
        assert (moved / each.name).with_suffix(".o").read_bytes() == (out / each.artifacts["object"]).read_bytes()


def test_the_unit_that_fails_the_check_falls_back(project):
    task = LlvmTask({"check": "make test && ! objdump -d src/deep.o | grep -q %rsp,%rbp"})
    program, frame = Program("compile_commands.json", "compile_commands.json"), "opt:frame-pointer=all"
    exported = task.export(program, Candidate(json.dumps(dict.fromkeys(UNITS, frame))))
    assert list(exported.refused) == ["src/deep.c"]
    units = json.loads(exported.artifacts[0].content)["units"]
    assert [units[each]["edits"] for each in UNITS] == [[frame], [], [frame]]


@pytest.mark.parametrize(
    ("check", "cause"), [("echo no >&2; false", "baseline.*: exit status 1. no"), ("true", "no unit")]
)
def test_a_check_that_cannot_judge_is_refused_before_any_search(project, tmp_path, check, cause):
    with pytest.raises(BadInput, match=cause):
        supersonic.deploy("llvm", "compile_commands.json", out=tmp_path / "out", check=check)
    assert not (tmp_path / "out").exists()


def test_entries_are_read_or_skipped_with_a_reason(project):
    (project / "my flags.rsp").write_text("-Iinclude '-DSCALE=1 + 1'\n")
    for name in ("start.S", "other.c", "empty.c"):
        (project / name).touch()
    (project / "gnu.c").write_text("int f(void) { return 1; }")
    commands = [
        "clang -cc1 -emit-obj -Iinclude -x c src/deep.c",
        "ccache gcc '@my flags.rsp' -Werror -Wa,-a,-alms=mix.lst -MD -MQ mix.o -MF mix.o.d -o mix.o -c src/mix.c",
        "cc -I include -DSCALE=3 -fPIC -c src/mix.c",
        "thumbv7em-none-eabi-clang -mcpu=cortex-m4 -Iinclude -c src/deep.c",
        "no-such-gcc -c other.c",
        "gcc -aux-info gnu.txt -c gnu.c",
        "cc -flto -c main.c",
        "cc -c start.S",
        "cc -c gone.c",
        "cc -c empty.c",
    ]
    rows = [{"directory": ".", "file": each.split()[-1], "command": each} for each in commands]
    (project / "other.json").write_text(json.dumps([*rows, {"file": "half.c"}, 7]))
    before, opened = contents(project), LlvmTask().open(Program("other.json", "other.json"))
    assert contents(project) == before
    assert [each.name for each in opened.parts] == ["src/mix.c", "src/deep.c"]
    causes = {
        "empty.c": "compiles to no code",
        "entry 12": "lacks a directory",
        "gnu.c": "every trial would write into its folder",
        "gone.c": "is not there",
        "half.c": "lacks a directory",
        "main.c": "it uses LTO",
        "other.c": "no-such-gcc is not on this machine",
        "src/mix.c (again)": "more than once",
        "start.S": "not C or C++",
    }
    assert list(opened.skipped) == list(causes)
    assert all(causes[name] in reason for name, reason in opened.skipped.items())


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        pytest.param("[" * 200_000, "nested too deeply", id="deep"),
        ("[{", "not JSON"),
        ("{}", "no compilation database"),
        ("[1]", "no entry"),
    ],
)
def test_a_file_that_is_no_database(tmp_path, text, cause):
    (tmp_path / "db.json").write_text(text)
    with pytest.raises(BadInput, match=cause):
        LlvmTask().open(Program("db.json", str(tmp_path / "db.json")))


@pytest.mark.parametrize("text", ["int f(void) { int unused; return 1; }", "int f(void) { return x; }", 'asm("oops");'])
def test_diagnostics_status_and_dependencies_are_the_compilers_own(project, recipes, clang, text):
    (project / "main.c").write_text(f'#include "deep.h"\n{text}\n')
    words = command(clang, "main.c", "-Wall", "-g", "-MMD", "-MP")
    plain = subprocess.run(words, capture_output=True, text=True)
    made = {path: content for path, content in contents(project).items() if path.suffix in (".o", ".d")}
    for path in made:
        path.unlink()
    before = contents(project)
    done, replayed = launch(*words)
    assert replayed == (plain.returncode == 0)
    assert (done.returncode, done.stdout, done.stderr) == (plain.returncode, plain.stdout, plain.stderr)
    assert contents(project).keys() - before.keys() == made.keys()
    assert all(
        b".debug_info" in path.read_bytes() if path.suffix == ".o" else path.read_bytes() == made[path] for path in made
    )


def test_what_has_no_recipe_passes_through(project, recipes, clang):
    (project / "vendor").mkdir()
    shutil.copy("main.c", "vendor/main.c")
    for words, cause in (
        (command(clang, "vendor/main.c"), ""),
        (command(clang, "main.c", "-E"), ""),
        (command(clang, "main.c", "-O0"), "tuned for a build at -Oz, not -O0"),
        (command(clang, "main.c", "-flto"), "it uses LTO"),
        ([*clang, "-Oz", "-Iinclude", "-DSCALE=2", *UNITS, "-o", "linked"], "more than one step"),
    ):
        done, replayed = launch(*words)
        assert (done.returncode, "supersonic-cc" in done.stderr, replayed) == (0, bool(cause), False)
        assert cause in done.stderr
        assert Path(words[-1]).exists()
    recipes(llvm="18.1.0")
    done, replayed = launch(*command(clang, "src/mix.c"))
    assert (done.returncode, replayed, Path("src/mix.o").exists()) == (0, False, True)
    assert "warning: src/mix.c is compiled without its recipe, as it is for clang 18.1.0" in done.stderr


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"edits": ["opt:load-pass-plugin=x.so"]}, "no known pass or option"),
        ({"format": 4}, "has format 4"),
        ({"units": []}, "not the recipes.json of a deploy"),
    ],
)
def test_a_recipe_file_holds_only_what_is_known(recipes, clang, change, cause):
    recipes(**change)
    done, _ = launch(*command(clang, "main.c"))
    assert (done.returncode, cause in done.stderr, Path("main.o").exists()) == (2, True, False)


@pytest.mark.slow
def test_cmake_builds_for_a_microcontroller_through_the_launcher(project, clang, tmp_path, monkeypatch):
    cmake = shutil.which("cmake") or conda_prefix("cmake", ["cmake"]) / "bin/cmake"
    source, build, out = project.rename(tmp_path / "my sources"), tmp_path / "build", tmp_path / "out"
    monkeypatch.chdir(tmp_path)
    (source / "src/mix.c").write_text(FILES["src/mix.c"].replace("#include <stdio.h>", "int getchar(void), printf();"))
    (source / "CMakeLists.txt").write_text(FILES["CMakeLists.txt"].replace("add_executable", "add_library"))
    settings = {
        "SYSTEM_NAME": "Generic",
        "TRY_COMPILE_TARGET_TYPE": "STATIC_LIBRARY",
        "C_COMPILER": clang[0],
        "C_FLAGS": "--target=thumbv7em-none-eabi -Os -ffreestanding",
        "C_COMPILER_LAUNCHER": LAUNCHER,
        "EXPORT_COMPILE_COMMANDS": "ON",
    }
    subprocess.run([cmake, "-S", source, "-B", build, *(f"-DCMAKE_{k}={v}" for k, v in settings.items())], check=True)
    assert database.read(build / "compile_commands.json").root == source
    result = supersonic.deploy("llvm", build / "compile_commands.json", out=out, budget="4s", progress=False)
    monkeypatch.setenv("SUPERSONIC_RECIPES", str(out / "recipes.json"))
    subprocess.run([cmake, "--build", build], check=True)
    for each in result.programs:
        (built,) = build.rglob(f"{Path(each.name).name}.obj")
        assert objects.read(built.read_bytes()).size == each.value
        assert ".ARM.exidx" in "".join(objects.read(built.read_bytes()).sections)

"""Whole builds: the linked file is what is measured, and what the user's own build then gives."""

import itertools
import json
import os
import shlex
import shutil
import signal
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import pytest

import supersonic
from supersonic import BadInput
from supersonic.deploy import artifacts
from supersonic.protocol import Candidate, Program
from supersonic_tasks.common.binary import objects
from supersonic_tasks.common.builds import toolchain
from supersonic_tasks.llvm.service import LlvmTask
from tests.tasks.llvm.launching import LAUNCHER, exported_build, listing

FUNCTION = """
int {name}(const int *v, int n) {{
    int seen[16] = {{0}}, sum = {seed};
    for (int i = 0; i < n; i++) {{
        seen[(v[i] * {seed}) & 15] += i;
        if (v[i] % {seed} == 1) printf("{name} %d %d\\n", i, sum);
        sum = sum * 3 % 1009 + seen[i & 15];
    }}
    assert(sum >= 0);
    return sum;
}}
"""
NAMES = {"one/part.c": ["a1", "a2", "a3", "a4"], "two/part.c": ["b1", "b2", "b3", "b4"], "unused.c": ["u1"]}
CALLED = [*NAMES["one/part.c"], *NAMES["two/part.c"]]
MAKEFILE = """
program: main.o libparts.a $(OTHERS)
\t$(CC) $(CFLAGS) main.o $(OTHERS) -L. -lparts $(LDFLAGS) -Wl,-Map=program.map -o $@
libparts.a: one/part.o two/part.o unused.o
\trm -f $@; $(AR) qcs $@ $^
%.o: %.c
\t$(CC) $(CFLAGS) -c "$(CURDIR)/$<" -o $@
test: program
\t./program | cmp - expected
"""
LTO = "-Oz -flto -ffunction-sections"
FRAME = "opt:frame-pointer=all"
LLD = "-fuse-ld=lld -Wl,--gc-sections,--icf=all"


@pytest.fixture
def clang():
    found = toolchain.find("")
    return shlex.join([found.clang, *found.flags])


@pytest.fixture
def project(tmp_path, clang, monkeypatch):
    """Its path has a space, its archive has two members of one name, and `assert` puts its path into the program."""
    root = tmp_path / "my project"
    for file, names in NAMES.items():
        (root / file).parent.mkdir(parents=True, exist_ok=True)
        functions = (FUNCTION.format(name=name, seed=3 + 2 * at + len(file)) for at, name in enumerate(names))
        (root / file).write_text("#include <assert.h>\n#include <stdio.h>\n" + "".join(functions))
    declared = "".join(f"int {name}(const int *, int);\n" for name in CALLED)
    table = f"int (*volatile all[])(const int *, int) = {{{', '.join(CALLED)}}};\n"
    body = "int v[20]; for (int i = 0; i < 20; i++) v[i] = i * i + c; for (int i = 0; i < 8; i++) all[i](v, 20);"
    (root / "main.c").write_text(f"{declared}{table}int main(int c, char **_) {{ {body} }}\n")
    (root / "Makefile").write_text(MAKEFILE)
    subprocess.run(f"{clang} main.c */part.c -o ../first && ../first > expected", shell=True, cwd=root, check=True)
    monkeypatch.chdir(root)
    return root


def make(cc, cflags, ldflags):
    found = toolchain.find("")
    archiver = "gcc-ar" if cc.endswith("gcc") else toolchain.beside(found.opt, "llvm-ar", found.version)
    return shlex.join(["make", "-s", f"CC={cc}", f"CFLAGS={cflags}", f"LDFLAGS={ldflags}", f"AR={archiver}"])


def deploy(build, out="../out", **options):
    options = {"binary": "program", "evals": 3, "progress": False} | options
    return supersonic.deploy("llvm", ".", build=build, out=out, **options)


def launched(clang, launcher, recipes, cflags, ldflags, **variables):
    """Build in the project itself, from clean, by a Python that has no packages."""
    cc = f"{shlex.join([sys.executable, '-S', str(launcher)])} {clang}"
    variables = os.environ | {"SUPERSONIC_RECIPES": str(recipes), "PYTHONPATH": ""} | variables
    return subprocess.run(
        f"{make(cc, cflags, ldflags)} -B test", shell=True, env=variables, capture_output=True, text=True
    )


def size(file):
    return objects.read(Path(file).read_bytes()).size


def contents(root):
    return {file: file.read_bytes() for file in root.rglob("*") if file.is_file()}


@pytest.mark.parametrize(
    ("cc", "cflags", "ldflags"),
    [
        ("", LTO, f"{LLD} -s"),
        ("", "-Oz -flto=thin", LLD),
        pytest.param("", "-Os", "", marks=pytest.mark.slow),
        pytest.param("gcc", "-O2 -flto", "-s", marks=pytest.mark.slow),
        ("gcc", "-O2 -MMD", ""),
    ],
    ids=["full", "thin", "none", "gcc-lto", "gcc"],
)
def test_the_reported_size_is_what_the_build_then_gives(project, clang, tmp_path, cc, cflags, ldflags):
    clang = cc or clang
    before, build, out = contents(project), make(clang, cflags, ldflags), tmp_path / "out"
    result = deploy(build, check=f"{build} test")
    assert contents(project) == before
    (whole,) = result.totals or result.programs
    files = result.artifacts or whole.artifacts
    assert result.geomean == pytest.approx(whole.baseline.value / whole.value)
    assert whole.value < whole.baseline.value
    assert {each.check for each in result.programs} - {"baseline"} == {"tested"}
    assert any(".text" in line or ".eh_frame" in line for line in whole.changes)
    assert any(line.endswith("  a1") for line in whole.changes)
    assert cflags != LTO or any(line.startswith("Stack frames") for line in whole.changes)
    assert ("pipeline:owned" in whole.changes) == ("-flto" in cflags and not cc)

    subprocess.run(build, shell=True, check=True)
    assert size("program") == whole.baseline.value
    log = {"SUPERSONIC_REPLAYED": str(tmp_path / "log"), "SUPERSONIC_STRICT": "1"}
    done = launched(clang, out / files["launcher"], out / files["recipes"], cflags, ldflags, **log)
    assert (done.returncode, done.stderr) == (0, "")
    assert size("program") == whole.value == size(out / files["binary"] / "program")
    variables = os.environ | log | {"SUPERSONIC_RECIPES": str(out / files["recipes"])}
    status = subprocess.run([sys.executable, out / files["launcher"], "--status"], env=variables, capture_output=True)
    assert status.returncode == 0, status.stdout
    if not ldflags:
        assert result.skipped == {"unused.c": "the linked file holds none of it"}
        assert ("--gc-sections would save" if cc else "-flto -fuse-ld=lld would save") in result.notes[project.name]


def test_an_in_source_cmake_build_is_tuned_without_being_touched(project, tmp_path):
    Path("CMakeLists.txt").write_text("project(p C)\nadd_executable(program main.c one/part.c two/part.c)")
    subprocess.run("cmake . -DCMAKE_BUILD_TYPE=MinSizeRel -DCMAKE_C_COMPILER=gcc && make", shell=True, check=True)
    before = contents(project)
    recipes = exported_build(".", "make clean && make", {"one/part.c": "gcc:-Oz"}, "program")
    shutil.rmtree("out")
    assert (recipes["units"]["one/part.c"]["edits"], contents(project)) == (["gcc:-Oz"], before)


def test_a_check_that_links_again_still_tests_the_file(project, clang):
    build = make(clang, LTO, LLD)
    task = LlvmTask({"build": build, "binary": "program", "check": f"rm program && {build} test"})
    assert task.export(Program("."), Candidate(FRAME)).check == "tested"


def test_a_build_that_reads_its_dependency_files_is_tested(project):
    """So does Kbuild, which fails if one names a file that is gone."""
    build = (
        make("gcc", "-Os -MMD", "")
        + " && cat $(cat main.d | tr -d '\\\\' | grep -o '/[^ ]*[.]h') /dev/null > /dev/null"
    )
    task = LlvmTask({"build": build, "binary": "program", "check": "./program"})
    assert task.open(Program(".")).baseline_name.startswith("your build with gcc ")
    assert task.export(Program("."), Candidate(json.dumps({"main.c": "gcc:-Oz"}))).tested == ("main.c",)


def test_a_link_recipe_is_checked_again_in_every_build(project, clang, tmp_path):
    task = LlvmTask({"build": make(clang, LTO, LLD), "binary": "program", "check": "true"})
    whole, out = task.export(Program("."), Candidate(FRAME)), tmp_path / "out"
    assert (whole.check, whole.measurement.message) == ("unchecked", "--check does not run it")
    written = artifacts.write(whole.artifacts, out, ".")
    launcher, recipes = out / written["launcher"], out / written["recipes"]

    done = launched(clang, launcher, recipes, "-Oz", LLD)
    assert done.returncode == 0
    assert "program is linked without its recipe, as its link is not one of full LTO" in done.stderr
    assert "part.o" in Path("program.map").read_text()
    done = launched(clang, launcher, recipes, "-Oz", LLD, SUPERSONIC_STRICT="1")
    assert done.returncode != 0
    assert not Path("program").exists()

    with open("main.c", "a") as source:
        source.write("__attribute__((constructor)) static void added(void) { all[0](0, 0); }\n")
    log = {"SUPERSONIC_REPLAYED": str(tmp_path / "log"), "SUPERSONIC_RECIPES": str(recipes)}
    assert launched(clang, launcher, recipes, LTO, LLD, **log).returncode == 0
    status = subprocess.run(
        [sys.executable, launcher, "--status"], env=os.environ | log, capture_output=True, text=True
    )
    assert (status.returncode, status.stdout.splitlines()[1:]) == (1, ["stale: program"])


def test_a_result_that_fails_the_check_leaves_the_build_as_it_is(project, clang, tmp_path):
    build = make(clang, LTO, LLD)
    own = shutil.copytree(project, tmp_path / "my-project")  # Its path is as long as the project's.
    subprocess.run(build, shell=True, cwd=own, check=True)
    (whole,) = deploy(build, check=f"test $(wc -c < program) = {(own / 'program').stat().st_size}", evals=1).programs
    assert (whole.check, whole.ratio, whole.refused) == ("baseline", 1, ("wrong-output",))
    assert json.loads((tmp_path / "out" / whole.artifacts["recipes"]).read_text())["links"] == {}


@pytest.mark.slow
def test_tuning_again_starts_from_the_old_recipes(project, clang, tmp_path):
    build = make(clang, LTO, LLD)
    (first,) = deploy(build).programs
    recipes = tmp_path / "out" / first.artifacts["recipes"]
    (again,) = deploy(build, "../again", recipes=recipes, evals=30).programs
    assert again.value == first.value < first.baseline.value
    assert again.evaluations <= 2


@pytest.mark.slow
def test_only_changed_units_are_tuned_again_and_other_inputs_are_left_alone(project, clang, tmp_path):
    Path("assembly.s").write_text(".globl three\n.data\nthree: .long 3\n.section .note.GNU-stack\n")
    subprocess.run(f"{clang} -c -xc - -o prebuilt.o", shell=True, input=b"int four = 4;", check=True)
    build = f"{make(clang, '-Oz', '')} OTHERS='assembly.o prebuilt.o'"
    deploy(build, evals=1)
    with open("two/part.c", "a") as source:
        source.write("int added(void) { return b1(0, 0); }\n")
    again = deploy(build, "../again", recipes=tmp_path / "out/recipes.json", evals=5)
    searched = {each.name: each.evaluations > 2 for each in again.programs if each.name != "main.c"}
    assert searched == {"one/part.c": False, "two/part.c": True}
    linked = objects.read((tmp_path / "again/linked/program").read_bytes())
    assert {"three", "four", "added"} <= linked.defined


@pytest.mark.slow
def test_an_option_of_the_user_s_is_not_overridden_at_the_link(project, clang):
    (whole,) = deploy(make(clang, f"{LTO} -fomit-frame-pointer", f"{LLD} -Wl,-mllvm,-disable-lsr=false")).programs
    assert not [each for each in whole.changes if "frame-pointer" in each or "disable-lsr" in each]


def test_with_no_search_deploy_gives_what_the_launcher_does_and_a_search_goes_on_from_it(project, clang, tmp_path):
    (alone,) = deploy(make(clang, LTO, LLD), evals=0).programs
    subprocess.run(make(f"{LAUNCHER} {clang}", LTO, LLD), shell=True, env=os.environ | {"SUPERSONIC_AUTO": "size"})
    assert (alone.value, alone.changes[:3]) == (size("program"), ("pipeline:owned", "plans:3", ""))
    (searched,) = deploy(make(clang, LTO, LLD), "../searched", evals=12).programs
    recipe = json.loads((tmp_path / "searched" / searched.artifacts["recipes"]).read_text())["links"]["program"]
    assert searched.value < alone.value
    assert "plans:3" not in recipe["edits"]


def test_a_gcc_result_is_also_a_list_of_flags(project):
    exported_build(".", make("gcc", "-O2 -flto", ""), "gcc:-Oz\ngcc:-fno-tree-pre", "program")
    subprocess.run(make("gcc", f"-O2 -flto {Path('out/flags.txt').read_text().strip()}", ""), shell=True, check=True)
    assert (
        objects.read(Path("program").read_bytes()).loaded
        == objects.read(Path("out/linked/program").read_bytes()).loaded
    )


@pytest.mark.slow
def test_an_interrupted_deploy_leaves_a_recipe_that_applies(project, clang, tmp_path):
    build = make(clang, LTO, LLD)
    slow_if_tuned = f'{build} && if [ -n "$SUPERSONIC_RECIPES" ]; then sleep 60; fi'
    options = "--binary", "program", "--build", slow_if_tuned, "--out", tmp_path / "out"
    command = [sys.executable, "-m", "supersonic", "deploy", "llvm", ".", *options]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
        said = list(itertools.takewhile(lambda line: "evaluation 2" not in line, process.stderr))
        process.send_signal(signal.SIGINT)
        assert process.wait() == 130
    assert any("expect about" in each for each in said)
    (whole,) = json.loads((tmp_path / "out/result.json").read_text())["programs"]
    launcher, recipes = (tmp_path / "out" / whole["artifacts"][name] for name in ("launcher", "recipes"))
    assert launched(clang, launcher, recipes, LTO, LLD, SUPERSONIC_STRICT="1").returncode == 0
    assert (whole["check"], size("program")) == ("unchecked", whole["value"])
    assert whole["value"] < whole["baseline"]["value"]


@pytest.mark.parametrize(("ldflags", "tuned"), [("-s", True), ("-shared", True), ("-shared -nostdlib", False)])
def test_a_new_library_call_is_allowed_if_the_link_finds_it(project, clang, tmp_path, ldflags, tuned):
    """Once `order` is inlined, its `memcmp` is only compared with zero, and becomes `bcmp`."""
    Path("main.c").write_text("""
        int memcmp(const void *, const void *, unsigned long);
        static int order(char **v, int n) { return memcmp(v[n % 3 * 5 + 1] + n / 7, v[n % 5 * 3] + n / 9, n); }
        int main(int n, char **v) { return !order(v, n) + 2 * !order(v + 1, n + 1) + 4 * !order(v + 2, n + 2); }
    """)
    build = f"{clang} {LTO} -fPIC {LLD} {ldflags} main.c -o program"
    task = LlvmTask({"build": build, "binary": "program"})
    program = Program("project", str(project))
    start = task.open(program).starts[0]
    measurement = task.measure(program, replace(start, plan="inline-callee@order"))
    assert measurement.ok == tuned
    assert tuned or "it needs bcmp" in measurement.message


@pytest.mark.slow
def test_run_checks_the_output_and_reports_the_time(project, clang):
    task = LlvmTask({"build": make(clang, LTO, LLD), "binary": "program", "run": "./program && sleep 0.03"})
    whole = task.export(Program("."), Candidate(FRAME))
    assert (whole.check, whole.figures["ms after"] > 0) == ("tested", True)
    assert whole.changes[-1].startswith("Run time")


@pytest.mark.slow
@pytest.mark.parametrize("cflags", [LTO, "-Oz"])
def test_a_webassembly_module_is_measured_by_its_bytes(project, tmp_path, cflags):
    for file in project.glob("**/*.c"):
        text = file.read_text().replace("#include <assert.h>\n#include <stdio.h>\n", "")
        file.write_text("#define assert(x)\nint printf(const char *, ...);\n" + text)
    with open("main.c", "a") as source:  # Linking their module a second time puts these functions in another order.
        for name, value in ("late", "all[x](0, 0)"), ("early", "late(x) * late(x + 1)"), ("last", "all[x](&x, 1)"):
            source.write(f"__attribute__((noinline)) static int {name}(int x) {{ return {value}; }}\n")
        source.write('int (*volatile kept)(int) = last;\n__attribute__((export_name("f"))) int f(int x) ')
        source.write("{ return kept(x) + early(x) + early(x + 2); }\n")
    cc, ldflags = (
        f"{toolchain.find('').clang} --target=wasm32",
        "-nostdlib -Wl,--entry=__main_argc_argv,--allow-undefined,--strip-all,--compress-relocations",
    )
    result, out = deploy(make(cc, cflags, ldflags), evals=12), tmp_path / "out"
    (whole,) = result.totals or result.programs
    files = result.artifacts or whole.artifacts
    subprocess.run(make(cc, cflags, ldflags), shell=True, check=True)
    assert Path("program").stat().st_size == whole.baseline.value > whole.value
    variables = os.environ | {"SUPERSONIC_RECIPES": str(out / files["recipes"]), "SUPERSONIC_STRICT": "1"}
    launcher = shlex.join([sys.executable, "-S", str(out / files["launcher"])])
    subprocess.run(f"{make(f'{launcher} {cc}', cflags, ldflags)} -B", shell=True, env=variables, check=True)
    assert Path("program").stat().st_size == whole.value


def test_a_gcc_recipe_is_checked_again_and_never_overrides_the_user(project, tmp_path):
    units = {"one/part.c": {"level": "-Os", "edits": ["gcc:-fno-omit-frame-pointer"], "compiler": "gcc"}}
    (tmp_path / "r.json").write_text(json.dumps({"format": 2, "llvm": "", "units": units}))

    def compiled(*command):
        variables = os.environ | {"SUPERSONIC_RECIPES": str(tmp_path / "r.json")}
        done = subprocess.run([LAUNCHER, *command, "-c", "one/part.c"], env=variables, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr
        return done.stderr, "movq\t%rsp, %rbp" in listing("part.o")

    assert compiled("gcc", "-Os") == ("", True)
    said, has_frame = compiled("gcc", "-Os", "-fomit-frame-pointer")
    assert ("a flag of its own" in said, has_frame) == (True, False)
    said, has_frame = compiled("gcc", "-O2")
    assert ("tuned for a build at -Os" in said, has_frame) == (True, False)
    assert "it was tuned for gcc" in compiled(toolchain.find("").clang, "-Os")[0]


def test_ccache_keeps_the_tuned_objects_until_the_recipes_change(project, clang, tmp_path):
    def compiled(edits):
        recipes = {
            "format": 2,
            "llvm": toolchain.find("").version,
            "units": {"main.c": {"level": "-Oz", "edits": edits}},
        }
        (file := tmp_path / "r.json").write_text(json.dumps(recipes))
        (log := tmp_path / "log").write_text("")
        variables = {"SUPERSONIC_RECIPES": file, "CCACHE_EXTRAFILES": file, "CCACHE_PREFIX": LAUNCHER}
        variables |= {"SUPERSONIC_REPLAYED": log, "CCACHE_DIR": tmp_path / "ccache", "SUPERSONIC_STRICT": "1"}
        subprocess.run(f"ccache {clang} -Oz -c main.c", shell=True, env=os.environ | variables, check=True)
        return bool(log.read_text()), "movq\t%rsp, %rbp" in listing("main.o")

    assert compiled(["opt:frame-pointer=all"]) == (True, True)
    assert compiled(["opt:frame-pointer=all"]) == (False, True)
    assert compiled([]) == (True, False)


@pytest.mark.slow
def test_cmake_is_followed_and_takes_the_launcher(project, clang, tmp_path):
    compiler, *flags = shlex.split(clang)
    lines = [
        "cmake_minimum_required(VERSION 3.21)",
        "project(p C)",
        "add_executable(program main.c one/part.c two/part.c)",
    ]
    (project / "CMakeLists.txt").write_text("\n".join(lines))
    options = [
        f"-DCMAKE_C_COMPILER={compiler}",
        f"-DCMAKE_C_FLAGS={' '.join(flags)} {LTO}",
        f"-DCMAKE_EXE_LINKER_FLAGS={LLD}",
    ]
    build = f"cmake -B b {shlex.join(options)} && cmake --build b"
    (whole,) = deploy(build, binary="b/program", evals=1).programs
    launcher, recipes = (str(tmp_path / "out" / whole.artifacts[name]) for name in ("launcher", "recipes"))
    path = os.pathsep.join([os.path.dirname(sys.executable), os.environ["PATH"]])
    variables = {"SUPERSONIC_RECIPES": recipes, "PATH": path}
    variables |= {"CMAKE_C_COMPILER_LAUNCHER": launcher, "CMAKE_C_LINKER_LAUNCHER": launcher}
    subprocess.run(build, shell=True, env=os.environ | variables, check=True)
    assert size("b/program") == whole.value < whole.baseline.value


@pytest.mark.parametrize(
    ("build", "cause"),
    [
        ("echo 'a.c:1: error: no' >&2; false", "--build fails: exit status 1. a.c:1: error: no"),
        ("true", "did not write --binary program"),
        ("echo text > program", "not an ELF file"),
        ("cp /bin/true program", "never called a compiler"),
        ("{clang} -flto -fuse-ld=nothing main.c */part.c -o program", "invalid linker name"),
        ("make CFLAGS='{{flags}}'", "needs no .flags. here"),
        ("{clang} main.c */part.c -o other && cp other program", "name the linker's output"),
        ("{clang} main.c */part.c -o program", "compiles and links in one command"),
    ],
)
def test_a_build_that_cannot_be_tuned_is_refused_with_the_cause(project, clang, build, cause):
    with pytest.raises(BadInput, match=cause):
        LlvmTask({"build": build.format(clang=clang), "binary": "program"}).open(Program("."))


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"binary": None}, "go together"),
        ({"binary": "../program"}, "inside the folder"),
        ({"cflags": "-O2"}, "in its command"),
        ({"recipes": "Makefile"}, "--recipes Makefile cannot be used"),
    ],
)
def test_options_that_do_not_fit_are_refused(project, options, cause):
    with pytest.raises(BadInput, match=cause):
        deploy("make", **options)


def test_a_database_s_total_counts_each_comdat_once(tmp_path, clang, monkeypatch):
    monkeypatch.chdir(tmp_path)
    shared = "inline " + FUNCTION.format(name="shared", seed=7).strip()
    rows = []
    for name in "abcd":
        own = f"int (*{name})(const int *, int) = shared;\n"
        Path(f"{name}.cpp").write_text(f"#include <assert.h>\n#include <stdio.h>\n{shared}\n{own}")
        command = f"{clang} -Oz -DNDEBUG -c {name}.cpp"
        rows.append({"directory": str(tmp_path), "file": f"{name}.cpp", "command": command})
    Path("compile_commands.json").write_text(json.dumps(rows))
    result = supersonic.deploy("llvm", "compile_commands.json", out="out", evals=2, progress=False)
    (total,), first = result.totals, result.programs[0]
    assert first.value < first.baseline.value
    assert total.baseline.value - total.value == first.baseline.value - first.value
    assert result.geomean == pytest.approx(total.baseline.value / total.value)

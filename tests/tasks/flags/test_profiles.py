"""LTO and PGO as starts: the profile, the builds that use it, the input that is kept out, and what goes wrong."""

import json
import shlex
import shutil
import subprocess
from dataclasses import replace
from pathlib import Path

import pytest

import supersonic
from supersonic.deploy import artifacts
from supersonic.protocol import BadInput, Candidate, Program
from supersonic.protocol.connection import task_spec
from supersonic_tasks.common.binary import objects
from supersonic_tasks.common.builds import toolchain
from supersonic_tasks.flags.service import FlagsTask
from tests.support import cli

MAIN = """#include <stdio.h>
#include <stdlib.h>
#include "work.h"
static unsigned (*volatile chosen)(unsigned, unsigned) = scrambled;
int main(int count, char **words) {
    unsigned sum = 1, by = atoi(words[1]);
    for (unsigned at = 0; at < 600000; at++) sum = at % 64 ? divided(sum + at, by) : chosen(sum, at);
    printf("%u %d\\n", sum, (int)sizeof __FILE__ > 0);
    ENDING;
}
"""
HEADER = """unsigned divided(unsigned value, unsigned by);
static unsigned scrambled(unsigned value, unsigned at) { while (at % 7) value = value * 31 + at++; return value; }
"""
WORK = """static __attribute__((noinline)) unsigned rare(unsigned value) { while (value > 9) value -= 3; return value; }
unsigned divided(unsigned value, unsigned by) {
    for (int round = 0; round < 3; round++) value = value == 77 ? rare(value) : value / by + value * 3;
    return value;
}
"""
MAKEFILE = """program: main.o lib/libwork.a
\t$(CC) $(CFLAGS) main.o -Llib -lwork -o $@
main.o: main.c
\t$(CC) $(CFLAGS) -Ilib -c main.c
lib/libwork.a: lib/work.c
\tcd lib && $(CC) $(CFLAGS) -c work.c && ar rc libwork.a work.o
"""
CMAKE = """cmake_minimum_required(VERSION 3.13)
project(p C)
add_subdirectory(lib)
add_executable(program main.c)
target_include_directories(program PRIVATE lib)
target_link_libraries(program work)
set_target_properties(program PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${CMAKE_SOURCE_DIR})
"""
MAKE = "make CC=\"$CC\" CFLAGS='{flags}'"
HERE, PLAIN = Program("."), Candidate("-O3 -flto -fprofile-use")


@pytest.fixture(autouse=True)
def project(tmp_path, monkeypatch, rough_timing):
    root = tmp_path / "l'été"
    (root / "lib").mkdir(parents=True)
    monkeypatch.chdir(root)
    end_with("return 0")
    files = {"lib/work.h": HEADER, "lib/work.c": WORK, "Makefile": MAKEFILE, "CMakeLists.txt": CMAKE}
    for name, text in (files | {"lib/CMakeLists.txt": "add_library(work STATIC work.c)"}).items():
        Path(name).write_text(text)
    return root


@pytest.fixture(params=["gcc", "clang"])
def cc(request, tmp_path, monkeypatch):
    if request.param == "gcc":
        return "gcc"
    tools = toolchain.find("")
    for name, tool in ("ar", "llvm-ar"), ("llvm-ar", "llvm-ar"), ("llvm-ranlib", "llvm-ranlib"):
        script(tmp_path / "tools" / name, f'exec {toolchain.beside(tools.opt, tool, tools.version)} "$@"')
    monkeypatch.setenv("PATH", str(tmp_path / "tools"), prepend=":")
    return script(tmp_path / "tools/clang", clang())


def clang():
    tools = toolchain.find("")
    return f'exec {shlex.join([tools.clang, *tools.flags])} "$@"'


def script(file, text):
    file.parent.mkdir(exist_ok=True)
    file.write_text(f"#!/bin/sh\n{text}\n")
    file.chmod(0o755)
    return str(file)


def end_with(ending, before=""):
    Path("main.c").write_text(before + MAIN.replace("ENDING", ending))


def task_for(build=MAKE, run="./program 8", cc="gcc", **options):
    return FlagsTask(task_spec("flags", {"build": build, "run": run, "cc": cc, **options}).settings)


def exported_flags(task, candidate, out, program=HERE):
    task.open(program)
    task.measure(program, candidate)
    written = artifacts.write(task.provisional(replace(program, out=str(out)), candidate), out, ".")
    return out / written["flags"]


def built_in(folder, build, flags, cc):
    shutil.copytree(".", folder, dirs_exist_ok=True)
    command = f"CC={cc}; export CC; " + build.replace("{flags}", f"@{flags}")
    done = subprocess.run(command, shell=True, cwd=folder, capture_output=True, text=True, check=True)
    return objects.read((folder / "program").read_bytes()), done.stderr


def code_of(file):
    return sorted((each.name.partition(".")[0], each.size) for each in file.symbols if each.function and each.defined)


@pytest.mark.parametrize("build", [MAKE, "cmake -B b -DCMAKE_C_FLAGS='{flags}' && make -C b"])
def test_the_users_build_finds_the_profile_from_another_folder(tmp_path, project, cc, build):
    task = task_for(build, cc=cc)
    assert not task.open(HERE).baseline.message
    assert {"-flto", "-fprofile-use"} <= set(task.open(HERE).starts[0].plan.split())
    flags = exported_flags(task, PLAIN, tmp_path / "my results")
    (tmp_path / "lto.txt").write_text("-O3 -flto" + " -fuse-ld=lld -Qunused-arguments" * (cc != "gcc"))
    without, _ = built_in(tmp_path / "without", build, tmp_path / "lto.txt", cc)
    (tmp_path / "flags.txt").write_text(flags.read_text())
    moved, warnings = built_in(tmp_path / "a/much/longer/lib", build, tmp_path / "flags.txt", cc)
    (searched,) = task.loaded(HERE)._builds.quick(PLAIN.plan).executable.files
    assert code_of(moved) == code_of(objects.read(searched.read_bytes())) != code_of(without)
    assert not warnings


def test_absolute_paths_stay_in_the_program_and_its_dependencies(tmp_path):
    end_with("fputs(__FILE__, stderr)")
    build = "cmake -B b -DCMAKE_C_FLAGS='{flags}' && make -C b"
    flags = exported_flags(task_for(build), PLAIN, tmp_path / "out")
    file, _ = built_in(moved := tmp_path / "moved", build, flags, "gcc")
    assert bytes(moved / "main.c") in file.content
    assert str(moved / "lib/work.h") in (moved / "b/CMakeFiles/program.dir/main.c.o.d").read_text()


def test_a_file_by_itself_keeps_its_profile_whatever_it_is_compiled_to(tmp_path, cc):
    Path("one.c").write_text('#include "main.c"\n#include "lib/work.c"\n')
    task, one = FlagsTask({"cc": cc, "cflags": "-Ilib", "run": "{program} 8"}), Program("one.c", "one.c")
    flags = exported_flags(task, PLAIN, tmp_path / "out", one)
    ways = "$CC {flags} -Ilib one.c -o program", "$CC {flags} -Ilib -c one.c -o x.o && $CC {flags} x.o -o program"
    searched = objects.read(task.loaded(one)._builds.own(PLAIN.plan).executable.files[0].read_bytes())
    for number, build in enumerate(ways):
        file, warnings = built_in(tmp_path / str(number), build, flags, cc)
        assert (code_of(file), warnings) == (code_of(searched), "")


def test_a_stale_profile_is_named_and_the_build_goes_on(tmp_path, cc):
    flags = exported_flags(task_for(cc=cc), PLAIN, tmp_path / "out")
    end_with('if (sum % 2) puts("odd"); else if (by) fputs("even", stdout)')
    _, warnings = built_in(tmp_path / "edited", MAKE.replace("{flags}", "-Werror {flags}"), flags, cc)
    assert "profile" in warnings or "hash mismatch" in warnings


def test_an_edit_that_changes_what_is_counted_gets_a_new_profile(tmp_path):
    task, other = task_for(), Candidate("-O1 -flto -fprofile-use")
    same = Candidate(f"{PLAIN.plan} -falign-functions=64")
    flags = [exported_flags(task, each, tmp_path / str(at)) for at, each in enumerate([PLAIN, same, other])]
    plain, aligned, at_o1 = ((each.parent / "profile/main.gcda").read_bytes() for each in flags)
    assert plain == aligned != at_o1
    assert not built_in(tmp_path / "moved", MAKE, flags[2], "gcc")[1]


def test_only_what_an_edit_touches_is_built_again(tmp_path):
    unused = "unused: lib/work.c\n\t$(CC) $(CFLAGS) -shared -fPIC $^ -o $@\n"
    Path("Makefile").write_text(f"all: program unused\n\techo made >> made\n{unused}{MAKEFILE}")
    task = task_for()
    start = task.open(HERE).starts[0]
    builds = task.loaded(HERE)._builds
    builds.quick(start.plan)
    replay, commands = builds._replay, []
    run = replay.copy.run
    replay.copy.run = lambda words, *rest: commands.append(" ".join(words)) or run(words, *rest)
    builds.quick(task.apply_at(HERE, start, "hot:-fno-tracer", "work.c").plan)
    assert [("work.c" in each, each.endswith("-o program")) for each in commands] == [(1, 0), (0, 0), (0, 1)]
    assert "work.c=-fno-tracer" in commands[0]
    assert (replay.copy.tree / "made").read_text() == "made\n"


def test_a_units_own_flag_reaches_that_unit_alone(tmp_path):
    flags = exported_flags(task_for(), PLAIN, tmp_path / "out")
    flags.write_text(flags.read_text().replace("with-profile", "with-profile,work.c=-Ddivided=renamed") + " -fno-lto")
    with pytest.raises(subprocess.CalledProcessError) as failure:
        built_in(tmp_path / "moved", MAKE, flags, "gcc")
    assert "undefined reference to `divided'" in failure.value.stderr


@pytest.mark.parametrize(
    "build",
    [
        f"{MAKE} && mv program first && cp first program",
        f"{MAKE} && mv program first && install first program",
        "$CC {flags} -Ilib -c main.c lib/work.c && objcopy work.o w.o && mv main.o m.o && $CC {flags} ?.o -o program",
        "$CC {flags} -Ilib -c main.c lib/work.c && $CC *.o -s -o program",
    ],
)
def test_a_build_that_moves_strips_or_links_without_flags_gets_a_whole_profile(build):
    task = task_for(build)
    opened = task.open(HERE)
    assert (opened.baseline.message, "-fprofile-use" in opened.starts[0].plan) == ("", True)
    assert task.measure(HERE, opened.starts[0]).ok
    counts = task.loaded(HERE)._builds.profile_of(PLAIN.plan).counts()
    assert {"main.c", "work.c"} <= {each.file for each in counts}


def test_a_profile_puts_no_branch_into_code_that_had_none(cc):
    """The profile shows one side to be all but certain, which makes a branch look better than a select."""
    Path("lib/work.c").write_text(
        "__attribute__((noinline)) unsigned divided(unsigned value, unsigned by) {\nreturn value > by ? value : by; }\n"
    )
    task = task_for(cc=cc)
    assert (task.open(HERE).baseline.message, task.loaded(HERE)._builds.unprofiled) == ("", {"divided"})
    builds = task.loaded(HERE)._builds
    counted = {each.function for each in builds.profile_of(PLAIN.plan).counts()}
    assert ("main" in counted, "divided" in counted) == (True, False)


def test_a_start_that_would_add_a_branch_goes_without_the_tracer_and_keeps_its_profile():
    setter = (
        "void set(struct { int z; void *a; unsigned n; void *b; } *to, int n, void *a, void *b) {\n"
        "if (n > 0) { to->a = a; to->n = n; to->b = b; } else { to->a = 0; to->n = 0; to->b = 0; } }\n"
    )
    Path("lib/work.c").write_text(f"{WORK}__attribute__((used)) {setter}")
    opened = (task := task_for()).open(HERE)
    assert task.apply(HERE, opened.starts[0], "switch:-fno-tracer") == opened.starts[0]
    assert (opened.baseline.message, {"-fno-tracer", "-fprofile-use"} <= set(opened.starts[0].plan.split())) == (
        "",
        True,
    )


def test_the_policy_sees_the_hot_code(cc):
    task = task_for(cc=cc)
    opened, description = task.open(HERE), task.describe()
    seen = dict(zip(description.features, opened.observation.features, strict=True))
    assert min(seen["hot-share"], seen["hot-branches"]) > 0
    choices = task.choices(HERE, opened.starts[0], description.action_sets[0])
    assert ("work.c" if cc == "gcc" else "divided") in {each.site for each in choices}
    assert task.measure(HERE, task.apply_at(HERE, opened.starts[0], *choices[0].key)).ok
    assert not task.measure(HERE, Candidate(f"{PLAIN.plan} a;b@{choices[0].action[4:]}")).ok


@pytest.mark.parametrize(
    ("ending", "run", "cause"),
    [
        ("fflush(stdout); _exit(0)", "./program 8", "wrote no profile"),
        ("fflush(stdout); raise(SIGTERM)", "./program 8 || true", "wrote no profile"),
        ("fflush(stdout); if (fork()) wait(0)", "./program 8", ""),
        ("pthread_t t; pthread_create(&t, 0, spin, 0); spin(0); pthread_join(t, 0)", "./program 8", ""),
    ],
)
def test_a_run_that_ends_oddly_forks_or_has_threads(cc, ending, run, cause):
    spin = "void *spin(void *p) { for (volatile int n = 0; n < 300000; n++) {} return p; }\n"
    end_with(ending, "".join(f"#include <{each}.h>\n" for each in ("unistd", "signal", "pthread", "sys/wait")) + spin)
    task = task_for(run=run, cc=cc)
    opened = task.open(HERE)
    assert cause in opened.baseline.message
    assert ("-flto" in opened.starts[0].plan, "-fprofile-use" in opened.starts[0].plan) == (True, not cause)
    assert task.measure(HERE, opened.starts[0]).ok


@pytest.mark.parametrize(
    ("lack", "cause"),
    [
        ('case "$*" in *llvm-profdata*) echo none; exit;; esac', "no llvm-profdata"),
        ('case "$*" in *-fprofile-generate*) set -- "$@" -resource-dir=/none;; esac', "profile runtime"),
    ],
)
def test_a_compiler_that_lacks_a_part_is_tuned_without_a_profile(tmp_path, lack, cause):
    Path("one.c").write_text('#include "main.c"\n#include "lib/work.c"\n')
    lacking = script(tmp_path / "tools/clang", f"{lack}\n{clang()}")
    task = FlagsTask({"cc": lacking, "cflags": f"-Ilib -isystem {clang_headers()}", "run": "{program} 8"})
    opened = task.open(Program("one.c", "one.c"))
    assert (cause in opened.baseline.message, opened.starts[0].plan) == (True, "-O3 -flto")


def clang_headers():
    folder = subprocess.check_output([toolchain.find("").clang, "-print-resource-dir"], text=True).strip()
    return shlex.quote(f"{folder}/include")


def by_level(at_os, otherwise):
    """Write a program that sleeps for as long as its level and its argument say."""
    Path("nap.c").write_text(
        f"#include <stdio.h>\n#include <unistd.h>\nint main(int count, char **words) {{\n#ifdef __OPTIMIZE_SIZE__\n"
        f'usleep({at_os});\n#else\nusleep({otherwise});\n#endif\nif (count > 1) puts(words[1]); puts("up"); }}'
    )
    return Program("nap.c", "nap.c")


def test_a_result_that_loses_on_the_last_run_is_not_exported():
    program = by_level("count > 1 ? 60000 : 0", "20000")
    task = FlagsTask(
        task_spec("flags", {"run": ["{program}", "{program} other"], "cflags": "-fno-lto -fno-profile-use"}).settings
    )
    assert task.measure(program, Candidate("-Os")).value < task.open(program).baseline.value
    assert "on the last --run it takes" in task.export(program, Candidate("-Os")).measurement.message


def test_the_last_run_is_kept_out_of_the_profile():
    def counted(*runs):
        task = FlagsTask(task_spec("flags", {"run": runs}).settings)
        return task.loaded(by_level(0, 0))._builds.profile_of(PLAIN.plan).counts().total()

    once = counted("{program}")
    assert counted("{program}", "{program} a") == once > 0
    assert counted("{program}", "{program} # a comment", "{program} a") == 2 * once


@pytest.mark.parametrize(
    ("runs", "cause"), [(["{program}"] * 2, "must differ"), (["{program}", "true"], "needs {program}")]
)
def test_runs_that_cannot_serve_are_refused(runs, cause):
    with pytest.raises(BadInput, match=cause):
        supersonic.deploy("flags", "main.c", out="out", run=runs, progress=False)


@pytest.mark.slow
def test_a_result_shows_whose_gain_is_whose(tmp_path):
    Path("main.c").write_text(Path("main.c").read_text().replace("at, by)", "at, 8)"))  # With LTO, no division is left.
    options = "--build", MAKE, "--cc", "gcc", "--run", "./program 8", "--run", "./program 9", "--evals", 3
    printed = cli("deploy", "flags", *options, "--out", tmp_path / "out").stdout
    (result,) = json.loads((tmp_path / "out/result.json").read_text())["programs"]
    figures = result["figures"]
    assert result["baseline"]["value"] > figures["PGO+LTO (ms)"]
    assert figures["PGO+LTO ratio"] == pytest.approx(figures["PGO+LTO (ms)"] / result["value"])
    assert figures["held-out ratio"] >= 1
    assert all(each in printed for each in ("gcc -O3 (ms)", "PGO+LTO (ms)", "plain PGO+LTO gives"))
    assert not built_in(tmp_path / "moved", MAKE, tmp_path / "out" / result["artifacts"]["flags"], "gcc")[1]

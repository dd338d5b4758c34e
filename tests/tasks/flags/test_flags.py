import json
import shlex
import subprocess
from pathlib import Path

import pytest

import supersonic
from supersonic.learning.client import Client
from supersonic.protocol import BadInput, Candidate, Program
from supersonic_tasks.common.binary import objects
from supersonic_tasks.common.builds import toolchain
from supersonic_tasks.common.corpus import sources
from supersonic_tasks.flags.service import FlagsTask
from supersonic_tasks.llvm.service import LlvmTask
from tests.support import cli

TALLY = Path(__file__).parent.parent / "llvm/programs/tally.c"
# Each shows a fault, or takes its time, at one level only.
BY_LEVEL = """#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>
int main(void) {
#ifdef __OPTIMIZE_SIZE__
    %s;
#else
    %s;
#endif
    puts("done");
}
"""
MAKEFILE = "program: main.o\n\t$(CC) $^ -lm -o $@\n"
MAKE = "make CC=gcc CFLAGS='{flags}'"


@pytest.fixture
def folder(tmp_path, monkeypatch, rough_timing):
    root = tmp_path / "l'été $HOME"
    root.mkdir()
    (root / "main.c").write_text(TALLY.read_text().replace("return 3;", "return 0;"))
    (root / "Makefile").write_text(MAKEFILE)
    monkeypatch.chdir(root)
    return root


def program(at_os="", otherwise=""):
    Path("a b.c").write_text(BY_LEVEL % (at_os, otherwise))
    return Program("a b.c", "a b.c")


def flags_of(exported):
    return exported.artifacts[0].content.decode().split()


def test_actions_set_a_level_switch_bundle_and_reset(folder):
    task, subject = FlagsTask({"cflags": "-fno-tracer -fweb"}), program()
    (actions,) = task.describe().action_sets

    def plan(*names):
        candidate = task.open(subject).starts[-1]
        for name in names:
            assert task.mask(subject, candidate, actions)[actions.actions.index(name)]
            candidate = task.apply(subject, candidate, name)
        return candidate.plan

    assert plan("switch:-fno-tree-pre", "level:-O2") == "-O2 -fno-tree-pre"
    assert plan("switch:-falign-loops=32", "switch:-falign-loops=64") == "-O3 -falign-loops=64"
    assert plan("bundle:no-vectors") == "-O3 -fno-tree-loop-vectorize -fno-tree-slp-vectorize"
    assert plan("switch:-funroll-loops", "switch:-funroll-loops") == plan("bundle:align", "reset") == "-O3"
    assert not task.mask(subject, Candidate("-O3"), actions)[actions.actions.index("switch:-ftree-pre")]
    assert not [name for name in actions.actions if any(each in name for each in ("tracer", "web", "math", "march"))]


@pytest.mark.parametrize(
    ("fault", "outcome"),
    [('puts("more")', "wrong-output"), ("return 1", "wrong-output"), ("abort()", "crash"), ("pause()", "timeout")],
)
def test_a_build_that_misbehaves_costs_one_evaluation(folder, fault, outcome):
    task, subject = FlagsTask(), program(fault)
    assert task.measure(subject, Candidate("-Os")).outcome == outcome
    assert task.measure(subject, Candidate("-O2")).ok


def test_time_memory_and_size_are_the_programs_own(folder):
    task, subject = FlagsTask(), program("static char *volatile p; memset(p = malloc(64 << 20), 1, 64 << 20)")
    before, after = task.open(subject).baseline, task.measure(subject, Candidate("-Os"))
    assert before.costs.keys() == after.costs.keys() == {"time", "memory", "size"}
    assert before.costs["memory"] < 8 << 20 < 64 << 20 < after.costs["memory"]


@pytest.mark.slow
def test_the_exported_list_has_the_instruction_set_and_the_plan(folder):
    task, subject = FlagsTask({"march": "x86-64-v2"}), program("", "usleep(30000)")
    exported = task.export(subject, Candidate("-Os -fno-tree-pre"))
    assert (flags_of(exported), exported.check) == (["-march=x86-64-v2", "-Os", "-fno-tree-pre"], "tested")
    assert flags_of(task.export(subject, None)) == ["-march=x86-64-v2", "-O3"]


def test_a_plan_holds_only_known_flags(folder):
    task = FlagsTask({"build": MAKE, "run": "./program"})
    for plan in (f"-O2 ';touch {folder}/x;'", "-O2 -ffast-math", "-Ofast"):
        assert task.measure(Program("."), Candidate(plan)).outcome == "invalid"
        assert not task.export(Program("."), Candidate(plan)).measurement.ok


@pytest.mark.slow
@pytest.mark.parametrize("family", ["gcc", "clang"])
def test_no_flag_of_a_size_result_can_be_spared(folder, tmp_path, family):
    tools = toolchain.find("")
    cc, own = ("gcc", ()) if family == "gcc" else (tools.clang, tools.flags)

    def size(flags):
        subprocess.run([cc, *own, *flags, "-c", "main.c"], check=True)
        return objects.read(Path("main.o").read_bytes()).size

    options = {"objective": "size", "cc": cc, "cflags": shlex.join(own), "run": "{program}", "progress": False}
    (result,) = supersonic.deploy("flags", "main.c", out=tmp_path / "out", evals=40, **options).programs
    level, *flags = (tmp_path / "out" / result.artifacts["flags"]).read_text().replace("-mllvm ", "-mllvm=").split()
    assert result.check == "tested"
    assert result.value == size([level, *flags]) < result.baseline.value == min(size(["-Os"]), size(["-Oz"]))
    assert all(size([level, *(each for each in flags if each != flag)]) > result.value for flag in flags)


@pytest.mark.parametrize("named", [[], ["."], ["main.c"]])
def test_a_build_runs_in_a_copy_however_it_is_named(folder, named):
    subprocess.run(["make"], check=True)  # What is already built must not pass for a candidate.
    before = {each: each.read_bytes() for each in folder.iterdir()}
    options = "--objective", "size", "--build", MAKE, "--run", "./program", "--evals", 2
    done = cli("deploy", "flags", *named, *options, "--out", "out", "--json")
    (result,) = json.loads(done.stdout)["programs"]
    assert {each: each.read_bytes() for each in folder.iterdir() if each.name != "out"} == before
    flags = Path("out", result["artifacts"]["flags"]).read_text().strip()
    subprocess.run(["make", "-B", "CC=gcc", f"CFLAGS={flags}"], check=True)
    assert objects.read(Path("program").read_bytes()).size == result["value"]


def test_a_build_is_timed_by_its_own_files(folder):
    program('puts("other")')
    task = FlagsTask({"build": "gcc {flags} {source} -o built", "run": "./built"})
    outcomes = [task.measure(Program("a b.c", "a b.c"), Candidate(plan)).outcome for plan in ("-O1", "-Os")]
    assert outcomes == ["ok", "wrong-output"]


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"objective": "sped"}, "speed"),
        ({"cc": "no-such-cc"}, "no such program"),
        ({"cc": "true"}, "neither gcc nor clang"),
        ({"march": "none-such"}, "refuses -march=none-such"),
        ({"march": "a;b"}, "not the name"),
        ({"run": "./a.out"}, "needs {program}"),
        ({"run": "{program}; date +%N"}, "differs from run to run"),
        ({"run": "{program}; exit 3"}, "exit status 3"),
        ({"cflags": "-Dmain=+"}, "does not build"),
        ({"build": "make"}, "needs {flags}"),
        ({"build": MAKE}, "needs --run"),
        ({"build": "make CFLAGS='{flags} -O1'", "run": "./program"}, "does not reach the compiler"),
        ({"build": "echo {flags}", "run": "true"}, "wrote no file"),
        ({"build": MAKE, "objective": "size", "binary": "other"}, "did not write --binary other"),
    ],
)
def test_bad_input_is_named_before_any_search(folder, settings, cause):
    with pytest.raises(BadInput, match=cause):
        FlagsTask(settings).open(Program("main.c", "main.c"))


@pytest.mark.parametrize(("task", "objective"), [(FlagsTask, "speed"), (FlagsTask, "size"), (LlvmTask, "speed")])
def test_the_shipped_clients_saw_no_test_program(task, objective):
    description = task({"objective": objective}).describe()
    seen = set(Client.load(Path(description.client)).training.values())
    assert seen
    assert seen <= {each.name for each in description.benchmarks if each.split != "test"}


@pytest.mark.slow
def test_every_workload_prints_the_same_with_either_compiler():
    splits = {(each.project, each.split) for each in sources.workloads()}
    assert len(splits) == len(dict(splits))
    tools = toolchain.find("")
    for each in sources.workloads():
        source, printed = sources.locate(each, (), ()), set()
        for compiler in ["gcc", "-O1"], [tools.clang, *tools.flags, "-O0"]:
            script = f'{shlex.join([*compiler, *source.flags, "-w", source.file])} -lm -o "$P" && "$P"'
            script = f'P=$(mktemp); {script}; s=$?; rm "$P"; exit $s'
            printed.add(subprocess.check_output(script, shell=True, cwd=source.directory))
        assert len(printed) == 1, each.name


@pytest.mark.parametrize("options", [{"cflags": "-Ofast"}, {"build": "make CC=gcc CFLAGS='-Ofast {flags}'"}])
def test_ofast_keeps_its_meaning(folder, options):
    Path("main.c").write_text("#ifndef __FAST_MATH__\n#error\n#endif\nint main(void) {}")
    exported = FlagsTask({"objective": "size", **options}).export(Program("main.c", "main.c"), None)
    assert flags_of(exported)[0] == "-ffast-math"


def test_an_option_of_the_users_settles_those_that_it_implies(folder):
    Path("options").write_text("-fno-tree-vectorize -fno-unroll-loops")
    (actions,) = FlagsTask({"cflags": "@options"}).describe().action_sets
    assert not [name for name in actions.actions if "-vectorize" in name or "-funroll" in name]


def test_no_frame_pointer_takes_a_register_that_assembly_uses(folder):
    Path("main.c").write_text('int f(int x) { asm volatile("nop; nop" : "+r"(x) :: "rbp"); return x; }')
    task, subject = FlagsTask({"objective": "size"}), Program("main.c", "main.c")
    (actions,) = task.describe().action_sets
    assert not task.mask(subject, Candidate("-Os"), actions)[actions.actions.index("switch:-fno-omit-frame-pointer")]


@pytest.mark.parametrize("options", [{}, {"build": "make main.o CC=gcc CFLAGS='{flags}'"}])
def test_a_candidate_keeps_the_baselines_promises(folder, options):
    Path("main.c").write_text(
        "static void wait(long n) { while (*(volatile int *)n) {} }\n"
        '__attribute__((section(".ram"))) void erase(void) { wait(8); }'
    )
    plan = Candidate("-Os -fno-inline-functions -fno-inline-functions-called-once -fno-inline-small-functions")
    measured = FlagsTask({"objective": "size", **options}).measure(Program("main.c", "main.c"), plan)
    assert (measured.outcome, "code in .ram now needs wait" in measured.message) == ("invalid", True)


@pytest.mark.parametrize(("run", "label"), [("./program", "tested"), ("ls program", "unchecked")])
def test_a_result_is_tested_only_if_its_code_ran(folder, run, label):
    task = FlagsTask({"objective": "size", "build": MAKE, "run": run})
    assert task.export(Program("."), Candidate("-Os -fno-tree-pre")).check == label


@pytest.mark.parametrize("options", [{"march": "x86-64-v3"}, {"build": "gcc -mfma {flags} -c main.c"}])
def test_floating_point_rounds_as_in_the_baseline(folder, options):
    Path("main.c").write_text(TALLY.parents[1].joinpath("faults/fused.c").read_text())
    task, subject = FlagsTask({"objective": "size", **options}), Program("main.c", "main.c")
    assert (
        "would change how an a * b + c rounds"
        in task.measure(subject, Candidate("-Os -fno-expensive-optimizations")).message
    )
    assert "rounds differently" in task.measure(subject, Candidate("-O1")).message


def test_a_freestanding_function_is_not_made_to_call_itself(folder):
    Path("main.c").write_text(
        "unsigned long strlen(const char *s) { unsigned long n = 0; while (s[n]) n++; return n; }"
        "void send(const char *); void say(const char *s) { send(s); }"
    )
    Path("Makefile").write_text("override CFLAGS += -ffreestanding\n")
    subject, plan = Program("main.c", "main.c"), Candidate("-Os -ftree-loop-distribute-patterns")
    assert not FlagsTask({"objective": "size", "cflags": "-ffreestanding"}).measure(subject, plan).ok
    hidden = FlagsTask({"objective": "size", "build": f"{MAKE} main.o"})
    assert "strlen now calls strlen" in hidden.measure(subject, plan).message


def test_each_binary_counts(folder):
    build = "gcc {flags} main.c -lm -o 'my one' && cp 'my one' two"
    sizes = [
        FlagsTask({"objective": "size", "build": build, "binary": each}).open(Program(".")).baseline.value
        for each in ("my one", "my one two")
    ]
    assert sizes[1] == 2 * sizes[0]

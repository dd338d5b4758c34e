"""The task against the stock tools, on LLVM 19, 21 and 22."""

import io
import json
import random
import re
import shutil
import subprocess
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from elftools.elf.elffile import ELFFile

import supersonic
from supersonic.protocol import BadInput, Candidate, Program
from supersonic_tasks.common.builds import toolchain
from supersonic_tasks.llvm.edits import pipeline
from supersonic_tasks.llvm.service import LlvmTask

PROGRAMS = Path(__file__).parent.with_name("programs")
TALLY, UNWIND = (Program(name, str(PROGRAMS / name)) for name in ("tally.c", "unwind.cpp"))
RUN = {"check": "{program}; echo $?"}


@pytest.fixture(scope="module")
def task(settings):
    return LlvmTask(settings | RUN)


def size(content):
    sections = ELFFile(io.BytesIO(content)).iter_sections()
    return sum(each["sh_size"] for each in sections if each["sh_flags"] & 2 and each["sh_type"] != "SHT_NOBITS")


def clang(tools, *arguments):
    return subprocess.check_output([tools.clang, *tools.flags, *arguments, "-o", "-"])


def random_plan(task, program, actions, rng, length):
    action_set, candidate = task.describe().action_set(actions), Candidate("")
    for _ in range(length):
        mask = task.mask(program, candidate, action_set)
        candidate = task.apply(
            program, candidate, rng.choice([a for a, m in zip(action_set.actions, mask, strict=True) if m])
        )
    return candidate


@pytest.mark.parametrize("program", [TALLY, UNWIND], ids=lambda each: each.name)
def test_the_baseline_is_clang_oz_and_the_empty_plan_rebuilds_it(task, tools, program):
    expected = clang(tools, "-Oz", "-c", program.path)
    assert task.open(program).baseline.value == task.measure(program, Candidate("")).value == size(expected)
    assert task.export(program, None).artifacts[0].content == expected


def test_this_llvm_accepts_every_action_on_offer(task):
    names = [name for each in task.describe().action_sets for name in each.actions]
    names = [name for name in names if not name.startswith(("undo:", "gcc:", "inline-callee"))]
    with ThreadPoolExecutor(2) as pool:
        measured = dict(zip(names, pool.map(lambda name: task.measure(TALLY, Candidate(name)), names), strict=True))
    assert len(names) > 200
    assert {
        name: each.message
        for name, each in measured.items()
        if not each.ok and re.search("error|unknown", each.message, re.I)
    } == {}
    assert {each.outcome for each in measured.values()} <= {"ok", "invalid"}
    assert len({each.value for each in measured.values()}) > 15


@pytest.mark.parametrize("program", [TALLY, UNWIND], ids=lambda each: each.name)
@pytest.mark.parametrize("actions", ["edit", "append"])
def test_random_plans_measure_as_they_export_and_behave_as_the_baseline(task, program, actions):
    rng, tested = random.Random(0), 0
    for _ in range(5):
        candidate = random_plan(task, program, actions, rng, 12)
        measured, exported = task.measure(program, candidate), task.export(program, candidate)
        assert exported.measurement.outcome == measured.outcome, candidate.plan
        if measured.ok:
            assert (exported.check, size(exported.artifacts[0].content)) == ("tested", measured.value)
            tested += 1
    assert tested


@pytest.mark.slow
@pytest.mark.parametrize("program", [TALLY, UNWIND], ids=lambda each: each.name)
def test_no_action_changes_what_a_program_does(task, program):
    names = [name for name in task.describe().action_sets[0].actions if not name.startswith("undo:")]
    unchanged = task.measure(program, Candidate("")).value
    changing = [
        name for name in names if (found := task.measure(program, Candidate(name))).ok and found.value != unchanged
    ]
    with ThreadPoolExecutor(2) as pool:
        checks = list(pool.map(lambda name: task.export(program, Candidate(name)).check, changing))
    assert dict(zip(changing, checks, strict=True)) == dict.fromkeys(changing, "tested")
    assert len(changing) > 15


def test_the_recipe_rebuilds_the_object_from_any_folder(settings, tmp_path, monkeypatch):
    source = tmp_path / "sp ace's é $HOME" / "-a b;c.c"
    (source.parent / "inc").mkdir(parents=True)
    (source.parent / "inc/name.h").write_text("const char *name = __FILE__;")
    source.write_text('#include "name.h"\n' + (PROGRAMS / "tally.c").read_text())
    monkeypatch.chdir(source.parent)
    options = settings | RUN | {"cflags": settings["cflags"] + " -Iinc -g -O2 -Werror -ffunction-sections"}
    (program,) = supersonic.deploy("llvm", source.name, out=tmp_path / "out", evals=8, **options).programs
    assert program.ratio > 1
    assert program.check == "tested"
    exported = (tmp_path / "out" / program.artifacts["object"]).read_bytes()
    assert size(exported) == program.value
    recipe = json.loads((tmp_path / "out" / program.artifacts["recipe"]).read_text())
    for command in recipe["commands"]:
        subprocess.run(command, shell=True, cwd=tmp_path, check=True)
    assert (tmp_path / recipe["object"]).read_bytes() == exported
    assert sorted(each.name for each in source.parent.iterdir()) == [source.name, "inc"]


@pytest.mark.parametrize(("suffix", "flag"), [(".ll", "-S"), (".bc", "-c")])
def test_ir_is_read_from_bytes(task, tools, suffix, flag):
    content = clang(tools, "-Oz", "-Xclang", "-disable-llvm-passes", "-emit-llvm", flag, TALLY.path)
    program = Program(f"tally{suffix}", content=content)
    exported = task.export(program, Candidate("opt:frame-pointer=non-leaf"))
    assert exported.check == "tested"
    assert exported.measurement.value != task.open(program).baseline.value


def test_bitcode_from_a_newer_llvm_is_named():
    content = clang(toolchain.pinned(), "-Oz", "-emit-llvm", "-c", TALLY.path)
    older = LlvmTask({"clang": toolchain.pinned("19.1.7").clang})
    with pytest.raises(BadInput, match=r"LLVM21.*newer LLVM than 19.*--clang"):
        older.open(Program("new.bc", content=content))


def test_a_32_bit_cross_build_is_measured_and_not_run(tools):
    task = LlvmTask({"clang": tools.clang, "cflags": "--target=thumbv7em-none-eabi"})
    program = Program("main.c", content=b"volatile int x; int main(void) { return x * 7; }")
    exported = task.export(program, Candidate("drop:gvn"))
    assert (exported.check, exported.measurement.value) == ("unchecked", size(exported.artifacts[0].content))
    action_set = task.describe().action_sets[0]
    masked = dict(zip(action_set.actions, task.mask(program, Candidate(""), action_set), strict=True))
    assert not masked["codegen:x86-cmov-converter=false"]


def test_clangs_pipeline_survives_parsing(tools):
    text = clang(tools, "-Oz", "-c", TALLY.path, "-mllvm", "-print-pipeline-passes").decode().strip()
    assert pipeline.render(pipeline.parse(text)) == text


def test_a_suitable_clang_on_path_comes_before_the_pinned_one(monkeypatch):
    older = toolchain.pinned("19.1.7")
    monkeypatch.setenv("PATH", str(Path(older.clang).parent))
    assert toolchain.find("").version == "19.1.7"
    monkeypatch.setenv("PATH", "")
    assert not shutil.which("clang")
    assert toolchain.find("").version == toolchain.PINNED

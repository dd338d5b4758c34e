"""What keeps a wrong object from reaching the user, and a bad pass from ending the run."""

import contextlib
import shlex
import time
from pathlib import Path

import pytest

import supersonic
from supersonic.protocol import BadInput, Candidate, Program
from supersonic.protocol.connection import Connection, task_spec
from supersonic_tasks.common.builds import toolchain
from supersonic_tasks.llvm.service import LlvmTask

TALLY = Path(__file__).parent.with_name("programs") / "tally.c"
RUN = "{program}; test $? = 3"
FRAME = "opt:frame-pointer=non-leaf"


def source(text):
    return Program("p.c", content=text.encode())


def sabotaged(folder, script):
    """The real toolchain, behind an `opt` that first runs a script."""
    found = toolchain.pinned()
    for name, before in ("clang", ""), ("opt", script):
        (folder / name).write_text(f'#!/bin/sh\n{before}\nexec {shlex.quote(getattr(found, name))} "$@"\n')
        (folder / name).chmod(0o755)
    (folder / "llvm-objdump").symlink_to(found.objdump)
    return {"clang": str(folder / "clang"), "cflags": shlex.join(found.flags), "check": RUN}


@pytest.mark.slow
@pytest.mark.parametrize(
    ("misdeed", "outcome"),
    [
        ("kill -SEGV $$", "crash"),
        ("sleep 1000", "timeout"),
        ("exec awk 'BEGIN { s = 1; while (1) s = s s }'", None),
    ],
)
def test_a_bad_pass_costs_one_evaluation(misdeed, outcome, tmp_path, cold_store):
    script = f'case "$*" in *-passes=*) [ -e {tmp_path}/1 ] && [ ! -e {tmp_path}/2 ] && touch {tmp_path}/2 && {misdeed}'
    # The run's folder is made once its checks have passed.
    options = sabotaged(tmp_path, f"{script}; [ -e {tmp_path}/out ] && touch {tmp_path}/1;; esac")
    result = supersonic.deploy("llvm", TALLY, out=tmp_path / "out", evals=8, compile_seconds=2, **options)
    counts = supersonic.status(tmp_path / "out")["stages"]["deploy"]
    assert counts["evaluations"] == 8
    assert counts[outcome] == 1 if outcome else counts["ok"] < 8
    assert result.programs[0].check == "tested"


def test_a_miscompile_is_caught_by_the_check(tmp_path, cold_store):
    found = toolchain.pinned()
    wrong = tmp_path / "wrong.c"
    wrong.write_text("int fold, spread; int main(void) { return 3; }")
    emit = shlex.join([found.clang, *found.flags, "-Oz", "-emit-llvm", "-c", str(wrong), "-o"])
    script = f'for last; do :; done; case "$*" in *frame-pointer*) exec {emit} "$last";; esac'
    options = sabotaged(tmp_path, script)
    (program,) = supersonic.deploy("llvm", TALLY, out=tmp_path / "out", method="ranked", evals=30, **options).programs
    assert "refused (wrong-output" in program.note
    assert program.ratio < 2
    assert "opt:frame-pointer" not in (tmp_path / "out" / program.artifacts["recipe"]).read_text()


def test_a_candidate_that_would_not_link_is_invalid():
    program = source("inline int only_inline(int x) { return x + 1; } int use(int x) { return only_inline(x); }")
    measurement = LlvmTask().measure(program, Candidate("drop:inline"))
    assert (measurement.outcome, "only_inline" in measurement.message) == ("invalid", True)


def test_a_candidate_that_loses_a_fortified_call_is_invalid():
    program = source(
        "static void copy(char *to, char *from, int n) {"
        "  __builtin___memcpy_chk(to, from, n, __builtin_object_size(to, 0)); }"
        "char small[8]; void f(char *from, int n) { copy(small, from, n); }"
    )
    measurement = LlvmTask().measure(program, Candidate("drop:inline\ndrop:ipsccp"))
    assert (measurement.outcome, "__memcpy_chk" in measurement.message) == ("invalid", True)


@pytest.mark.parametrize(
    ("text", "cflags"),
    [('void f(void) { __asm__ volatile("" ::: "rbp"); }', ""), ("void f(void) {}", "-fomit-frame-pointer")],
)
def test_no_frame_pointer_is_added_against_the_users_word(text, cflags):
    task = LlvmTask({"cflags": cflags})
    action_set = task.describe().action_sets[0]
    assert not task.mask(source(text), Candidate(""), action_set)[action_set.actions.index(FRAME)]


def test_edits_of_one_knob_replace_each_other_and_can_be_undone():
    task, candidate = LlvmTask(), Candidate("")
    for action in "opt:inline-threshold=30", "drop:gvn", "opt:inline-threshold=50", "drop:licm", "undo:drop:gvn":
        candidate = task.apply(source(""), candidate, action)
    assert candidate.plan.split() == ["drop:licm", "opt:inline-threshold=50"]


def test_a_plan_can_hold_only_known_edits():
    task, program = LlvmTask(), Program("tally.c", str(TALLY))
    assert task.measure(program, Candidate("opt:load=x.so")).outcome == "invalid"
    assert task.export(program, Candidate("opt:load=x.so")).measurement.outcome == "invalid"


@pytest.mark.parametrize(
    ("text", "check", "label", "note"),
    [
        ("int main(void) { return 0; }", "", "unchecked", "no --check"),
        ("int f(void) { return 1; }", "true", "unchecked", "does not run it"),
        ("int f(void) { return 1; }", "ls {object}", "unchecked", "does not run it"),
        ("int main(void) { return 0; }", "test -x {program}", "unchecked", "does not run it"),
        ("int main(void) { return 2; }", "{program}; true", "unchecked", "does not run it"),
        ("int main(void) { return 0; }", 'cc "$SUPERSONIC_OBJECT" -o "$TMPDIR/p" && "$TMPDIR/p"', "tested", ""),
        ("int main(int n, char **v) { return n != 2; }", "{program} word", "tested", ""),
    ],
)
def test_the_label_says_what_was_really_checked(text, check, label, note, tmp_path, monkeypatch):
    monkeypatch.setenv("TMPDIR", str(tmp_path))
    exported = LlvmTask({"check": check}).export(source(text), Candidate(FRAME))
    assert exported.check == label
    assert note in exported.measurement.message


def test_a_source_that_uses_the_clock_keeps_its_digest():
    program = source("const char *built = __TIME__;")
    first = LlvmTask().open(program).digest
    time.sleep(1.1)
    assert LlvmTask().open(program).digest == first


@pytest.mark.parametrize(
    "check", ["cksum < {object}", "date +%N; cmp {object} KEPT || cp -n {object} KEPT && cmp {object} KEPT"]
)
def test_the_users_check_refuses_by_its_output_or_its_status(check, tmp_path):
    task = LlvmTask({"check": check.replace("KEPT", str(tmp_path / "kept.o"))})
    assert task.export(Program("tally.c", str(TALLY)), Candidate(FRAME)).measurement.outcome == "wrong-output"


def test_a_program_that_changed_since_it_was_opened_is_refused():
    with pytest.raises(BadInput, match="has changed"):
        LlvmTask().measure(Program("tally.c", str(TALLY), digest="another"), Candidate(""))


def test_a_service_that_stays_up_reads_an_edited_header_for_its_next_caller(tmp_path):
    (tmp_path / "p.c").write_text('#include "p.h"\nconst char table[SIZE] = {1};')
    sizes = []
    with contextlib.closing(Connection(task_spec("llvm", {}))) as connection:
        for size in 10, 20:
            (tmp_path / "p.h").write_text(f"#define SIZE {size}")
            connection.describe()  # Each caller begins with this.
            sizes.append(connection.open(Program("p.c", str(tmp_path / "p.c"))).baseline.value)
    assert sizes == [10, 20]

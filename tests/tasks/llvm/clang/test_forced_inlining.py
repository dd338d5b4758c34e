"""The choices to inline one callee."""

import json
import subprocess
from pathlib import Path

import pytest

from supersonic.protocol import Candidate, Program
from supersonic_tasks.common.binary import objects
from supersonic_tasks.llvm.clang import inline_choices, sizes
from supersonic_tasks.llvm.service import LlvmTask
from tests.tasks.llvm.launching import forced

SOURCE = """void note(int); extern volatile int port;
static int pick(int kind, int x) {
  if (kind == 1) note(x * 7); else if (kind) port = x;
  note(x); note(x + 1); note(x - 9); return x;
}
static void big(int x) { for (int i = 0; i < x; i++) { note(i * 3); note(port ^ i); note(x / (i + 1)); } }
__attribute__((noinline)) static void asked(int x) { if (x) note(x); }
__attribute__((weak)) void replaceable(int x) { if (x) note(x + 2); }
int a(int x) { return port ? pick(0, x) : pick(2, x + 1); }
void b(int x) { if (port) big(x); big(x + 5); asked(x); replaceable(x); }
void c(int x) { if (port) big(x * 2); asked(x + 1); }
int d(int k) { return port ? pick(k, 3) + 1 : 0; }
"""
UNIT = Program("unit.c", "unit.c")


@pytest.fixture(autouse=True)
def _unit(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("unit.c").write_text(SOURCE)


def listed(task, program=UNIT, plan=""):
    return {each.site: each for each in task.choices(program, Candidate(plan), task.describe().action_sets[0])}


def test_a_callee_is_a_choice_whose_effect_shows_at_the_sites_that_it_touches(settings):
    task = LlvmTask(settings)
    choices, before = listed(task), task.measure(UNIT, Candidate(""))
    assert set(choices) == {"pick", "big"}
    features = dict(zip(inline_choices.FEATURES, choices["pick"].features, strict=True))
    assert (features["dies"], features["constant arguments"]) == (1, pytest.approx(1))
    candidate = task.apply_at(UNIT, Candidate(""), "inline-callee", "big")
    after = task.measure(UNIT, candidate)
    padding = 4  # Of the last unwind entry.
    changed = {key for key in before.sites if abs(before.sites[key] - after.sites.get(key, 0)) > padding}
    assert changed == set(choices["big"].touches) == set(map(sizes.site_key, ("big", "b", "c")))
    assert sum(after.sites.values()) - sum(before.sites.values()) == pytest.approx(after.value - before.value, abs=8)
    assert set(listed(task, plan=candidate.plan)) == {"pick"}


def test_the_stock_tools_and_the_launcher_replay_it():
    built, recipe = (each.content for each in LlvmTask().export(UNIT, Candidate("inline-callee@big")).artifacts)
    assert "big" not in {each.name for each in objects.read(built).symbols}
    subprocess.run(" && ".join(json.loads(recipe)["commands"]), shell=True, check=True)
    assert Path("unit.o").read_bytes() == built
    said = forced("unit.c", ["inline-callee@big", "inline-callee@replaceable"])
    assert "without the edit inline-callee@replaceable" in said
    assert Path("unit.o").read_bytes() == built


def test_nothing_is_forced_across_instruction_sets_or_against_the_users_word():
    assert not listed(LlvmTask({"cflags": "-mllvm -force-attribute=a:cold"}))
    Path("unit.c").write_text(SOURCE.replace("static void big", '__attribute__((target("avx2"))) static void big'))
    assert set(listed(LlvmTask())) == {"pick"}
    assert LlvmTask().measure(UNIT, Candidate("inline-callee@big")).outcome == "invalid"


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("static void big", "void big"),
        ("static void big", "__attribute__((no_builtin)) static void big"),
        ("void c(int x)", '__attribute__((no_builtin("memset"))) void c(int x)'),
        ("{ for (int i = 0;", "{ char line[x]; note((long)line); for (int i = 0;"),
        ("{ for (int i = 0;", "{ double y = port; note(y * x + port); for (int i = 0;"),
        ("void c(int x) {", 'void c(int x) { __asm__ volatile("xchg %%rbp, %%rbp" :);'),
    ],
    ids=["exported", "no-builtin", "no-builtin caller", "dynamic frame", "contraction", "assembly"],
)
def test_only_the_callee_that_cannot_be_moved_is_withheld(old, new):
    Path("unit.c").write_text(SOURCE.replace(old, new))
    assert set(listed(LlvmTask())) == {"pick"}


@pytest.mark.parametrize(
    ("frame", "recursion", "offered"),
    [
        ("char b[2000]", "", True),
        ("char b[99]", "c(x - 1);", True),
        ("struct { long a[9][20]; } b", "c(x - 1);", False),
    ],
)
def test_a_large_frame_stays_out_of_a_recursive_function(frame, recursion, offered):
    text = SOURCE.replace("{ for (int i = 0;", f"{{ {frame}; note((long)&b); for (int i = 0;")
    Path("unit.c").write_text(text.replace("void c(int x) {", f"void c(int x) {{ if (x > 1) {{ {recursion} }}"))
    assert ("big" in listed(LlvmTask())) == offered


def test_the_state_is_of_the_current_candidate():
    task = LlvmTask()
    assert task.observe(UNIT, Candidate("")).features == task.open(UNIT).observation.features
    assert task.observe(UNIT, Candidate("inline-callee@big")).features != task.open(UNIT).observation.features


def test_a_benchmark_in_cxx_is_closed_and_its_bytes_are_accounted_for():
    task, program = LlvmTask(), Program("marisa/keyset.cc")
    built = objects.read(task.export(program, None).artifacts[0].content)
    local = {each.name for each in built.symbols if each.function and each.defined and not each.strong}
    assert local >= set(listed(task, program)) - built.defined > set()
    own = sum(size for name, size in built.sections.items() if name.startswith((".text", ".eh_frame", ".gcc_except")))
    by_function = sizes.by_function(built)
    places = {(each.section, each.address): each.name for each in built.symbols if each.name in by_function}
    assert sum(map(by_function.get, places.values())) == pytest.approx(own, rel=0.04)


def test_no_choice_is_listed_that_would_turn_memcmp_into_bcmp():
    Path("unit.c").write_text(
        "int memcmp(const void *, const void *, unsigned long); void note(int);\n"
        "static int order(const char *a, const char *b, int n) {\n"
        "  note(n); note(*a); note(*b); note(n * 9); return memcmp(a, b, n); }\n"
        + "".join(f"void use{n}(char *a, char *b, int n) {{ if (!order(a, b, n)) note({n}); }}\n" for n in range(3))
        + SOURCE
    )
    assert listed(LlvmTask()).keys() & {"order", "pick"} == {"pick"}


def test_a_constructor_without_branches_is_known_under_both_its_names():
    Path("unit.cc").write_text(
        "void note(int) noexcept; struct Box { Box(int); };\n"
        "static void big(int x) { for (int i = 0; i < x; i++) { note(i * 3); note(i ^ x); note(x / (i + 1)); } }\n"
        "Box::Box(int x) { big(x); note(x); }\n"
        "void other(int x) { if (x) big(x); big(x + 1); }\n"
    )
    assert not listed(LlvmTask(), Program("unit.cc", "unit.cc"))

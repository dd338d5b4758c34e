"""A patch or header leaves every configuration computing what it did, and making it changes no file."""

import json
import subprocess

import pytest

from supersonic.protocol import Candidate, Program
from supersonic_tasks.common.builds import sealed
from supersonic_tasks.common.process.execution import Failed
from supersonic_tasks.stoke.search.plan import Plan
from supersonic_tasks.stoke.service import StokeTask
from tests.tasks.stoke.samples import FILL, FILL_REWRITE, OTHER

CONFIGURED = {
    "bits.h": """#ifndef BITS_H
#define BITS_H
#include <assert.h>
#include "config.h"
#ifdef NARROW
#include "narrow.h"
#else
#include "wide.h"
#endif
#ifndef SEED
#define SEED 0u
#endif
#ifndef MIX
#define MIX(a, b) ((a) ^ (b))
#endif
enum {
    BIAS =
#if LEVEL > 2
    8
#else
    0
#endif
};
static const unsigned seed = MIX(SEED,
                                 EXTRA);
static __inline__ unsigned same(unsigned x) { return x + BIAS; }
#ifdef TWICE
#define same(x) (2 * same(x))
#endif
#endif
""",
    "config.h": "#ifndef EXTRA\n#define EXTRA 0\n#endif\n",
    "narrow.h": "typedef unsigned char word;\n",
    "wide.h": "typedef unsigned word;\n",
    "f.c": f"""#include "bits.h"
unsigned f(unsigned y)
{{
    word x = same(y) ^ seed;
    assert(y != 6);
    {FILL}
#ifdef FLIP
    x = ~x;
#endif
    return x;
}}
""",
}
OTHER_FLAGS = ("-DNARROW", "-DSEED=1u", "-DMIX(a,b)=1", "-DLEVEL=3", "-DEXTRA=2", "-DTWICE", "-DFLIP", "-UNDEBUG")
MAIN = """#include <stdio.h>
#include <stdlib.h>
void __assert_fail(const char *a, const char *b, unsigned c, const char *d) { exit(puts("asserts") < 0); }
#ifndef ARGUMENT
#define ARGUMENT n
#endif
int main(void) { unsigned n; for (n = 0; n < 9; n++) printf("%x ", f(ARGUMENT)); return 0; }
"""


def database(folder, files, *commands):
    for name, text in files.items():
        (folder / name).parent.mkdir(exist_ok=True)
        (folder / name).write_text(text)
    rows = [{"directory": str(folder), "file": each.split()[-1], "command": each} for each in commands]
    (folder / "compile_commands.json").write_text(json.dumps(rows))
    return Program("database", str(folder / "compile_commands.json"))


def rewritten(task, program, graph_of, rewrites):
    """Export a project with these rewrites, by the names of its parts. Return the parts' results, and the patch."""
    plans, results = {}, {}
    for name, text in rewrites.items():
        kernel = task.kernel(part := Program(program.name, program.path, part=name))
        plans[name] = Plan(Plan.start(kernel).chain, (graph_of(kernel, text),)).text()
        results[name] = task.export(part, Candidate(plans[name]))
    return results, b"".join(each.content for each in task.export(program, Candidate(json.dumps(plans))).artifacts)


def contents(folder):
    return {each: each.is_file() and each.read_bytes() for each in folder.rglob("*")}


def printed(folder, source, *flags):
    (folder / "main.c").write_text(MAIN)
    build = ["gcc", "-w", "-DNDEBUG", *flags, "-include", source, "main.c", "-o", "main"]
    subprocess.run(build, cwd=folder, check=True)
    return subprocess.check_output(folder / "main")


def assert_guarded(folder, original, changed):
    usual = printed(folder, original)
    assert printed(folder, changed) == usual
    for flag in OTHER_FLAGS:
        assert printed(folder, changed, flag) == printed(folder, original, flag) != usual, flag
    assert b"neg" in subprocess.check_output(
        ["gcc", "-O2", "-DNDEBUG", "-include", changed, "-S", "main.c", "-o-"], cwd=folder
    )


@pytest.mark.usefixtures("untimed")
def test_a_patch_is_used_only_in_the_configuration_that_was_proved(task, graph_of, tmp_path):
    command = "gcc -O2 -DNDEBUG -std=c89 -pedantic -Wall -Wextra -Werror -c f.c"
    program = database(tmp_path, CONFIGURED | {"original.c": CONFIGURED["f.c"]}, command)
    results, patch = rewritten(task, program, graph_of, {"f.c:2 f": FILL_REWRITE})
    assert (results["f.c:2 f"].check, results["f.c:2 f"].measurement.message) == ("proved", "")
    subprocess.run(["patch", "-p1"], input=patch, cwd=tmp_path, check=True)
    assert_guarded(tmp_path, "original.c", "f.c")


@pytest.mark.usefixtures("untimed", "one_level")
def test_so_is_a_header_and_no_flag_writes_among_the_users_files(exported, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    database(tmp_path, CONFIGURED)
    before, task = contents(tmp_path), StokeTask({"cflags": "-DNDEBUG -MD -MF wide.d", "remember": "no"})
    header = exported(task, task.kernel(Program("f.c", str(tmp_path / "f.c"))), FILL_REWRITE)[1]["header"]
    assert contents(tmp_path) == before
    (tmp_path / "f_inline.h").write_text(header)
    assert_guarded(tmp_path, "f.c", "f_inline.h")


OVERFLOWING = "int y = {x}; unsigned x = y + 1 > y ? y : 0;"


@pytest.mark.usefixtures("untimed")
@pytest.mark.parametrize(
    ("parameter", "start"),
    [
        ("int n", OVERFLOWING.format(x="n")),
        ("int *n", OVERFLOWING.format(x="*n")),
        ("int n", "unsigned x; if (n != 123456789) x = 5; x += n - 5u;"),
    ],
)
def test_a_function_that_a_later_flag_would_change_keeps_its_code(load, exported, parameter, start):
    task, _, kernel = load(f"unsigned f({parameter}) {{ {start} {FILL} return x; }}")
    with pytest.raises(Failed, match=r"a flag can change its result for %edi = (0x7fffffff|0x75bcd15)"):
        exported(task, kernel, FILL_REWRITE)


@pytest.mark.usefixtures("untimed", "one_level")
@pytest.mark.parametrize("setting", [{"cflags": "-fwrapv"}, {"assume": "n < 99"}])
def test_it_is_rewritten_once_the_overflow_is_defined_or_ruled_out(load, exported, setting):
    task, _, kernel = load(f"unsigned f(int n) {{ {OVERFLOWING.format(x='n')} {FILL} return x; }}", **setting)
    wrapping = "xorl %eax, %eax; cmpl $0x7fffffff, %edi; cmovel %eax, %edi"
    result, artifacts = exported(task, kernel, f"{wrapping}; {FILL_REWRITE}")
    assert (result.check, set(artifacts)) == ("proved", {"assembly", "header", "proof"})


def test_a_scan_sees_the_code_that_only_a_later_flag_keeps(task, tmp_path):
    source = "int flagged(int *p, int x) { if (x + 1 < x) *p = 1; return x * x + 3; }\n"
    source += "int checked(int *p) { int x = *p; return p ? x * x + 3 : 0; }\n"
    opened = task.open(database(tmp_path, {"f.c": OTHER + source}, "cc -c f.c"))
    assert opened.skipped == {
        "f.c:2 flagged": "it accesses memory only under a condition",
        "f.c:3 checked": "it follows or computes a pointer",
    }


TYPED = f"""enum side {{ LEFT }};
struct pair {{ char a; long b; }};
struct bits {{ int a : 3; short b : 4; }};
unsigned f(PARAMETER)
{{
    struct bits bits = {{-1, 0}};
    unsigned x = sizeof(enum side) + sizeof(struct pair) + sizeof bits + bits.a + sizeof(L'a') + sizeof 1.0;
    x += INPUT + '\\377' / 64;
    {FILL}
    return x;
}}
"""
TYPE_FLAGS = ("-fshort-enums", "-fpack-struct", "-funsigned-bitfields", "-mms-bitfields", "-fshort-wchar")
TYPE_FLAGS += ("-funsigned-char", "-fsingle-precision-constant")


@pytest.mark.usefixtures("untimed", "one_level")
@pytest.mark.parametrize(("parameter", "value"), [("unsigned y", "y"), ("unsigned *y", "*y")])
def test_a_flag_that_changes_a_type_gets_the_original_code(task, exported, tmp_path, parameter, value):
    source = TYPED.replace("PARAMETER", parameter).replace("INPUT", value)
    database(tmp_path, {"f.c": source, "original.c": source})
    kernel = task.kernel(Program("f.c", str(tmp_path / "f.c")))
    artifacts = exported(task, kernel, f"addl $35, %edi; {FILL_REWRITE}")[1]
    if "patch" in artifacts:
        subprocess.run(["patch", "-p1"], input=artifacts["patch"], text=True, cwd=tmp_path, check=True)
    else:
        (tmp_path / "f.c").write_text(artifacts["header"])
    argument = "-DARGUMENT=" + value.replace("*", "&").replace("y", "n")
    usual = printed(tmp_path, "original.c", argument)
    assert printed(tmp_path, "f.c", argument) == usual
    for flag in TYPE_FLAGS:
        assert printed(tmp_path, "f.c", argument, flag) == printed(tmp_path, "original.c", argument, flag) != usual, (
            flag
        )
    assert b"neg" in subprocess.check_output(
        ["gcc", "-O2", "-include", "f.c", "-S", argument, "main.c", "-o-"], cwd=tmp_path
    )


def test_a_function_that_no_guard_can_protect_is_skipped(task, tmp_path):
    def function(name, kind="unsigned", operand="1"):
        return f"{kind} {name}(unsigned x) {{ return (x ^ x >> 3) * 77 + {operand}; }}\n"

    files = {
        "twice.inc": function("NAME", operand="SEED"),
        "given.inc": function("given", "mine"),
        "word.h": "typedef unsigned word;\n",
        "word.h.in": "typedef @WORD@ word;\n",
        "a.c": '#include "word.h"\n#define NAME one\n#define SEED 1\n#include "twice.inc"\n#undef NAME\n'
        '#define NAME two\n#include "twice.inc"\ntypedef unsigned mine;\n#include "given.inc"\n'
        "#define COUNT unsigned\ntypedef COUNT count;\n#undef COUNT\n"
        "#define JOIN(a, b) a##b\n#define SEED_A 5\n"
        "#define BODY { return x * x + 3; }\nunsigned made(unsigned x) BODY\n"
        + "".join([function("counted", "count"), function("generated", "word"), OTHER])
        + "".join([function("pasted", operand="JOIN(SEED_, A)"), function("numbered", operand="__LINE__")]),
        "b.cpp": "#if __cplusplus > 201103\n#define LATER constexpr\n#else\n#define LATER inline\n#endif\n"
        + "".join([function("now", "constexpr unsigned"), function("later", "LATER unsigned")]),
    }
    opened = task.open(database(tmp_path, files, "cc -c a.c", "c++ -std=c++11 -c b.cpp"))
    assert [each.name.partition(" ")[2] for each in opened.parts] == ["other"]
    reasons = {name.partition(" ")[2]: reason for name, reason in opened.skipped.items()}
    causes = {
        "one": "several functions",
        "given": "does not include",
        "counted": "set between",
        "made": "a macro defines",
    }
    causes |= {"generated": "several versions", "pasted": "pastes", "numbered": "__LINE__"}
    causes |= {"now": "constexpr", "later": "constexpr"}
    assert {name: cause for name, cause in causes.items() if cause in reasons[name]} == causes


def test_an_inner_block_and_a_paste_that_makes_no_macro_are_no_obstacle(task, tmp_path):
    source = "#define STEP(name) step_##name\nstatic const int step_one = 77;\n"
    source += "int f(int x) {\n{ int y = x * STEP(one);\nreturn y ^ y >> 3; }\n}\n"
    assert [each.name for each in task.open(database(tmp_path, {"f.c": source}, "cc -c f.c")).parts] == ["f.c:3 f"]


@pytest.mark.parametrize(
    "flags",
    ["-Wp,-DSEED=40", "-Xpreprocessor -DSEED=40", "--define-macro SEED=40", "--include=seed.h", "-march=nehalem"],
)
def test_a_macro_is_read_however_a_command_sets_it(task, tmp_path, flags):
    source = "#ifndef SEED\n#ifdef __AVX2__\n#define SEED 1\n#else\n#define SEED 40\n#endif\n#endif\n"
    files = {"seed.h": "#define SEED 40\n", "f.c": source + "int f(int x) { return x * x + SEED; }\n"}
    program = database(tmp_path, files, f"gcc {flags} -c f.c")
    goal = task.kernel(Program(program.name, program.path, part="f.c:8 f")).goal()
    assert set((goal.expected[0] - goal.cases[0] ** 2) % 2**32) == {40}


def test_the_search_keeps_to_a_databases_march(task, tmp_path):
    source = "unsigned f(unsigned x, unsigned n) { return (x & (x - 1)) >> n; }\n"
    program = database(tmp_path, {"f.c": source}, "gcc -march=x86-64-v2 -c f.c")
    part = Program(program.name, program.path, part="f.c:1 f")
    plan = Plan.parse(task.apply(part, task.open(part).starts[0], "polish").plan)
    assert {node.instruction.needs for graph in plan.finalists for node in graph.nodes} == {""}


@pytest.mark.usefixtures("untimed")
@pytest.mark.parametrize("method", [sealed.MOUNTS, sealed.LANDLOCK])
def test_two_functions_on_a_line_get_their_own_rewrites_and_the_tree_is_untouched(
    task, graph_of, tmp_path, monkeypatch, method
):
    if subprocess.run([*sealed.prefix("/", [])[:1], method, "--", "/", "true"], check=False).returncode:
        pytest.skip(f"this machine has no {method}")
    monkeypatch.setattr(sealed, "method", lambda: method)
    source = f"unsigned g(unsigned x) {{ {FILL} return ~x; }} unsigned f(unsigned x) {{ {FILL} return x + g(8); }}\n"
    (root := tmp_path / "project").mkdir()
    (root / "deps").symlink_to(tmp_path)
    command = "gcc -O2 -MD -MF deps/f.d -Wp,-MD,f.dep -save-temps=cwd -fdump-tree-all -o f.o -c f.c"
    program = database(root, {"f.c": source, "f.o": "mine"}, command)
    usual, before = printed(root, "f.c"), contents(tmp_path)
    rewrites = {"f.c:1 f": f"{FILL_REWRITE}; addl $7, %eax", "f.c:1 g": f"{FILL_REWRITE}; notl %eax"}
    results, patch = rewritten(task, program, graph_of, rewrites)
    assert [(each.check, each.measurement.message) for each in results.values()] == [("proved", "")] * 2
    assert contents(tmp_path) == before
    subprocess.run(["patch", "-p1"], input=patch, cwd=root, check=True)
    assert (root / "f.c").read_text().count("SUPERSONIC_NO_ASM") == 2
    assert printed(root, "f.c") == usual


@pytest.mark.usefixtures("untimed")
@pytest.mark.parametrize(
    ("flags", "cause"),
    [("-DSEED=40", "means something else in f.c under mycc"), ("-Werror -DSUPERSONIC_SAME", "cannot compile")],
)
def test_a_rewrite_that_a_real_command_contradicts_is_refused(task, graph_of, tmp_path, flags, cause):
    source = "#ifndef SEED\n#define SEED 0\n#endif\n"
    source += f"unsigned f(y) unsigned y; {{ unsigned x = y ^ SEED; {FILL} return x; }}\n"
    files = {"f.c": source, "mycc": f'#!/bin/sh\ntouch {tmp_path}/ran\nexec gcc {flags} "$@"\n'}
    program = database(tmp_path, files, "./mycc -c f.c")
    (tmp_path / "mycc").chmod(0o755)
    results, patch = rewritten(task, program, graph_of, {"f.c:4 f": FILL_REWRITE})
    assert cause in results["f.c:4 f"].measurement.message
    assert not patch
    assert not (tmp_path / "ran").exists()

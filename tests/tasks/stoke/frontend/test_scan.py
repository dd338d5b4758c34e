"""Tables, C++ and fields; and scans of whole projects, whose results are patches."""

import json
import subprocess

import numpy as np
import pytest

import supersonic
from supersonic.protocol import BadInput, Program
from supersonic_tasks.stoke.search.plan import Plan
from supersonic_tasks.stoke.service import StokeTask
from supersonic_tasks.stoke.x86 import constant_data
from tests.tasks.stoke.samples import FILL, FILL_REWRITE, OTHER

HEADER = f"""#include <stdint.h>
typedef struct {{ char tag; struct {{ uint32_t bits[2]; }} inner; unsigned small : 3; }} window;
static int bias;
static inline uint32_t fill(uint32_t x) {{ {FILL} return x; }}
static inline uint32_t biased(uint32_t x) {{ return (x ^ x >> 3) + bias; }}
"""
SOURCE = f"""#include "bits.h"
void widen(window *w, uint32_t n)
{{
    uint32_t x = w->inner.bits[1] ^ n;
    {FILL}
    w->inner.bits[1] = x;
}}
uint32_t aliased(uint32_t *a, uint32_t *b) {{ *a = *a * 3 + 1; return *b ^ *b >> 3; }}
uint32_t guarded(uint32_t *a, int n) {{ return n > 3 ? *a * 3 + n : n ^ 5; }}
uint32_t small(window *w) {{ return w->small * 5 + 1; }}
uint32_t port(volatile uint32_t *p) {{ return *p * 3 + 1; }}
uint32_t sum(uint32_t n) {{ uint32_t s = 1; while (n--) s = s * 3 ^ n; return s; }}
"""
CLASS = f"""namespace a {{ class Bits {{ unsigned x_; public:
    explicit Bits(unsigned x) : x_(x) {{}}
    unsigned filled(const unsigned &y) const {{ unsigned x = x_ + y; {FILL} return x; }}
}};
template <class T> T twice(T x) {{ return x * 3 ^ x >> 1; }} }}
extern "C" unsigned through(unsigned x) {{ return a::Bits(x).filled(7) + a::twice(x) + (x > 9 ? through(x / 64) : 0); }}
"""
MAIN = """#include <stdio.h>
#include "bits.h"
void widen(window *, uint32_t);
unsigned through(unsigned);
int main(void) {
    for (unsigned n = 0; n < 99; n++) {
        window w = {1, {{n, n * 40}}, 2};
        widen(&w, n << n % 32);
        printf("%u %u %u %u\\n", fill(n << n % 32), w.inner.bits[0], w.inner.bits[1], through(n * n));
    }
}
"""


def test_a_constant_table_is_read_with_its_values(load, inputs):
    _, _, kernel = load((inputs / "table.c").read_text())
    assert all(any(node.table for node in graph.nodes) for graph in kernel.source.graphs.values())
    assert len(kernel.source.graphs) == 2
    outputs, faults = kernel.engine.run(kernel.targets[0], np.array([range(40), range(40)], np.uint64))
    assert (outputs[0].tolist(), faults.any()) == ([(n % 16).bit_count() for n in range(40)], False)


@pytest.mark.parametrize(("rewrite", "answer"), [("andl $15, %edi", "unsat"), ("andl $31, %edi", "sat")])
def test_a_rewrite_of_a_table_is_proved_or_refuted(load, inputs, graph_of, rewrite, answer):
    _, _, kernel = load((inputs / "table.c").read_text())
    assert kernel.solver_verdict(graph_of(kernel, f"{rewrite}; popcntl %edi, %eax"), 10).answer == answer


def test_a_table_is_read_when_a_common_symbol_follows_it():
    listing = ".section .rodata\ntable:\n.byte 1\n.byte 2\n.local other\n.comm other,4,4\n"
    assert constant_data.read(listing) == {"table": b"\1\2"}


def test_a_table_may_be_read_at_negative_positions(load):
    _, _, kernel = load("static const short t[] = {9, -4, 7, 1, 30}; int f(long x) { return (t + 2)[x]; }")
    assert set(kernel.goal().cases[0].astype(np.int64)) == {-2, -1, 0, 1, 2}


@pytest.mark.parametrize(("file", "ports"), [("ptr.c", (3, 3)), ("zigzag.cpp", (1, 1))])
def test_fields_and_cpp_are_searched(load, inputs, file, ports):
    task, program, kernel = load((inputs / file).read_text(), file)
    assert (len(kernel.interface.inputs), len(kernel.interface.outputs)) == ports
    assert task.measure(program, task.apply(program, task.open(program).starts[0], "polish")).ok
    assert task.export(program, None).figures["array"] > 0


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    root = tmp_path_factory.mktemp("a project")
    for name, text in {"include/bits.h": HEADER, "bits.c": SOURCE, "class.cpp": CLASS, "main.c": MAIN}.items():
        (root / name).parent.mkdir(exist_ok=True)
        (root / name).write_text(text)
    return root


@pytest.mark.slow
def test_a_scan_skips_what_it_cannot_prove_and_its_patch_keeps_the_meaning(project, tmp_path):
    def printed():
        build = "gcc -O2 -march=x86-64-v3 -Wall -Werror -Wno-unused -Iinclude *.c class.cpp -lstdc++ -o main && ./main"
        return subprocess.check_output(build, shell=True, cwd=project)

    before, options = printed(), {"objective": "latency", "remember": "no", "progress": False}
    result = supersonic.deploy("stoke", project, out=tmp_path / "out", **options)
    reasons = {name.partition(" ")[2]: reason for name, reason in result.skipped.items()}
    causes = {"aliased": "alias", "guarded": "condition", "small": "bit-field", "port": "volatile", "sum": "loop"}
    causes |= {"biased": "variable that can change", "unsigned int a::twice<unsigned int>": "template"}
    assert {name: cause for name, cause in causes.items() if cause in reasons[name]} == causes
    checks = {each.name.partition(" ")[2]: each.check for each in result.programs}
    assert checks == dict.fromkeys(("fill", "widen", "a::Bits::filled"), "proved")
    subprocess.run(["patch", "-p1", "-i", tmp_path / "out" / result.artifacts["patch"]], cwd=project, check=True)
    assert all(
        "SUPERSONIC_NO_ASM" in (project / each).read_text() for each in ("include/bits.h", "bits.c", "class.cpp")
    )
    assert printed() == before


def test_a_database_gives_each_unit_its_flags(task, tmp_path):
    (tmp_path / "mix.h").write_text("static inline unsigned mix(unsigned x) { return (x ^ x >> SHIFT) * 77 + x; }\n")
    rows = []
    for name, shift in ("a", 3), ("b", 4):
        (tmp_path / f"{name}.c").write_text(f'#include "mix.h"\nunsigned {name}(unsigned x) {{ return mix(x) ^ 9; }}\n')
        rows.append({"directory": str(tmp_path), "file": f"{name}.c", "command": f"cc -DSHIFT={shift} -c {name}.c"})
    (tmp_path / "compile_commands.json").write_text(json.dumps(rows))
    opened = task.open(Program("database", str(tmp_path / "compile_commands.json")))
    assert [each.name for each in opened.parts] == ["a.c:2 a", "b.c:2 b"]
    assert opened.skipped == {"mix.h:1 mix": "it means different things in different units"}


MIX = "unsigned mix(unsigned x) { return (x ^ x >> SHIFT) * 77 + x; }\n"


def scanned(task, folder, files, *commands):
    """Return the skipped of a database of these commands, once sure that it offers `other` and nothing else."""
    for name, text in {"src/other.c": OTHER, **files}.items():
        (folder / name).parent.mkdir(exist_ok=True)
        (folder / name).write_text(text)
    (folder / "src/CMakeCache.txt").write_text(f"CMAKE_HOME_DIRECTORY:INTERNAL={folder}/src\n")
    rows = [{"directory": ".", "file": each.split()[-1], "command": each} for each in ("cc -c other.c", *commands)]
    (folder / "src/compile_commands.json").write_text(json.dumps(rows))
    opened = task.open(Program("database", str(folder / "src/compile_commands.json")))
    assert [each.name for each in opened.parts] == ["other.c:1 other"]
    return opened.skipped


@pytest.mark.parametrize(
    ("source", "second"),
    [
        (MIX, "a.c"),
        (MIX, "../outside.c"),
        ("static const int t[] = {9, SHIFT, 2, 7}; int mix(unsigned x) { return t[x & 3] * 77 + x; }", "a.c"),
    ],
    ids=["compiled twice", "included from outside", "only its table differs"],
)
def test_a_function_that_another_command_gives_another_meaning_is_skipped(task, tmp_path, source, second):
    files = {"src/a.c": source, "outside.c": '#include "src/a.c"\n'}
    skipped = scanned(task, tmp_path, files, "cc -DSHIFT=3 -c a.c", f"cc -DSHIFT=4 -c {second}")
    assert skipped == {"a.c:1 mix": "it means different things in different units"}


@pytest.mark.parametrize(
    ("command", "cause"),
    [("cc -c b.c", "missing.h"), ("cc -D'open -c b.c", "cannot be read"), ("nvcc -c b.cu", "neither C nor C++")],
)
def test_a_function_is_skipped_if_a_unit_that_includes_it_cannot_be_read(task, tmp_path, command, cause):
    name, unreadable = command.split()[-1], '#include <missing.h>\n#define SHIFT 4\n#include "all.h"\n'
    files = {"src/mix.h": MIX, "src/all.h": '#include "mix.h"\n', "src/a.c": '#include "mix.h"\n'}
    skipped = scanned(task, tmp_path, files | {f"src/{name}": unreadable}, "cc -DSHIFT=3 -c a.c", command)
    assert cause in skipped[name]
    assert f"{name}, which cannot be read" in skipped["mix.h:1 mix"]


def test_a_file_that_is_compiled_twice_to_one_meaning_is_tuned(task, tmp_path):
    assert not scanned(task, tmp_path, {}, "cc -fPIC -DSHARED -c other.c")


def test_a_folder_with_nothing_eligible_says_why(task, tmp_path):
    (tmp_path / "a.c").write_text("double f(double x) { return x; }\nfloat g(float x) { return x; }\n")
    (tmp_path / "b.c").write_text("#include <missing.h>\n")
    with pytest.raises(BadInput, match=r"2 skipped, as its result is no integer; 1 skipped, as .*missing\.h"):
        task.open(Program("folder", str(tmp_path)))


def test_a_function_is_skipped_if_one_compiler_leaves_a_call_in_it(task, tmp_path):
    helper = "#ifndef __clang__\n__attribute__((noipa))\n#endif\nstatic int mix(unsigned x) { return x * 9 ^ x; }\n"
    (tmp_path / "a.c").write_text(helper + "unsigned twice(unsigned x) { return mix(mix(x) + 1) + 2; }\n")
    with pytest.raises(BadInput, match="2 skipped, as its code has a call, a jump table or a large table from gcc"):
        task.open(Program("folder", str(tmp_path)))


def test_assembly_in_a_folder_is_not_passed_over_in_silence(task, tmp_path):
    (tmp_path / "a.c").write_text("unsigned f(unsigned x) { return x * x + 1; }\n")
    (tmp_path / "b.s").write_text("g: ret\n")
    assert task.open(Program("folder", str(tmp_path))).skipped == {"b.s": "assembly is tuned only by name"}


@pytest.mark.usefixtures("untimed", "one_level")
def test_a_proved_rewrite_is_a_start_wherever_the_same_function_appears(tmp_path, monkeypatch, graph_of):
    monkeypatch.setattr("supersonic_tasks.stoke.search.rewrite_cache.home", lambda: tmp_path)
    task = StokeTask({"objective": "latency"})
    first = Program("one.c", content=f"unsigned f(unsigned x) {{ {FILL} return x; }}".encode())
    steps = "for (int n = 16; n; n /= 2) y |= y << n;"
    second = Program("two.c", content=f"unsigned g(unsigned y) {{ {steps} return y; }}".encode())
    assert len(task.open(second).starts) == 1
    kernel, (start,) = task.kernel(first), task.open(first).starts
    rewrite = graph_of(kernel, FILL_REWRITE)
    plan = Plan(Plan.start(kernel).chain, (rewrite,))
    assert task.export(first, type(start)(plan.text())).check == "proved"
    assert Plan.parse(task.open(second).starts[1].plan).best == rewrite


def test_a_choice_rebuilds_the_value_that_it_names(load):
    task, program, kernel = load(f"unsigned f(unsigned x, unsigned y) {{ x *= y; {FILL} return x * 1234567 ^ y; }}")
    (start,), (action_set,) = task.open(program).starts, task.describe().action_sets
    choices = [each for each in task.choices(program, start, action_set) if each.action == "rebuild=boolean"]
    high_mask = task.describe().choice_features.index("high mask")
    filled = next(each for each in choices if each.features[high_mask] == 1)
    assert (
        task.measure(program, task.apply_at(program, start, *filled.key)).value < task.measure(program, start).value - 5
    )
    assert kernel.targets[0].nodes[int(filled.site)].instruction.stem == "or"


@pytest.mark.parametrize("name", ["include", "inc", "src"])
def test_a_folders_headers_are_found_without_flags(task, tmp_path, name):
    (tmp_path / name).mkdir()
    (tmp_path / name / "word.h").write_text("typedef unsigned word;\n")
    (tmp_path / "a.c").write_text(f'#include "word.h"\nword f(word x) {{ {FILL} return x; }}\n')
    assert [each.name for each in task.open(Program("folder", str(tmp_path))).parts] == ["a.c:2 f"]

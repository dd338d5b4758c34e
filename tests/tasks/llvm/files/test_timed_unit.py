import json
import subprocess
from pathlib import Path

import pytest

import supersonic
from supersonic.protocol import BadInput, Candidate, Program
from supersonic_tasks.llvm.service import LlvmTask

DEEP = "long deep(long n, long s) { return n ? deep(n - 1, s * 3 % 1009 + n) : s; }\n"
DEEP += "void abort(void); void stop(void) { abort(); }\n"
MAIN = (
    "#include <stdio.h>\n#include <stdlib.h>\nlong deep(long, long);\n"
    'int main(int count, char **words) { printf("%ld\\n", deep(atol(words[1]), 1)); }\n'
)
SPEED = {"objective": "speed", "ldflags": "main.c", "run": "{program} 2000000"}
UNIT = Program("deep.c", "deep.c")


@pytest.fixture(autouse=True)
def _sources(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("deep.c").write_text(DEEP)
    Path("main.c").write_text(MAIN)


def test_an_export_is_run_and_its_recipe_rebuilds_it(settings):
    task = LlvmTask(settings | SPEED)
    opened = task.open(UNIT)
    assert (opened.baseline_name, opened.baseline.costs.keys()) == ("clang -O3", {"time", "memory", "size"})
    assert task.measure(UNIT, Candidate("drop:tailcallelim")).message.endswith("may rely on tail calls")
    exported = task.export(UNIT, Candidate("codegen:align-all-functions=6"))
    built, recipe = (each.content for each in exported.artifacts)
    assert (exported.check, len(exported.interval)) == ("tested", 2)
    commands = json.loads(recipe)["commands"]
    subprocess.run(" && ".join(commands), shell=True, check=True)
    assert Path("deep.o").read_bytes() == built
    assert " -O3 " in commands[0]


@pytest.mark.slow
def test_a_recipe_holds_only_the_edits_that_make_it_faster():
    """Once `step` is inlined, the compiler folds its constant divisors."""
    body = "".join(f"x = x / d + x * {number};" for number in range(3, 120))
    loop = "unsigned x = 1; while (n--) x = step(x, 4) + step(x + 1, 8); return x + s;"
    Path("deep.c").write_text(
        f"unsigned step(unsigned x, unsigned d) {{ {body} return x; }}long deep(long n, long s) {{ {loop} }}"
    )
    task = LlvmTask(SPEED | {"run": "{program} 20000"})
    exported = task.export(UNIT, Candidate("codegen:min-jump-table-entries=1000\nopt:inline-threshold=5000"))
    assert exported.changes == ("opt:inline-threshold=5000",)
    assert "min-jump-table" not in exported.artifacts[1].content.decode()


def test_the_shipped_client_deploys():
    result = supersonic.deploy("llvm", "deep.c", out="out", evals=2, progress=False, **SPEED)
    assert (result.metric, result.programs[0].evaluations) == ("ms", 2)


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"ldflags": ""}, "does not link"),
        ({"run": "{program} $$"}, "differs from run to run"),
        ({"check": "true"}, "takes --run"),
        ({"objective": "size"}, "takes --check"),
    ],
)
def test_what_cannot_be_timed_is_refused(change, cause):
    with pytest.raises(BadInput, match=cause):
        LlvmTask(SPEED | change).open(UNIT)


def test_inline_assembly_finds_its_files():
    Path("data").mkdir()
    Path("deep.c").write_text(f'{DEEP}__asm__(".pushsection .rodata; .incbin \\"data/blob\\"; .popsection");\n')
    digests = set()
    for content in (b"one blob", b"another blob"):
        Path("data/blob").write_bytes(content)
        task = LlvmTask()
        digests.add(task.open(UNIT).digest)
        assert task.measure(UNIT, Candidate("")).ok
        assert content in task.export(UNIT, Candidate("")).artifacts[0].content
    assert len(digests) == 2

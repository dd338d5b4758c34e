import json
import subprocess
from pathlib import Path

import pytest

import supersonic
from supersonic.deploy import artifacts
from supersonic.protocol import BadInput, Candidate, Program
from supersonic.protocol.connection import task_spec
from supersonic_tasks.common.binary import objects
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
def _sources(tmp_path, monkeypatch, rough_timing):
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


WHOLE = (
    "#include <stdio.h>\n#include <unistd.h>\nunsigned by = 8;\nunsigned spare(unsigned x) { return x * x; }\n"
    "int main(int count, char **words) { unsigned x = 1;\n"
    "for (int n = 0; n < 2000000; n++) x = n % 512 ? x / by + n : x ^ count;\n"
    'printf("%u\\n", x); fflush(stdout); END; }\n'
)
"""Only LTO knows that `by` never changes."""


def test_lto_and_a_profile_are_the_first_start_and_the_recipe_finds_the_profile(settings, tmp_path):
    Path("whole.c").write_text(WHOLE.replace("END", "return 0"))
    options = settings | {"objective": "speed", "run": ["{program}", "{program} other"]}
    task, out = LlvmTask(task_spec("llvm", options).settings), tmp_path / "my results"
    opened = task.open(whole := Program("whole.c", "whole.c", out=str(out)))
    assert ([each.plan for each in opened.starts], opened.baseline.message) == (["profile", ""], "")
    exported = task.export(whole, Candidate("codegen:align-all-functions=6\nprofile"))
    assert {"PGO+LTO (ms)", "PGO+LTO ratio", "held-out ratio"} <= exported.figures.keys()
    written = artifacts.write(exported.artifacts, out, ".")
    commands = json.loads((out / written["recipe"]).read_text())["commands"]
    (tmp_path / "elsewhere").mkdir()
    subprocess.run(" && ".join(commands), shell=True, check=True, cwd="elsewhere")
    rebuilt = objects.read(Path("elsewhere/whole.o").read_bytes())
    assert rebuilt.loaded == objects.read((out / "whole.o").read_bytes()).loaded
    assert (rebuilt.defined, str(out) in commands[0]) == ({"main"}, True)


def test_a_unit_without_main_keeps_its_symbols_under_a_profile():
    exported = LlvmTask(SPEED).export(UNIT, Candidate("profile"))
    assert objects.read(exported.artifacts[0].content).defined == {"deep", "stop"}


def test_a_run_that_writes_no_profile_is_tuned_without_one():
    Path("whole.c").write_text(WHOLE.replace("END", "_exit(0)"))
    opened = LlvmTask({"objective": "speed", "run": "{program}"}).open(Program("whole.c", "whole.c"))
    assert ([each.plan for each in opened.starts], "wrote no profile" in opened.baseline.message) == ([""], True)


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

"""The task as a user meets it, and its artifacts under the stock tools."""

import ctypes
import json
import subprocess
from dataclasses import replace

import bitwuzla
import numpy as np
import pytest

import supersonic
from supersonic.protocol import Program
from supersonic_tasks.common.timing import estimates
from supersonic_tasks.stoke.benchmarks import catalogue, random_kernels
from supersonic_tasks.stoke.engine.settings import SETTINGS
from supersonic_tasks.stoke.search.plan import Plan
from supersonic_tasks.stoke.service import StokeTask
from tests.support import cli

LIBRARY = """#include <stdio.h>
#include "fill.h"
int calls = 3, other;
static word step(word x, int n) { return x | x << n; }
word twice(word x, int n) { return step(step(x, n), 2 * n); }
word fill(word x) {
    return step(twice(twice(x, 1), 4), 16);
}
int main(void) { return printf("%u", fill(calls)); }
"""
CALLER = """#include <stdio.h>
int main(void) {
    for (unsigned x = 0, n = 0; n < 100000; n++, x = (x * 2654435761u + n) << n % 32)
        if (fill(x) != (x ? ~0u << __builtin_ctz(x) : 0)) return 1;
    return 0;
}
"""


@pytest.fixture(scope="module")
def deployed(tmp_path_factory):
    folder = tmp_path_factory.mktemp("a folder")
    (folder / "fill.h").write_text("typedef unsigned word;\nword fill(word x);\n")
    (folder / "library.c").write_text(LIBRARY)
    done = cli("deploy", "stoke", folder / "library.c", "--function", "fill", "--evals", 6, "--out", folder / "out")
    assert done.returncode == 0, done.stderr
    (result,) = json.loads((folder / "out/result.json").read_text())["programs"]
    return folder, result, {name: folder / "out" / path for name, path in result["artifacts"].items()}


def test_the_shipped_client_finds_a_proved_rewrite(deployed):
    _, result, artifacts = deployed
    assert (result["check"], result["evaluations"]) == ("proved", 6)
    assert set(artifacts) == {"assembly", "header", "proof"}
    both = (result["figures"][f"{c} latency"] * result["figures"][f"{c} throughput"] for c in ("gcc", "clang"))
    assert result["baseline"]["value"] ** 2 == pytest.approx(min(both))
    assert {"latency ratio", "throughput ratio", "call ratio", "array ratio"} <= result["figures"].keys()


def test_the_proof_replays_in_a_solver_alone(deployed):
    parser = bitwuzla.Parser(bitwuzla.TermManager(), bitwuzla.Options())
    parser.parse(str(deployed[2]["proof"]), True)
    assert parser.bitwuzla().check_sat() == bitwuzla.Result.UNSAT


@pytest.mark.parametrize("compiler", ["gcc", "clang"])
@pytest.mark.parametrize("use", ["assembly", "header", "fallback"])
def test_the_artifacts_drop_into_a_build(deployed, task, compiler, use, tmp_path):
    folder, _, artifacts = deployed
    (tmp_path / "caller.c").write_text(CALLER)
    given = {
        "assembly": ["-include", "fill.h", artifacts["assembly"]],
        "header": ["-include", artifacts["header"]],
        "fallback": ["-include", artifacts["header"], "-DSUPERSONIC_NO_ASM"],
    }[use]
    build = [*task._compilers.commands[compiler], "-O2", "-march=x86-64-v3", "-Wall", "-Werror", "-I", folder, *given]
    subprocess.run([*build, "caller.c", "-o", "caller"], cwd=tmp_path, check=True)
    subprocess.run([tmp_path / "caller"], check=True)


def searched(task, program, actions, seed=1):
    candidate = task.open(program).starts[0]
    for action in actions:
        candidate = task.apply(program, replace(candidate, seed=seed), action)
    return candidate


@pytest.mark.usefixtures("untimed", "one_level")
def test_assembly_with_two_results_and_an_assumption(load):
    text = "movl %edi, %eax\r\nxorl %edx, %edx\r\ndivl %esi\r\nretq\r\n"
    ports = {"def_in": "{ %edi %esi %rsp }", "live_out": "{ %eax %edx }"}
    task, program, _ = load(text, "divide.s", assume="%esi == 4096", **ports)
    exported = task.export(program, searched(task, program, ["polish", "part", "afresh"]))
    assert (exported.check, exported.measurement.message) == ("proved", "")
    assembly, header, _ = (each.content.decode() for each in exported.artifacts)
    assert "div" not in assembly
    assert "Valid only where: %esi == 4096" in header


def test_a_chunk_follows_from_its_seed_and_its_setting(task):
    program = Program("even_bits")
    assert searched(task, program, ["part", "go-on"]) == searched(StokeTask(task.settings), program, ["part", "go-on"])
    assert searched(task, program, ["go-on"], 1) != searched(task, program, ["go-on"], 2)
    assert len({Plan.parse(searched(task, program, [each]).plan).chain for each in SETTINGS}) == len(SETTINGS)


def test_a_result_stays_within_its_march():
    task, program = StokeTask({"march": "x86-64", "proposals": "100000"}), Program("narrow_nibbles")
    plan = Plan.parse(searched(task, program, SETTINGS).plan)
    assert not any(node.instruction.needs for graph in (*plan.finalists, plan.chain.current) for node in graph.nodes)


def test_the_objective_changes_what_is_cheap(load):
    wide = (
        "leal 1(%rdi), %eax; leal 2(%rdi), %ecx; leal 3(%rdi), %edx; xorl %edx, %edi; xorl %ecx, %eax; orl %edi, %eax"
    )
    deep = "imull $77, %edi, %eax; imull %eax, %eax"
    for objective, order in (("latency", [wide, deep]), ("throughput", [deep, wide])):
        opened = [task.open(program) for task, program, _ in (load(each, "f.s", objective=objective) for each in order)]
        assert opened[0].baseline.value < opened[1].baseline.value


def test_code_that_cannot_be_beaten_keeps_the_baseline(tmp_path):
    (tmp_path / "add.c").write_text("int add(int x, int y) { return x + y; }")
    result = supersonic.deploy("stoke", tmp_path / "add.c", out=tmp_path / "out", evals=3, progress=False)
    assert (result.programs[0].check, result.programs[0].ratio) == ("baseline", 1)
    assert set(result.programs[0].artifacts) == {"assembly", "header"}


@pytest.mark.slow
def test_no_training_kernel_computes_a_test_program(task, tmp_path):
    """The generated kernels are too many to open, so they are compiled together and called."""
    programs = [each for each in catalogue.functions() if not each.name.startswith("generated")]
    assert [each.name for each in programs if each.split == "test"] == [f"p{n:02}" for n in range(1, 26)]
    cases = np.random.default_rng(0).integers(1, 2**32, (4, 512), np.uint64) >> np.arange(512, dtype=np.uint64) % 29
    behaviours = {}
    for program in programs:
        kernel = task.kernel(program)
        columns = np.vstack([cases[: len(kernel.interface.inputs)], cases[:1]])
        behaviours[kernel.engine.run(kernel.targets[0], columns)[0].astype(np.uint32).tobytes()] = program.split
    assert len(behaviours) == len(programs)

    (tmp_path / "all.c").write_text("".join(map(random_kernels.source, range(random_kernels.COUNT))))
    subprocess.run(["cc", "-shared", "-fPIC", "-w", "all.c", "-o", "all.so"], cwd=tmp_path, check=True)
    library, pairs = (
        ctypes.CDLL(tmp_path / "all.so"),
        [list(map(ctypes.c_uint64, each)) for each in cases[:2].T.tolist()],
    )
    for seed in range(random_kernels.COUNT):
        function = library[f"generated_{seed}"]
        assert behaviours.get(np.array([function(*each) for each in pairs], np.int32).tobytes()) != "test"


def test_an_interval_covers_noise_and_not_a_real_gain():
    rng = np.random.default_rng(0)
    one, other = (estimates.block_minima(10 + rng.exponential(3, 160)) for _ in range(2))
    low, high = estimates.compare(one, other, 0.01).interval
    assert low < 1 < high
    assert estimates.compare(one, [each / 1.2 for each in other], 0.01).interval[0] > 1.1

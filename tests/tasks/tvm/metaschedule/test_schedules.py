import json
import math
import random
import subprocess
import sys

import numpy as np
import pytest
import tvm

import supersonic
from supersonic.learning.client import Client
from supersonic.protocol import Candidate, Program
from supersonic_tasks.tvm.benchmarks import catalogue
from supersonic_tasks.tvm.metaschedule.decisions import Plan
from supersonic_tasks.tvm.service import ACTIONS, CLIENT
from tests.tasks.tvm.libraries import reference

STOCK = """
import sys
sys.modules["torch"] = None  # TVM would import it, which takes long.
import numpy as np, onnx, tvm
from tvm import relax
from tvm.relax.frontend.onnx import from_onnx
from tvm.s_tir import meta_schedule as ms

model, database, library, folder = sys.argv[1:]
inputs = np.load(folder + "/inputs.npz")
target = tvm.target.Target({"kind": "llvm", "mcpu": tvm.target.codegen.llvm_get_system_cpu()})
module = from_onnx(onnx.load(model), {name: each.shape for name, each in inputs.items()})
with target, ms.database.JSONDatabase(work_dir=database):
    module = relax.get_pipeline("zero")(relax.transform.DecomposeOpsForInference()(module))
print(*(name.name_hint for name, each in module.functions_items() if each.attrs.get("tirx.is_scheduled")))
for name, built in {"database": tvm.compile(module, target), "library": tvm.runtime.load_module(library)}.items():
    outputs = relax.VirtualMachine(built, tvm.cpu())["main"](*map(tvm.runtime.tensor, inputs.values()))
    np.savez(f"{folder}/{name}.npz", *(each.numpy() for each in outputs))
assert not any(name.startswith("supersonic") for name in sys.modules)
"""
SCRIPT = """from tvm.script import ir as I, tirx as T

@I.ir_module
class Module:
    @T.prim_func(s_tir=True)
    def product(a: T.Buffer((48, 40), "TYPE"), b: T.Buffer((40, 64), "TYPE"), c: T.Buffer((48, 64), "TYPE")):
        for i, j, k in T.grid(48, 64, 40):
            with T.sblock("c"):
                vi, vj, vk = T.axis.remap("SSR", [i, j, k])
                with T.init():
                    c[vi, vj] = 0
                c[vi, vj] = c[vi, vj] + a[vi, vk] * b[vk, vj]
"""


def script(kind="float32", name="product.py"):
    return Program(name, content=SCRIPT.replace("TYPE", kind).encode())


@pytest.mark.slow
def test_stock_tvm_applies_the_database_and_agrees_with_onnx_runtime(network, tmp_path):
    out = tmp_path / "out"
    options = {"evals": 8, "shape": "input0=2x8x16x16", "kernels": "stock", "progress": False}
    (result,) = supersonic.deploy("tvm", network, out=out, **options).programs
    assert result.evaluations == 8
    rng = np.random.default_rng(1)
    inputs = {"input0": rng.standard_normal((2, 8, 16, 16), np.float32), "input1": rng.integers(10, size=(2, 16))}
    np.savez(tmp_path / "inputs.npz", **inputs)
    files = [out / result.artifacts[each] for each in ("database", "library")]
    scheduled = subprocess.check_output([sys.executable, "-c", STOCK, network, *files, tmp_path], text=True).split()
    assert len(scheduled) == len((files[0] / "database_tuning_record.json").read_text().splitlines())
    assert sum("conv2d" in each for each in scheduled) == 1
    expected = reference(network)(inputs)
    for artifact in ("database", "library"):
        for ours, theirs in zip(np.load(tmp_path / f"{artifact}.npz").values(), expected, strict=True):
            np.testing.assert_allclose(ours, theirs, rtol=1e-4, atol=1e-4)


def test_equal_operators_are_one_part(task, network):
    opened = task.open(Program(network.name, str(network)))
    assert [part.weight for part in opened.parts if "conv" in part.name] == [2]
    first = opened.parts[0]
    assert task.open(Program(network.name, str(network), part=first.name)).digest == first.digest


@pytest.mark.parametrize("kind", ["float32", pytest.param("int32", marks=pytest.mark.slow)])
def test_a_scripts_library_agrees_with_numpy(task, tmp_path, monkeypatch, kind):
    program = script(kind)
    exported = task.export(program, task.open(program).starts[0])
    files = {each.file: each.content for each in exported.artifacts}
    assert len(files["database/database_tuning_record.json"].splitlines()) == 1
    (tmp_path / "product.so").write_bytes(files["product.so"])
    a, b = (np.random.default_rng(0).integers(-9, 9, shape).astype(kind) for shape in ((48, 40), (40, 64)))
    tensors = [tvm.runtime.tensor(each) for each in (a, b, np.ones((48, 64), kind))]
    monkeypatch.setenv("TVM_BIND_THREADS", "0")
    tvm.runtime.load_module(str(tmp_path / "product.so"))["product"](*tensors)
    np.testing.assert_array_equal(tensors[2].numpy(), a @ b)


def walk(task, program, steps):
    rng, candidate = random.Random(0), task.open(program).starts[0]
    for _ in range(steps):
        legal = [name for name, open_ in zip(ACTIONS, task.mask(program, candidate, None), strict=True) if open_]
        before, candidate = candidate, task.apply(program, candidate, rng.choice(legal))
        assert candidate != before
        yield candidate


@pytest.mark.parametrize("name", ["generated-1", "generated-9"])
def test_edits_stay_in_the_design_space(task, name):
    program = Program(name)
    _, workload = task._find(program)
    for candidate in walk(task, program, 150):
        plan = Plan.parse(candidate.plan)
        for tile in (each for each in workload.space.sketches[plan.sketch].decisions if each.kind == "tile"):
            factors = plan.values[tile.key]
            assert (len(factors), math.prod(factors)) == (tile.levels, tile.extent)
            assert factors[-1] <= tile.most
        assert len(task.observe(program, candidate).features) == len(task.describe().features)


@pytest.mark.slow
@pytest.mark.parametrize("name", ["generated-3", "generated-9", "generated-11", "generated-21"])
def test_random_schedules_build_and_are_right(task, name):
    program = Program(name)
    assert {task.measure(program, each).outcome for each in walk(task, program, 12)} <= {"ok", "timeout"}


@pytest.mark.parametrize(
    ("statement", "outcome"),
    [
        ("c[vi, vj] = a[vi, 0]", "wrong-output"),
        ("c[vi, vj] = a[vi, vj * 10000000]", "crash"),
        ("c[vi, vj] = T.Cast('float32', T.call_extern('int32', 'pause'))", "timeout"),
    ],
)
def test_a_bad_candidate_costs_one_evaluation(task, statement, outcome):
    """No schedule of the design space is known to do these, so the operator is swapped under the task."""
    program = script()
    start, (_, workload) = task.open(program).starts[0], task._find(program)
    head = SCRIPT[: SCRIPT.index("with T.init")].replace("TYPE", "float32").replace("SSR", "SSS")
    _, bad = task._find(Program("bad.py", content=f"{head}{statement}\n".encode()))
    module, space = (workload.folder / "module.json").read_bytes(), workload.space
    (workload.folder / "module.json").write_bytes((bad.folder / "module.json").read_bytes())
    workload.space = bad.space
    try:
        assert task.measure(program, Candidate(bad.space.starts(1)[0].text())).outcome == outcome
    finally:
        (workload.folder / "module.json").write_bytes(module)
        workload.space = space
    assert task.measure(program, start).ok


@pytest.mark.slow
def test_a_network_is_trained_on_by_its_operators(network, tmp_path):
    small = {"survey": 12, "steps": 200, "evals": 3, "shape": "batch=2", "progress": False}
    policy = supersonic.SuperOptimizer(["Features"], ["relative_measure"], ["QLearning"], folds=2)
    supersonic.search("tvm", network, policy=policy, out=tmp_path / "run", **small)
    subjects = json.loads((tmp_path / "run/survey.json").read_text())["subjects"].values()
    assert any(each["program"]["part"].startswith("conv3x3") for each in subjects)


@pytest.mark.slow
def test_the_client_saw_no_operator_of_a_test_benchmark(task):
    trained = set(Client.load(CLIENT).training)
    assert task.open(Program("generated-0")).digest in trained
    for name in (*catalogue.OPERATORS, *catalogue.NETWORKS):
        model, _ = task._find(Program(name))
        assert trained.isdisjoint(each.digest for each in model.operators.values())

"""Pipelines that come with a schedule: in Python, serialised, and as C++ generators."""

import subprocess
import sys
from pathlib import Path

import halide
import pytest

from supersonic.protocol import BadInput, Candidate, Program
from supersonic_tasks.halide import printing
from supersonic_tasks.halide.baselines import OWN
from supersonic_tasks.halide.choices import Plan
from supersonic_tasks.halide.service import HalideTask

STRIPS = """yo, yi = hl.Var("yo"), hl.Var("yi")
    blur.split(y, yo, yi, 16).parallel(yo).vectorize(x, 8)
    wide.in_(blur).compute_at(blur, yi).vectorize(x, 8)
    wide.store_at(blur, yo).compute_at(blur, yi).vectorize(x, 8).fold_storage(y, 4)
    return blur"""
GENERATOR = """#include "Halide.h"
using namespace Halide;
struct Sums : Generator<Sums> {
    GeneratorParam<int> reach{"reach", 1};
    Input<Buffer<void, 2>> in{"in"};
    Output<Buffer<float, 2>> out{"out"};
    void generate() {
        Var x, y;
        RDom r(0, 40);
        Func wide("wide"), total("total");
        wide(x, y) = cast<float>(in(x, y)) + in(x + reach, y);
        total(y) += wide(r, y);
        out(x, y) = wide(x, y) * total(y);
        in.set_estimates({{0, 256 + reach}, {0, 256}});
        out.set_estimates({{0, 256}, {0, 256}});
        if (!using_autoscheduler()) out.vectorize(x, 8).prefetch(in, y, y, 2), total.compute_at(out, y);
        WITH_THE_SCHEDULE
    }
};
HALIDE_REGISTER_GENERATOR(Sums, sums)
"""


def scheduled(blur, schedule):
    return Program("scheduled.py", content=Path(blur.path).read_text().replace("return blur", schedule).encode())


def test_the_users_schedule_is_a_baseline_and_can_be_edited(task, blur):
    program = scheduled(blur, STRIPS)
    job, start = task.job(program), task.open(program).starts[0]
    assert "in_(" not in printing.python(job.space.schedule(start.plan)), "our own start is of the plain pipeline"
    own = Candidate(Plan(1, base=OWN).text())
    text = printing.python(job.space.schedule(own.plan))
    assert all(each in text for each in ("wide.in_([blur])", ".fold_storage(y, 4)", ".parallel(yo)"))
    site = next(each.site for each in job.space.choices(own.plan) if each.site.endswith("by 16"))
    exported = task.export(program, task.apply_at(program, own, "split*2", site))
    assert (exported.check, OWN in exported.figures) == ("tested", True)
    assert any("yo, yi, 32" in each for each in exported.changes)


@pytest.mark.parametrize(("allowed", "bases"), [("all", {"", OWN}), ("none", {""})])
def test_start_from_says_which_baselines_are_starts(blur, monkeypatch, allowed, bases):
    monkeypatch.setattr("supersonic_tasks.halide.job.WORTH_STARTING_FROM", 1000)
    task = HalideTask({"threads": "2", "baseline-seconds": "3", "start-from": allowed})
    found = {Plan.parse(each.plan).base for each in task.open(scheduled(blur, STRIPS)).starts}
    assert found - {"Adams2019", "Mullapudi2016"} == bases
    assert (found == bases) == (allowed == "none")


@pytest.mark.parametrize(
    ("schedule", "remark"),
    [
        ('return blur.gpu_tile(x, y, hl.Var("a"), hl.Var("b"), 8, 8)', "runs 'blur' on a GPU"),
        (
            "r = hl.RDom([(1, 239)]); blur[x, r.x] += blur[x, r.x - 1]\n"
            "    blur.update().allow_race_conditions().vectorize(r.x, 8, hl.TailStrategy.GuardWithIf); return blur",
            "gives other pixels than the plain one",
        ),
    ],
    ids=["gpu", "race"],
)
def test_a_schedule_that_cannot_be_a_baseline_is_named(task, blur, schedule, remark):
    (own,) = (each for each in task.job(scheduled(blur, schedule)).baselines if each.name == OWN)
    assert (own.program, remark in own.remark) == ("", True)


def test_a_serialised_pipeline_may_have_a_schedule(blur, tmp_path):
    save = (
        "import halide as hl, sys; exec(sys.stdin.read()); hl.serialize_pipeline(hl.Pipeline(pipeline()), 'a.hlpipe')"
    )
    subprocess.run([sys.executable, "-c", save], input=scheduled(blur, STRIPS).content, cwd=tmp_path, check=True)
    task = HalideTask({"threads": "2", "baseline-seconds": "3", "estimate": "source=322x242 gain=2"})
    job = task.job(Program("a.hlpipe", str(tmp_path / "a.hlpipe")))
    assert [each.remark for each in job.baselines if each.name == OWN] == [""]


@pytest.mark.slow
def test_a_cpp_generator_is_tuned_with_its_parameters_and_takes_the_exported_schedule(tmp_path):
    (source := tmp_path / "sums.cpp").write_text(GENERATOR)
    settings = {"threads": "2", "baseline-seconds": "3", "parameter": "reach=2 in.type=uint8"}
    task, program = HalideTask(settings | {"cflags": "-DWITH_THE_SCHEDULE="}), Program(source.name, str(source))
    plan = Plan(task.open(program).baseline.value, own={"total": {"rfactor": "vector", "place": "root"}})
    exported = task.export(program, Candidate(plan.text()))
    assert (exported.check, OWN in exported.figures) == ("tested", True)
    assert [each.extents for each in task.job(program).ports] == [[258, 256], [256, 256]]

    (tmp_path / "schedule.h").write_bytes(next(e.content for e in exported.artifacts if e.file.endswith("schedule.h")))
    source.write_text(GENERATOR.replace("if (!using_autoscheduler())", "if (false)"))
    install = Path(halide.install_dir())
    flags = [f"-I{install}/include", "-include", "schedule.h", "-DWITH_THE_SCHEDULE=::schedule(get_pipeline());"]
    libraries = [f"-L{install}/lib64", f"-Wl,-rpath,{install}/lib64", "-lHalide_GenGen", "-lHalide"]
    subprocess.run(["c++", "-std=c++17", *flags, source, *libraries, "-o", "generator"], cwd=tmp_path, check=True)
    arguments = ["-g", "sums", "-o", ".", "-e", "stmt", "target=host", "in.type=uint8"]
    subprocess.run(["./generator", *arguments], cwd=tmp_path, check=True)
    assert "total_intm" in (tmp_path / "sums.stmt").read_text()


@pytest.mark.slow
@pytest.mark.parametrize(
    ("cflags", "cause"),
    [("", "does not compile: .*WITH_THE_SCHEDULE"), ("-DWITH_THE_SCHEDULE=", r"in\.type.*--parameter")],
)
def test_a_generator_that_cannot_be_built_is_refused_with_the_cause(cflags, cause):
    with pytest.raises(BadInput, match=cause):
        HalideTask({"cflags": cflags}).open(Program("sums.cpp", content=GENERATOR.encode()))

"""C++ generators."""

import subprocess
from pathlib import Path

import halide as hl
import pytest

from supersonic.protocol import BadInput, Candidate, Program
from supersonic_tasks.halide.measure.baselines import OWN
from supersonic_tasks.halide.service import HalideTask
from supersonic_tasks.halide.space.choices import Plan

GENERATOR = """#include "Halide.h"
using namespace Halide;
struct Sums : Generator<Sums> {
    GeneratorParam<int> reach{"reach", 1};
    Input<Buffer<void, 2>> in{"in"};
    Input<bool> scaled{"scaled", true};
    Output<Buffer<float, 2>> out{"out"};
    void generate() {
        Var x("errno"), y("operator");
        RDom r(0, 40);
        Func wide("namespace"), total("total");
        wide(x, y) = cast<float>(in(x, y)) + in(x + reach, y);
        total(y) += wide(r, y);
        out(x, y) = select(scaled, wide(x, y) * total(y), wide(x, y));
        in.set_estimates({{0, 256 + reach}, {0, 256}});
        out.set_estimates({{0, 256}, {0, 256}});
        if (!using_autoscheduler())
            out.vectorize(x, 8).prefetch(in, y, y, 2).specialize(scaled), total.compute_at(out, y);
        WITH_THE_SCHEDULE
    }
};
HALIDE_REGISTER_GENERATOR(Sums, sums)
"""


@pytest.mark.slow
def test_a_cpp_generator_is_tuned_with_its_parameters_and_takes_the_exported_schedule(tmp_path):
    (source := tmp_path / "sums.cpp").write_text(GENERATOR)
    settings = {"threads": "2", "baseline-seconds": "2", "parameter": "reach=2 in.type=uint8"}
    task, program = HalideTask(settings | {"cflags": "-DWITH_THE_SCHEDULE="}), Program(source.name, str(source))
    plan = Plan(
        task.open(program).baseline.value,
        own={"total": {"rfactor": "vector", "place": "root"}, "namespace": {"place": "root"}},
    )
    exported = task.export(program, Candidate(plan.text()))
    assert (exported.check, OWN in exported.figures) == ("tested", True)
    assert [each.extents for each in task.job(program).ports] == [[258, 256], [], [256, 256]]

    (tmp_path / "schedule.h").write_bytes(next(e.content for e in exported.artifacts if e.file.endswith("schedule.h")))
    source.write_text(GENERATOR.replace("if (!using_autoscheduler())", "if (false)"))
    install = Path(hl.install_dir())
    flags = [f"-I{install}/include", "-include", "schedule.h", "-DWITH_THE_SCHEDULE=::schedule(get_pipeline());"]
    libraries = [f"-L{install}/lib64", f"-Wl,-rpath,{install}/lib64", "-lHalide_GenGen", "-lHalide"]
    subprocess.run(["c++", "-std=c++17", *flags, source, *libraries, "-o", "generator"], cwd=tmp_path, check=True)
    arguments = ["-g", "sums", "-o", ".", "-e", "stmt", "target=host", "in.type=uint8"]
    subprocess.run(["./generator", *arguments], cwd=tmp_path, check=True)
    assert "total_intm" in (tmp_path / "sums.stmt").read_text()
    assert "out_.specialize(scaled_);" in (tmp_path / "schedule.h").read_text()


@pytest.mark.slow
@pytest.mark.parametrize(
    ("cflags", "cause"),
    [("", "does not compile: .*WITH_THE_SCHEDULE"), ("-DWITH_THE_SCHEDULE=", r"in\.type.*--parameter")],
)
def test_a_generator_that_cannot_be_built_is_refused_with_the_cause(cflags, cause):
    with pytest.raises(BadInput, match=cause):
        HalideTask({"cflags": cflags}).open(Program("sums.cpp", content=GENERATOR.encode()))

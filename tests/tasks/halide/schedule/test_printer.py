"""Exported schedules under Halide alone."""

import subprocess
import sys
from pathlib import Path

import pytest

from tests.tasks.halide.pipelines import after, written

ONLY_HALIDE = """import runpy, sys
import halide as hl
source, schedule, hlpipe = sys.argv[1:]
pixels = hl.Buffer(hl.Float(32), [322, 242])
for y in range(242):
    for x in range(322):
        pixels[x, y] = (x * 7 + y * y) % 31

def realised(change):
    names = runpy.run_path(source)
    names["source"].set(pixels)
    names["gain"].set(2.0)
    pipeline = change(names["pipeline"](), {each: names[each].parameter() for each in ("source", "gain")})
    result = pipeline.realize([320, 240])
    return [result[x, y] for y in range(240) for x in range(320)]

plain = realised(lambda f, _: f)
for change in (lambda f, _: runpy.run_path(schedule)["schedule"](f), lambda _, p: hl.deserialize_pipeline(hlpipe, p)):
    assert all(abs(one - other) <= 1e-5 * one for one, other in zip(plain, realised(change), strict=True))
assert not any(name.startswith("supersonic") for name in sys.modules)
"""


@pytest.fixture(scope="module")
def exported(task, blur, tmp_path_factory):
    folder = tmp_path_factory.mktemp("exported")
    return folder, written(task, blur, after(task, blur, "all:fuse=slide", "all:vectors=2"), folder)


def test_the_schedule_and_the_hlpipe_work_with_halide_alone(exported, task, blur):
    folder, result = exported
    kept = task.export(blur, None).artifacts[0].content
    assert b"autoscheduler" not in kept, "an autoscheduler's schedule is exported as plain calls"
    (folder / "baseline.py").write_bytes(kept)
    assert result.check == "tested"
    assert "store_at(blur" in (folder / "schedule/schedule.py").read_text()
    for schedule in ("schedule/schedule.py", "baseline.py"):
        subprocess.run(
            [sys.executable, "-c", ONLY_HALIDE, blur.path, folder / schedule, folder / "blur.hlpipe"], check=True
        )


def test_a_schedule_finds_its_funcs_by_name_and_refuses_another_pipeline(exported, blur, tmp_path):
    apply = "import runpy, sys; a, b = map(runpy.run_path, sys.argv[1:]); b['schedule'](a['pipeline']()).compile_jit()"

    def applied(old, new):
        (tmp_path / "changed.py").write_text(Path(blur.path).read_text().replace(old, new))
        command = [sys.executable, "-c", apply, tmp_path / "changed.py", exported[0] / "schedule/schedule.py"]
        return subprocess.run(command, capture_output=True, text=True)

    assert applied("def pipeline():", 'others = hl.Func("wide"), hl.Func("blur")\ndef pipeline():').returncode == 0
    assert "These Funcs differ: broad, wide" in applied('"wide"', '"broad"').stderr


def test_both_autoschedulers_are_reported_and_the_faster_is_the_baseline(exported):
    result = exported[1]
    times = [result.figures[name] for name in ("Mullapudi2016", "Adams2019") if name not in result.measurement.message]
    assert result.baseline.value == pytest.approx(min(times))

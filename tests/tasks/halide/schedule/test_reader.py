"""The user's schedule, read back as calls."""

from supersonic.protocol import Candidate
from supersonic_tasks.halide.measure.baselines import OWN
from supersonic_tasks.halide.schedule import printer
from supersonic_tasks.halide.space.choices import Plan
from tests.tasks.halide.pipelines import STRIPS, scheduled


def test_the_users_schedule_is_a_baseline_and_can_be_edited(task, blur):
    program = scheduled(blur, STRIPS)
    job, start = task.job(program), task.open(program).starts[0]
    assert "in_(" not in printer.python(job.space.schedule(start.plan)), "our own start is of the plain pipeline"
    own = Candidate(Plan(1, base=OWN).text())
    text = printer.python(job.space.schedule(own.plan))
    assert all(each in text for each in ("wide.in_([blur])", ".fold_storage(y, 4)", ".parallel(yo)"))
    site = next(each.site for each in job.space.choices(own.plan) if each.site.endswith("by 16"))
    exported = task.export(program, task.apply_at(program, own, "split*2", site))
    assert (exported.check, OWN in exported.figures) == ("tested", True)
    assert any("yo, yi, 32" in each for each in exported.changes)


def test_a_kept_schedule_whose_split_follows_the_size_is_still_exported_as_source(task, blur, monkeypatch):
    halves = 'return blur.split(y, y, hl.Var("yi"), (blur.output_buffer().height() + 1) // 2)'
    program = scheduled(blur, halves)
    job = task.job(program)
    monkeypatch.setattr(job, "_baselines", [each for each in job.baselines if each.name == OWN])
    source = next(each.content for each in task.export(program, None).artifacts if each.file.endswith("schedule.py"))
    assert b"specialize(blur_extent_1 >= 120)" in source

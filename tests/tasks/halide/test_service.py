"""The task as a whole."""

import subprocess
import sys
from importlib import metadata

import pytest

import supersonic
from supersonic.protocol import BadInput
from supersonic_tasks.halide.measure.baselines import OWN
from supersonic_tasks.halide.service import HalideTask
from supersonic_tasks.halide.space.choices import Plan
from tests.tasks.halide.pipelines import STRIPS, scheduled


def test_a_missing_extra_is_named(monkeypatch):
    def missing(name):
        raise metadata.PackageNotFoundError(name)

    monkeypatch.setattr(metadata, "version", missing)
    with pytest.raises(BadInput, match=r"has no Halide: pip install '\.\[halide\]'"):
        HalideTask()


def test_the_service_starts_without_importing_halide():
    check = (
        "import sys, supersonic_tasks.halide.service as s; s.HalideTask().describe(); print('halide' in sys.modules)"
    )
    assert subprocess.run([sys.executable, "-c", check], capture_output=True, text=True).stdout == "False\n"


def test_the_shipped_client_deploys(blur, tmp_path):
    options = {"threads": 2, "baseline_seconds": 2}
    result = supersonic.deploy("halide", blur.path, out=tmp_path, evals=2, progress=False, **options)
    (program,) = result.programs
    assert (result.client["origin"], program.evaluations) == ("shipped", 2)
    assert program.check == "baseline" or program.interval[0] > 1
    assert set(program.artifacts) == {"schedule", "hlpipe", "library"}


@pytest.mark.parametrize(("allowed", "bases"), [("all", {"", OWN}), ("none", {""})])
def test_start_from_says_which_baselines_are_starts(task, blur, monkeypatch, allowed, bases):
    monkeypatch.setattr("supersonic_tasks.halide.job.MAX_START_RATIO", 1000)
    monkeypatch.setitem(task.settings, "start-from", allowed)
    found = {Plan.parse(each.plan).base for each in task.open(scheduled(blur, STRIPS)).starts}
    assert found - {"Adams2019", "Mullapudi2016"} == bases
    assert (found == bases) == (allowed == "none")

"""No result from before an edit of a user's task is served."""

import json
import os
import shutil
from pathlib import Path

import pytest

import supersonic
from supersonic.environment.evaluator import Evaluator
from supersonic.protocol import BadInput, Candidate, Program
from supersonic.protocol.connection import TaskSpec
from tests.conftest import ROOT

SERVICE = """
import importlib
from pathlib import Path
import eager
from supersonic.protocol import Measurement, Option
from tests.puzzles import Cue

class Sum(Cue):
    options = (Option("more", "a number", "1"), Option("file", "holds a number", "given.txt"))

    def measure(self, program, candidate):
        from .deep import lazy
        numbers = [Path(__file__).parent / "data" / "number.txt", Path(self.settings["file"])]
        total = sum(int(each.read_text()) for each in numbers) + int(self.settings["more"])
        return Measurement(total + eager.N + lazy.N + importlib.import_module("named").N + 1)
"""
FILES = {
    "sums/__init__.py": "",
    "sums/service.py": SERVICE,
    "sums/deep/__init__.py": "",
    "sums/deep/lazy.py": "from ..last import N",
    "sums/last.py": "N = 1",
    "sums/data/number.txt": "1",
    "eager.py": "N = 1",
    "named.py": "N = 1",
    "other.txt": "1",
    "unused.py": "N = 1",
    "sums-1.dist-info/METADATA": "Name: sums\nVersion: 1\n",
    "sums-1.dist-info/entry_points.txt": "[supersonic.tasks]\nsums = sums.service:Sum\n",
}


@pytest.fixture(autouse=True)
def _installed(tmp_path, monkeypatch, cold_store):
    monkeypatch.chdir(tmp_path)
    for name, text in FILES.items():
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).write_text(text)
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setenv("PYTHONPATH", str(tmp_path), prepend=os.pathsep)
    # Python's own cache would miss an edit within the same second.
    monkeypatch.setenv("PYTHONDONTWRITEBYTECODE", "1")
    monkeypatch.setattr("sys.dont_write_bytecode", True)


def edit(name):
    Path(name).write_text(Path(name).read_text().replace("1", "2"))


def measured(**settings):
    with Evaluator(TaskSpec("sums", {"file": "other.txt"} | settings)) as evaluator:
        value = evaluator.measure(Program("0", digest="same"), Candidate("")).value
        return value, evaluator.take_counts()["cached"]


def test_each_edit_is_measured_again_and_nothing_else_is():
    assert measured() == (7, 0)
    edit("unused.py")
    assert measured() == (7, 1)
    assert measured(more="5") == (11, 0)
    for more, name in enumerate(["eager.py", "sums/last.py", "named.py", "sums/data/number.txt", "other.txt"], 1):
        edit(name)
        assert measured() == (7 + more, 0), name
    Path("sums/service.py").write_text(SERVICE.replace("N + 1", "N + 2"))
    assert measured() == (13, 0)


def test_a_resumed_deploy_keeps_no_result_from_before_an_edit():
    Path("0.txt").write_text("0")
    before = supersonic.deploy("sums", "0.txt", method="random", evals=2, file="other.txt", out="out", progress=False)
    Path("out/result.json").unlink()
    edit("eager.py")
    assert [each.programs[0].value for each in (before, supersonic.resume("out", progress=False))] == [7, 8]


def test_a_search_does_not_go_on_after_an_edit():
    run = shutil.copytree(ROOT / "tests/storage/formats/3/run", Path("run"))
    request = json.loads((run / "run.json").read_text())
    request["task"]["directory"], request["provenance"]["code"] = str(Path.cwd()), "as it was"
    (run / "run.json").write_text(json.dumps(request))
    with pytest.raises(BadInput, match="code has changed"):
        supersonic.tune(run)

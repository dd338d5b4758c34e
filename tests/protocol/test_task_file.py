"""A task in one file, with only the methods that it uses."""

import json

import pytest

import supersonic
from tests.support import cli_here, succeeded

TASK = """
from pathlib import Path
from supersonic.protocol import *
from beside import STEP
print("imported")

class Shorten(Task):
    options = (Option("least", "The least cost.", "1"),)

    def describe(self):
        return Description("shorten", "cost", (ActionSet("edits", ("cut",)),), features=("size",), timed=False)

    def open(self, program):
        if not program.path:
            raise BadInput("no file")
        seen = Observation("", (len(Path(program.path).read_text()),))
        return Opened(program.name, "whole", Measurement(10), (Candidate(""),), seen)

    def apply(self, program, candidate, action):
        return Candidate(candidate.plan + "x")

    def measure(self, program, candidate):
        return Measurement(max(10 - STEP * len(candidate.plan), int(self.settings["least"])))
"""


@pytest.fixture(autouse=True)
def _folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path / "nothing")  # So that what a task file adds to the path is undone.
    for folder in ("my task", "programs"):
        (tmp_path / folder).mkdir()
    (tmp_path / "my task/beside.py").write_text("STEP = 2")
    for size in range(1, 5):
        (tmp_path / f"programs/{size}.txt").write_text("x" * size)


def written(old="", new=""):
    with open("my task/random.py", "w") as file:  # It has the name of one of Python's own modules.
        file.write(TASK.replace(old, new))
    return "my task/random.py:Shorten"


@pytest.mark.parametrize("timed", [False, True])
def test_it_is_checked_and_deployed_with_its_own_options(timed, tmp_path):
    task = written("timed=False", f"timed={timed}")
    assert json.loads(succeeded("check-task", task, "programs/1.txt", "--json"))["ok"]
    arguments = "programs/1.txt", "--method", "greedy", "--least", 5, "--out", "out", "--json"
    (result,) = json.loads(succeeded("deploy", task, *arguments))["programs"]
    assert (result["ratio"], result["interval"]) == (2, [2, 2] if timed else None)
    assert (tmp_path / "out" / result["artifacts"]["plan"]).read_text() == "xxx"
    assert str(tmp_path) not in (tmp_path / "out/report.html").read_text()


def test_an_edit_of_the_file_takes_effect_at_once():
    def ratio(task, out):
        return supersonic.deploy(task, "programs/1.txt", out=out, method="random", evals=2, progress=False).geomean

    assert (ratio(written(), "first"), ratio(written("10 - STEP", "7 - STEP"), "second")) == (1.25, 2)


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ("from beside", "from missing", "does not import: ModuleNotFoundError at line 4: No module named 'missing'"),
        ("(Task):", "(Task)", "does not import: SyntaxError"),
        ('print("imported")', "raise SystemExit(3)", "does not import: SystemExit"),
        ("class Shorten", "class Other", "has no class 'Shorten'. Its tasks: Other"),
        ("(Task):", ":", "is not a subclass of supersonic.Task"),
        ("def measure", "def time", "does not define measure"),
        (
            "(len(Path(program.path).read_text()),)",
            "(1,) * len(Path(program.path).read_text())",
            "features, and the description names 1",
        ),
        ("len(Path(program.path).read_text())", "float('nan')", "infinite or not a number"),
    ],
)
def test_a_bad_file_is_named_in_one_line_and_nothing_is_written(old, new, cause, tmp_path):
    done = cli_here("search", written(old, new), "programs", "--out", "out")
    (line,) = (each for each in done.stderr.splitlines() if each != "imported")
    assert (done.returncode, cause in line, (tmp_path / "out").exists()) == (2, True, False), line


def test_a_task_with_nothing_to_see_is_refused():
    task = written('features=("size",), ')
    with open("my task/random.py", "a") as file:
        file.write("\nObservation = lambda text, features, plain=Observation: plain('')")
    with pytest.raises(supersonic.BadInput, match="offers no features and no text"):
        supersonic.search(task, "programs", out="out", progress=False)


@pytest.mark.parametrize(
    ("task", "cause"), [("none.py:Task", "does not exist"), ("my task/random.py", "FILE.py:Class")]
)
def test_a_name_that_leads_to_no_class_is_refused(task, cause):
    written()
    with pytest.raises(supersonic.BadInput, match=cause):
        supersonic.check_task(task, "programs")


def test_a_client_of_another_task_is_refused(searched):
    with pytest.raises(supersonic.BadInput, match="is for task 'locks', not 'shorten'"):
        supersonic.deploy(written(), "programs", out="out", client=searched)

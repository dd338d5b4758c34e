"""Search and tune under real Ray Tune, on the synthetic task."""

import json
import os
import re
import shutil
import signal

import numpy as np
import pytest

import supersonic
from supersonic import BadInput, SuperOptimizer
from supersonic.learning.client import Client
from supersonic.search.survey import Survey
from tests import locks
from tests.conftest import ROOT
from tests.support import SMALL


def spelling(observation):
    return [colour in observation.text for colour in locks.COLOURS]


def squared(gain):
    return gain.ratio**2


class Diverging(supersonic.Algorithm):
    def train(self, until):
        self.network = self.network.moved(np.full(len(self.network.flat()), np.nan))


class Raising(supersonic.Algorithm):
    def train(self, until):
        raise ZeroDivisionError("on purpose")


class Dying(supersonic.Algorithm):
    def train(self, until):
        os.kill(os.getpid(), signal.SIGKILL)


def test_the_search_finds_the_state_that_matters(searched):
    board = json.loads((searched / "search.json").read_text())
    assert board["winner"]["StatList"] == "Features"
    effects = {each["name"]: each["effect"] for each in board["effects"]}
    assert effects["Features"] > 1.04 > 1 > effects["Actionhistory"]
    assert board["no_search"]["client"] > 1.2 > 1.02 > board["no_search"]["prior"]
    assert set(board["importance"]) == set(locks.COLOURS)
    assert "The inputs that matter most" in (searched / "report.html").read_text()
    status = supersonic.status(searched)
    assert status["state"] == "finished"
    assert status["evaluations"] == sum(stage["evaluations"] for stage in status["stages"].values())
    first = [each["status"] for each in status["trials"] if each["stage"] == "search"]
    assert first[:3] == ["finished", "finished", "stopped"], "a weak trial stops early"
    again = [(each["fold"], each["seed"]) for each in status["trials"] if each["stage"] == "rescore"]
    assert sorted(again) == [(1, 1)] * 3 + [(2, 2)] * 3


def test_no_fold_learns_from_the_programs_that_score_it(searched):
    survey = Survey.load(searched)
    experience = survey.experience["keys"]
    for fold in survey.folds:
        known = experience.only(fold.training).programs
        assert known
        projects = [{survey.subjects[each].program.project for each in part} for part in (known, fold.validation)]
        assert not set.intersection(*projects)


def test_what_search_chose_is_tuned_and_what_tune_saved_is_deployed(searched, unseen_locks, training_locks, tmp_path):
    out = shutil.copytree(searched, tmp_path / "run")
    winner = json.loads((out / "search.json").read_text())["winner"]
    manifest = json.loads((out / "client/client.json").read_text())
    manifest["provenance"]["validation"] = 1.0  # So that some tuned client is sure to replace it.
    (out / "client/client.json").write_text(json.dumps(manifest))

    tuning = supersonic.tune(out, trials=8, jobs=1, progress=False)
    trials = [each for each in supersonic.status(out)["trials"] if each["stage"] == "tune"]
    assert [each["policy"] for each in trials] == [winner] * 8
    assert len({each["settings"]["learning_rate"] for each in trials}) == 8
    assert tuning.score == max(each["score"] for each in trials)
    assert Client.load(out / "client").settings in [
        each["settings"] for each in trials if each["score"] == tuning.score
    ]

    programs = [unseen_locks, training_locks / "project0/red.lock"]
    result = supersonic.deploy("locks", programs, out=tmp_path / "out", client=out / "client", evals=3, progress=False)
    assert result.client["policy"] == winner
    assert result.geomean > 1.15
    assert [each.seen for each in result.programs] == [False] * 12 + [True]


@pytest.mark.slow
def test_a_spent_budget_still_ends_with_a_client_and_starts_nothing_more(training_locks, unseen_locks, tmp_path):
    policy = SuperOptimizer(["Features"], ["func", "tan", "tanh"], ["QLearning", "ES", "ARS"])
    options = SMALL | {"jobs": 2, "budget": 0.01}
    result = supersonic.run("locks", training_locks, out=tmp_path, test=unseen_locks, policy=policy, **options)
    trials = supersonic.status(tmp_path)["trials"]
    assert {each["stage"] for each in trials} == {"search"}
    assert len(trials) < 9
    assert (result.client["folder"], result.geomean > 1) == (str(tmp_path / "client"), True)


@pytest.mark.slow
def test_failing_trials_are_recorded_and_the_search_goes_on(training_locks, tmp_path):
    (tmp_path / "no-model").mkdir()
    algorithms = [Diverging, Raising, Dying, "QLearning"]
    policy = SuperOptimizer(["Actionhistory", "Bert"], ["func"], algorithms, bert_model=tmp_path / "no-model")
    board = supersonic.search("locks", training_locks, out=tmp_path / "run", policy=policy, strategy="grid", **SMALL)
    assert (board.winner["StatList"], board.winner["AlgList"]) == ("Actionhistory", "QLearning")
    errors = {(each["policy"]["StatList"], each["policy"]["AlgList"]): each["error"] for each in board.failures}
    assert json.loads((tmp_path / "run/search.json").read_text())["winner"] == board.winner
    assert len(errors) == 7
    assert "diverged" in errors["Actionhistory", "Diverging"]
    assert "on purpose" in errors["Actionhistory", "Raising"]
    assert "worker died" in errors["Actionhistory", "Dying"]
    assert "--bert-model" in errors["Bert", "QLearning"]


@pytest.mark.slow
def test_a_users_components_run_through_every_stage(training_locks, unseen_locks, tmp_path):
    example = {"__name__": "example"}
    exec(re.search(r"## Your own.*?```python(.*?)```", (ROOT / "docs/components.md").read_text(), re.S)[1], example)
    policy = SuperOptimizer(
        [spelling], [squared], [example["HillClimbing"], "MCTS"], ["keys", "walk", "sites"], folds=2
    )
    out, tests = tmp_path / "run", [unseen_locks, training_locks / "project0"]
    result = supersonic.run("locks", training_locks, out=out, test=tests, policy=policy, tune_trials=2, **SMALL)
    assert not [each["error"] for each in supersonic.status(out)["trials"] if each["error"]]
    assert result.geomean > 1.1
    assert not any(each.seen for each in result.programs), "a test program was trained on"
    with pytest.raises(BadInput, match="state 'spelling' is not built in"):
        supersonic.deploy("locks", unseen_locks, out=tmp_path / "without", client=out)
    again = supersonic.deploy(
        "locks", tests, out=tmp_path / "with", client=out, components=[spelling, squared], evals=3
    )
    assert again.geomean == result.geomean

"""What a policy does with no measurement, and how a budget goes on from there."""

import json
import math
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest

import supersonic
from supersonic.deploy import optimise
from supersonic.environment import rollout
from supersonic.environment.evaluator import Evaluator
from supersonic.environment.problem import Budget, RealProblem
from supersonic.learning.client import Client
from supersonic.learning.components import Components
from supersonic.protocol import Choice, Program
from supersonic.protocol.connection import TaskSpec
from supersonic.protocol.values import WHOLE
from tests import locks, puzzles, training
from tests.support import succeeded


def rolled_out(evaluator, content, actions, scores):
    subject = evaluator.open(Program("p.lock", content=content))
    problem = RealProblem(evaluator, subject, evaluator.description.action_set(actions), Budget(0))

    def rate(place, choices):
        return np.array([scores.get(each.action, -1) for each in choices], np.float32)

    return list(rollout.looks(problem, problem.start(), rate))


@pytest.mark.parametrize(
    ("actions", "scores", "taken"),
    [
        ("keys", {"red": 1, "oil": 2, "blue": 0}, ["oil", "red"]),
        ("keys", {}, []),
        ("walk", {"red": 1, "oil": 2}, ["oil", "red"]),
        ("walk", dict.fromkeys(locks.COLOURS, 1), ["red", "green", "blue"]),
        ("search", {"blue": -0.5}, ["blue"]),
    ],
)
def test_what_scores_above_0_is_taken_the_best_first(actions, scores, taken, evaluator):
    path = rolled_out(evaluator, b"red lock rusty", actions, scores)
    assert [choice.action for look in path for choice in look.taken] == taken


def test_independent_choices_go_together_and_a_weaker_rival_does_not_replace_the_best():
    with Evaluator(TaskSpec("tiles")) as evaluator:
        path = rolled_out(evaluator, b"0", "edits", {"1": 1, "2": 3, "3": 2})
    assert [len(each.taken) for each in path] == [10, 0]
    assert path[-1].place.candidate.plan == "2" * 10


def test_a_policy_decides_once_among_choices_for_the_whole():
    """Here every other schedule looks better than the present one, as it may to a policy that errs a little."""

    def at(plan):
        choices = [Choice("set", each, (float(ord(plan)),), touches=WHOLE) for each in "bcd" if each != plan]
        return SimpleNamespace(candidate=plan, choices=choices, legal=np.zeros(1, bool))

    problem = SimpleNamespace(
        walk=0, searches=False, looks=0, late=False, actions=("set",), observe=lambda place: place
    )
    problem.move = lambda place, *keys: at(keys[-1][1])
    path = list(rollout.looks(problem, at("a"), lambda place, choices: np.ones(len(choices))))
    assert [each.place.candidate for each in path] == ["a", "b"]


def test_a_policy_learns_which_of_several_gains_is_the_largest(tmp_path):
    with Evaluator(TaskSpec("tiles")) as evaluator:
        client = training.trained(evaluator, puzzles.write_programs(tmp_path / "training", range(30)), 600)
        (problem,) = training.searched(evaluator, client, puzzles.write_programs(tmp_path / "unseen", [99]), 1)
    assert problem.subject.opened.baseline.value / problem.best == pytest.approx(100)


def test_no_evaluations_is_one_rollout_and_its_export(searched, unseen_locks, tmp_path, cold_store):
    log, out = tmp_path / "log", tmp_path / "out"
    succeeded("deploy", "locks", unseen_locks, "--client", searched, "--evals", 0, "--log", log, "--out", out)
    result = json.loads((out / "result.json").read_text())
    assert (result["geomean"] > 1.2, result["provenance"]["evals"]) == (True, 0)
    assert {each["evaluations"] for each in result["programs"]} == {0}
    assert len(log.read_text().splitlines()) == 1, "only the check before the deploy measures a candidate"

    client = Client.load(searched)
    replace(client, network=client.network.negated()).save(tmp_path / "negated")
    options = {"client": tmp_path / "negated", "evals": 0, "progress": False}
    assert supersonic.deploy("locks", unseen_locks, out=tmp_path / "worse", **options).geomean < 1.01


def test_a_rollout_that_fails_its_check_gives_way_to_the_learned_start(searched, unseen_locks, tmp_path):
    options = {"client": searched, "evals": 0, "refuse": "red", "progress": False}
    (result,) = supersonic.deploy("locks", unseen_locks / "project100/red.lock", out=tmp_path, **options).programs
    assert (result.value, result.refused) == (locks.BASELINE * locks.OIL, ("wrong-output",))


def test_what_works_of_a_start_that_fails_is_found_by_halving(searched, unseen_locks, tmp_path):
    replace(Client.load(searched), starts=(("oil", "green", "jam", "red"),)).save(tmp_path / "client")
    options = {"client": tmp_path / "client", "method": "prior", "evals": 6, "progress": False}
    result = supersonic.deploy("locks", unseen_locks / "project100/red.lock", out=tmp_path / "out", **options)
    assert result.geomean > 1.2


@pytest.mark.parametrize("name", ["chain.lock", "chain.ring"])
@pytest.mark.parametrize("evals", [0, 1])
def test_a_part_that_gets_no_evaluation_gets_its_rollout(name, evals, searched, tmp_path):
    (tmp_path / name).write_text("red lock 1 dry\nblue lock 2 dry\ngold lock 1 dry\n")
    result = supersonic.deploy(
        "locks", tmp_path / name, out=tmp_path / "out", client=searched, evals=evals, progress=False
    )
    assert result.geomean == pytest.approx(1 / locks.KEY)


def test_a_client_spends_no_more_than_its_budget_on_parts(searched, tmp_path):
    (tmp_path / "chain.lock").write_text("red lock 1 dry\nblue lock 1 dry\ngold lock 1 dry\n")
    supersonic.deploy("locks", tmp_path / "chain.lock", out=tmp_path / "out", client=searched, evals=9, progress=False)
    assert supersonic.status(tmp_path / "out")["evaluations"] == 9


def test_a_budget_mends_a_walk_where_the_policy_was_least_sure(tmp_path):
    with Evaluator(TaskSpec("cue")) as evaluator:
        client = training.trained(evaluator, puzzles.write_programs(tmp_path / "training", range(20)), 400)
        policy = client.policy(Components())
        lead = policy.score([0, 1, 0, 0], "b") - policy.score([0, 1, 0, 0], "a")
        offsets = np.array([1.2 * lead, 0, 0, 0], np.float32)  # Now `a` narrowly wins whatever the cue.
        unseen = puzzles.write_programs(tmp_path / "unseen", range(100, 104))
        problems = training.searched(evaluator, replace(client, network=client.network.raised(offsets)), unseen, 30)
    assert all(each.best > 1.2 * optimise.first_gain(each) for each in problems)


def test_a_trials_score_covers_every_budget_and_mostly_the_smallest():
    def score(first, curve):
        measured = {"rollout": (SimpleNamespace(ratio=first), None)}
        proposals = [SimpleNamespace(plan="rollout")]
        return optimise.score(SimpleNamespace(budget=Budget(4), measured=measured, proposals=proposals, curve=curve))

    at_once, soon, late = score(1.2, [(1, 1.2)]), score(0.9, [(2, 1.2)]), score(1.0, [(4, 1.2)])
    assert at_once == pytest.approx(1.2)
    assert math.sqrt(1.2) > soon > late > 1

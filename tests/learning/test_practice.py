"""What is collected, and what algorithms learn from it."""

import json
import math
from dataclasses import replace

import numpy as np
import pytest

from supersonic.deploy import methods, optimise
from supersonic.environment.encoder import Encoder
from supersonic.environment.episode import Gain
from supersonic.environment.evaluator import Evaluator
from supersonic.environment.problem import Budget
from supersonic.environment.rewarder import Rewarder
from supersonic.environment.state import scaled, scaling
from supersonic.learning import rewards
from supersonic.learning.states.plain import Features
from supersonic.learning.states.word2vec import Word2vec
from supersonic.learning.training.experience import Experience, Situation, Sweep, Transition
from supersonic.learning.training.outcomes import Outcomes
from supersonic.policy_definition import programs
from supersonic.protocol import ActionSet, Choice, Observation
from supersonic.protocol.connection import TaskSpec
from tests import puzzles
from tests.training import no_search, practice_of, surveyed, trained


def test_recorded_walks_teach_rl_a_step_that_prepares_the_next_and_regression_misses_it(tmp_path):
    training, unseen = (puzzles.write_programs(tmp_path / str(each), each) for each in (range(8), range(100, 102)))
    with Evaluator(TaskSpec("enable")) as evaluator:
        gains = [
            no_search(evaluator, trained(evaluator, training, 400, each), unseen)
            for each in ("QLearning", "Regression")
        ]
    assert gains == pytest.approx([puzzles.ENABLE_OPTIMUM, 0.97**-10])


def test_a_feature_that_never_varied_is_not_blanked_and_is_still_told_apart_far_from_the_records():
    arrays = scaling([[0, 1], [0, 2], [0, 3]])
    assert (np.diff(scaled([[0, 2], [1, 20], [2, 21]], arrays), axis=0) > 0).all()


def test_choices_are_scaled_by_every_position_of_a_walk_and_not_only_the_first():
    first, late = Choice("issue", "a", (0.0,)), Choice("issue", "b", (5.0,))
    situations = tuple(
        Situation(Observation("", (each,)), options=(choice,)) for each, choice in ((0, first), (9, late))
    )
    experience = Experience((Sweep("p", 0, situations, (Transition(first, 1.0, {}, 0, 1),)),), {"p": Observation("")})
    encoder = Encoder.fit(Features.fit(experience.observations(), ""), ("issue",), experience.choices())
    assert (*encoder.state.fitted.arrays["mean"], *encoder.arrays["mean"]) == pytest.approx((4.5, 5 / 3))


def test_the_same_bytes_saved_count_alike_in_a_small_program_and_a_large_one():
    def saving_one_site(sites):
        step = Transition(Choice("inline", "f", (1.0,)), math.exp(0.1 / sites), {})
        return Sweep("p", 0, (Situation(Observation("")),), (step,), sites)

    experience = Experience(tuple(map(saving_one_site, (2, 20, 200))), {"p": Observation("")})
    encoder = Encoder.fit(Features.fit(experience.observations(), ""), ("inline",), experience.choices())
    assert Outcomes(experience, encoder, ActionSet("edits", ("inline",))).effects == pytest.approx([0.005] * 3)


@pytest.mark.parametrize(("function", "loss"), [(rewards.relative_measure, -0.2), (rewards.func, -1)])
def test_a_loss_counts_in_full_and_leaving_earns_nothing(function, loss):
    rewarder = Rewarder(function, function(Gain()))
    assert (rewarder(Gain(0.8)), rewarder(Gain())) == (pytest.approx(loss), 0)


@pytest.mark.parametrize("name", ["keys", "sites", "search", "walk"])
def test_a_survey_is_stored_whole_and_its_demonstrations_are_legal(name, evaluator, unseen_locks):
    experience = surveyed(evaluator, unseen_locks, 300, name)
    assert [Sweep.from_json(json.loads(json.dumps(each.to_json()))) for each in experience.sweeps] == [
        *experience.sweeps
    ]
    practice, rng = practice_of(evaluator, experience, name), np.random.default_rng(0)
    shown = [practice.demonstration(rng) for _ in range(40)]
    for each in shown:
        masks = np.array(each.observations)[:-1, -practice.options :]
        assert masks[np.arange(len(masks)), each.actions].all()
    assert sum(sum(each.rewards) for each in shown) > 0


def test_no_outcome_is_recorded_twice(tmp_path):
    with Evaluator(TaskSpec("field")) as evaluator:
        experience = surveyed(evaluator, puzzles.write_programs(tmp_path / "programs", range(3)), 300)
    recorded = [(sweep.program, each.choice) for sweep in experience.sweeps for each in sweep.transitions]
    assert len(recorded) == len(set(recorded)) == 3 * 40


def test_a_survey_that_is_made_again_takes_its_outcomes_from_the_store(unseen_locks, tmp_path):
    with Evaluator(TaskSpec("locks"), tmp_path) as evaluator:
        first = surveyed(evaluator, unseen_locks, 100, "search")
        assert evaluator.take_counts()["evaluations"] > 90
        assert surveyed(evaluator, unseen_locks, 100, "search").sweeps == first.sweeps
        assert not evaluator.take_counts()
        assert surveyed(evaluator, unseen_locks, 100, "search", seed=1).sweeps != first.sweeps


@pytest.mark.parametrize(("pause", "cheap"), [("0", True), ("0.03", False)])
def test_a_task_is_cheap_by_the_time_that_its_evaluations_take(pause, cheap, unseen_locks, tmp_path, monkeypatch):
    monkeypatch.setattr("supersonic.learning.collecting.CHEAP_SECONDS", 0.029)
    with Evaluator(TaskSpec("locks", {"pause": pause}), tmp_path) as evaluator:
        cold, warm = (surveyed(evaluator, unseen_locks / "project100", 20) for _ in range(2))
    assert cold.cheap == warm.cheap == cheap


def test_an_embedding_reads_each_sites_text(evaluator, unseen_locks):
    experience = surveyed(evaluator, unseen_locks, 60, "sites")
    red = next(each for each in experience.choices() if each.site == "red")
    for state, differs in (Word2vec, True), (Features, False):
        encoder = Encoder.fit(state.fit(experience.observations(), ""), ("turn",), experience.choices())
        one, other = encoder.slots([red, replace(red, text="blue")])
        assert (one != other).any() == differs


@pytest.mark.parametrize("search", [methods.random, methods.greedy, methods.genetic])
def test_every_method_pays_for_each_action_that_searches(search, evaluator, unseen_locks, monkeypatch):
    subject, seeds = evaluator.open(programs.find([str(unseen_locks)])[0]), []
    apply = evaluator.connection.apply

    def watched(program, candidate, action_set, actions, *more):
        seeds.extend([candidate.seed] * len(actions))
        return apply(program, candidate, action_set, actions, *more)

    monkeypatch.setattr(evaluator.connection, "apply", watched)
    action_set = evaluator.description.action_set("search")
    problem = optimise.explore(evaluator, subject, action_set, methods.Method(search), Budget(12), 0)
    assert problem.evaluations == 12
    assert len(set(seeds)) == len(seeds) <= 12

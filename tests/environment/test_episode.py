from dataclasses import replace

import numpy as np
import pytest

from supersonic.environment.evaluator import Evaluator
from supersonic.environment.problem import Budget, BudgetSpent, RealProblem
from supersonic.protocol import Choice, Program
from supersonic.protocol.connection import TaskSpec

RED = Program("red.lock", content=b"red lock rusty")


def begin(evaluator, actions="keys", evals=20):
    action_set = evaluator.description.action_set(actions)
    problem = RealProblem(evaluator, evaluator.open(RED), action_set, Budget(evals))
    return problem.begin(problem.start())


def take(episode, *names):
    for name in names:
        episode = episode.step(next(each for each in np.flatnonzero(episode.mask) if name in episode.option(each).key))
    return episode


def open_actions(episode):
    return {each.site or each.action for each in map(episode.option, np.flatnonzero(episode.mask))}


@pytest.mark.parametrize("direction", ["lower", "higher"])
def test_an_edit_is_kept_only_if_better_and_then_masked(direction):
    with Evaluator(TaskSpec("locks", {"direction": direction})) as evaluator:
        episode = take(begin(evaluator), "blue", "red", "jam")
    assert episode.place.candidate.plan == "red"
    assert episode.gain.ratio == pytest.approx(1.25)
    assert episode.outcome is None
    assert open_actions(episode) == {"green", "gold", "grey", "pink", "oil"}


def test_a_walk_moves_on_and_the_best_is_remembered(evaluator):
    episode = take(begin(evaluator, "walk"), "red", "blue", "green")
    assert episode.place.candidate.plan == "blue green red"
    assert episode.over
    assert episode.problem.best == pytest.approx(1.25)


def test_an_action_is_tried_at_each_site_by_itself(evaluator):
    episode = take(begin(evaluator, "sites"), "blue", "red")
    assert episode.place.candidate.plan == "red"
    assert open_actions(episode) == {"green", "gold", "grey", "pink", "oil", "jam"}


def test_a_choice_that_changes_nothing_costs_no_evaluation(evaluator):
    root = begin(evaluator, "sites")
    episode = take(replace(root, place=replace(root.place, choices=(Choice("turn", "nowhere"),))), "nowhere")
    assert (episode.left, episode.problem.evaluations, "nowhere" in open_actions(episode)) == (root.left, 1, False)


def test_a_hit_in_the_store_still_counts(tmp_path):
    with Evaluator(TaskSpec("locks"), tmp_path) as evaluator:
        root = begin(evaluator, evals=3)
        episode = [take(root, "blue") for _ in range(2)][-1]
        counts = evaluator.take_counts()
        assert (counts["evaluations"], counts["cached"]) == (3, 1)
        with pytest.raises(BudgetSpent):
            take(episode, "red")


def test_a_step_leaves_its_episode_as_it_was(evaluator):
    root = begin(evaluator)
    take(root, "red", "blue")
    assert root.gain.ratio == 1
    assert root.mask.all()
    assert not root.place.recent

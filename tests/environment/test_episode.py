import numpy as np
import pytest

from supersonic.environment.episode import FREE_MOVES
from supersonic.environment.evaluator import Evaluator
from supersonic.environment.problem import Budget, BudgetSpent, RealProblem
from supersonic.protocol import Program
from supersonic.protocol.connection import TaskSpec

RED = Program("red.lock", content=b"red lock rusty")


def begin(evaluator, actions="keys", evals=20):
    action_set = evaluator.description.action_set(actions)
    problem = RealProblem(evaluator, evaluator.open(RED), action_set, Budget(evals))
    return problem.begin(problem.start())


def take(episode, *names):
    for name in names:
        episode = episode.step(episode.problem.actions.index(name))
    return episode


def open_actions(episode):
    return set(np.array(episode.problem.actions)[episode.mask])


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


def test_moving_the_focus_is_free_and_capped(evaluator):
    episode = take(begin(evaluator, "sites"), "blue", "next")
    assert episode.problem.evaluations == 2
    assert "blue" in open_actions(episode)
    assert "blue" not in open_actions(take(episode, "next"))
    assert "next" not in open_actions(take(episode, *["next"] * FREE_MOVES))


def test_the_store_ignores_the_focus_and_a_hit_still_counts(tmp_path):
    with Evaluator(TaskSpec("locks"), tmp_path) as evaluator:
        episode = take(begin(evaluator, "sites", evals=3), "blue", "next", "blue")
        counts = evaluator.take_counts()
        assert (counts["evaluations"], counts["cached"]) == (3, 1)
        with pytest.raises(BudgetSpent):
            take(episode, "red")


def test_a_step_leaves_its_episode_as_it_was(evaluator):
    root = begin(evaluator)
    take(root, "red", "blue")
    assert root.gain.ratio == 1
    assert root.mask.all()
    assert not root.history.any()

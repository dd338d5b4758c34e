"""Searches of tasks on which only a client that learns from the task itself does well."""

import pytest

import supersonic
from tests import puzzles


def searched(task, tmp_path, algorithms, **effort):
    policy = supersonic.SuperOptimizer(["Features"], ["relative_measure", "weight"], algorithms, folds=2)
    training = puzzles.write_programs(tmp_path / "training", range(12))
    board = supersonic.search(task, training, out=tmp_path / "run", policy=policy, jobs=1, progress=False, **effort)
    unseen = puzzles.write_programs(tmp_path / "unseen", range(100, 104))
    options = {"client": tmp_path / "run", "evals": 0, "progress": False}
    return board, supersonic.deploy(task, unseen, out=tmp_path / "out", **options)


@pytest.mark.slow
@pytest.mark.parametrize(("task", "optimum"), [("cue", puzzles.CUE_OPTIMUM), ("enable", puzzles.ENABLE_OPTIMUM)])
def test_the_winner_reaches_the_optimum(task, optimum, tmp_path):
    board, result = searched(
        task, tmp_path, ["PPO", "QLearning", "Regression"], survey=300, steps=3000, evals=2, validation=6
    )
    assert result.geomean == pytest.approx(optimum)
    assert [each.method for each in board.controls] == ["prior", "random"]
    assert board.learned == "The winner beats `prior` beyond noise. The winner beats `random` beyond noise."
    assert (len(board.standings), "`weight` is not run" in board.left_out) == (3, True)
    scores = {each.policy["AlgList"]: each.score for each in board.standings}
    assert (scores["PPO"] > 2 * scores["Regression"]) == (task == "enable"), "only RL sees a gain that comes late"
    assert supersonic.status(tmp_path / "run")["stages"]["search"]["training_evaluations"] > 3000
    assert f"With no search the policy gains {optimum:.4f}" in (tmp_path / "run/report.html").read_text()


@pytest.mark.slow
def test_a_pole_is_balanced(tmp_path):
    board, result = searched("cartpole", tmp_path, ["PPO"], survey=600, steps=8000, validation=3)
    assert result.programs[0].evaluations == 0
    assert result.geomean > 1.5 * max(each.score for each in board.controls)

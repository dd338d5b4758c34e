"""Searches the tests' tasks on which one step prepares the next, at default settings, and deploys on unseen ones."""

import time
from pathlib import Path

import supersonic
from AE.harness import command
from AE.harness.deploys import deployed, install_tasks
from AE.report.markdown import Table

TASKS = {"cue": ("Cue", 11), "enable": ("Enable", 11), "cartpole": ("CartPole", 101)}
"""Each one's class in tests/puzzles.py, and the evaluations of its start and one walk."""


def main(out: Path, tasks: str = ",".join(TASKS), algorithms: str = "PPO,DQN,QLearning,MCTS") -> None:
    out, names = out.absolute(), algorithms.split(",")
    install_tasks(out / "site", {name: f"tests.puzzles:{kind}" for name, (kind, _) in TASKS.items()})
    for folder, seeds in ("training", range(40)), ("unseen", range(100, 112)):
        (out / folder).mkdir()
        for seed in seeds:
            (out / folder / f"{seed}.txt").write_text(str(seed))
    policy = supersonic.SuperOptimizer(["Features"], ["relative_measure"], names, folds=2)
    table = Table("task", *names, "`prior`", "`random`", "the winner, unseen", "seconds")
    for task in tasks.split(","):
        began, evals = time.monotonic(), TASKS[task][1]
        board = supersonic.search(task, out / "training", out=out / task, policy=policy, evals=evals, progress=False)
        seconds = time.monotonic() - began
        scores = {each.policy["AlgList"]: each.score for each in board.standings}
        unseen = deployed(task, out / "unseen", out / f"{task}-unseen", client=out / task, evals=evals, progress=False)
        controls = (each.score for each in board.controls)
        table.add(task, *map(scores.__getitem__, names), *controls, unseen["geomean"], round(seconds))
    print(table)


if __name__ == "__main__":
    command.run(main)

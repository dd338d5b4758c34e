"""Searches small tasks on which one step prepares the next, and deploys each winner with no search."""

import runpy
from pathlib import Path
from statistics import geometric_mean
from typing import Any

import supersonic
from AE.harness import command
from AE.harness.deploys import CHECKOUT, deployed
from AE.report.markdown import Table
from supersonic.protocol import Candidate, Program

SCHEDULER = CHECKOUT / "examples/scheduler/scheduler.py"
FILES = dict.fromkeys(("Cue", "Enable", "CartPole"), CHECKOUT / "tests/puzzles.py") | {"Scheduler": SCHEDULER}
PROGRAMS = {"training": range(150), "unseen": range(5000, 5060)}


def by_hand(example: dict[str, Any], text: str) -> float:
    """Return the gain of list scheduling: avoid a stall, then follow the longest chain, and mind full registers."""
    block, heights = example["parsed"](text)
    machine, task = example["Machine"](block, ()), example["Scheduler"]()
    while ready := machine.ready():
        full = machine.live >= example["REGISTERS"]
        machine.issue(
            min((full * machine.growth(each), machine.stall(each), -heights[each], each) for each in ready)[-1]
        )
    program = Program("block", content=text.encode())
    before, after = (task.measure(program, Candidate(" ".join(map(str, order)))).value for order in ((), machine.done))
    return float(max(before / after, 1))


def main(out: Path, tasks: str = ",".join(FILES), algorithms: str = "PPO,Regression", seed: int = 0) -> None:
    names, example = algorithms.split(","), runpy.run_path(str(SCHEDULER))
    policy = supersonic.SuperOptimizer(["Features"], ["relative_measure"], names, folds=2)
    table = Table("task", *names, "`prior`", "`random`", "the winner, unseen", "a rule by hand")
    for name in tasks.split(","):
        task, write = f"{FILES[name]}:{name}", example["random_block"] if name == "Scheduler" else str
        for folder, numbers in PROGRAMS.items():
            (out / name / folder).mkdir(parents=True)
            for number in numbers:
                (out / name / folder / f"{number}.txt").write_text(write(number))
        run = out / name / "run"
        board = supersonic.search(
            task, out / name / "training", out=run, policy=policy, evals=0, seed=seed, progress=False
        )
        scores = {each.policy["AlgList"]: each.score for each in board.standings}
        unseen = deployed(task, out / name / "unseen", out / name / "out", client=run, evals=0, progress=False)
        rule = geometric_mean(by_hand(example, write(each)) for each in PROGRAMS["unseen"]) if write is not str else ""
        controls = (each.score for each in board.controls)
        table.add(name, *map(scores.__getitem__, names), *controls, unseen["geomean"], rule)
    print(table)


if __name__ == "__main__":
    command.run(main)

"""Whether what a search and its tuning found on the validation programs holds on the test programs of the llvm task.

The search is of the 48 combinations in space48.toml. Its outcomes are recorded by a search of one combination first, so
that its seconds are those of the trials. Each combination is then trained again, and scored on the test programs.
"""

import contextlib
import tempfile
import time
from dataclasses import replace
from pathlib import Path
from statistics import geometric_mean
from typing import Any

from scipy.stats import spearmanr

import supersonic
from AE.benchmarks.methods import test_programs
from AE.harness import command
from AE.report.leads import lead
from AE.report.markdown import Table
from supersonic.deploy import optimise
from supersonic.deploy.context import CommandContext, Execution, open_context
from supersonic.learning.client import Client
from supersonic.learning.components import Components
from supersonic.policy_definition import policy_file
from supersonic.protocol import Program
from supersonic.protocol.connection import TaskSpec
from supersonic.search import combinations, proposers
from supersonic.search.runner import TrialRunner
from supersonic.search.setup import TrialSetup
from supersonic.search.survey import Split
from supersonic.search.trial import Proposal
from supersonic.search.trial_queue import Stage
from supersonic.storage.request import Combination, SearchRequest
from supersonic.storage.run import Run

SPACE = Path(__file__).with_name("space48.toml")


def on_test_programs(context: CommandContext, run: Path) -> TrialSetup:
    """Return the set-up of a run's trials, with the test programs in the place of the validation programs."""
    with contextlib.closing(Run(run)) as done:
        request = done.request
    assert isinstance(request, SearchRequest)
    setup, names = TrialSetup.load(context, request, run), [*test_programs("c++"), *test_programs("c")[::3]]
    tests = {each.program.digest: each for each in map(context.evaluator.open, map(Program, names))}
    folds = (Split(setup.survey.folds[0].training, tuple(tests)),)
    survey = replace(setup.survey, subjects={**setup.survey.subjects, **tests}, folds=folds)
    return replace(
        setup, survey=survey, request=replace(request, effort=replace(request.effort, validation=len(tests)))
    )


def main(out: Path, seed: int = 0) -> None:
    options: dict[str, Any] = {"seed": seed, "validation": 16, "evals": 0, "progress": False}
    supersonic.search(
        "llvm", out=out / "survey", policy=supersonic.SuperOptimizer("Features", "tanh", "QLearning"), **options
    )
    began, run = time.monotonic(), out / "search"
    board = supersonic.search("llvm", out=run, policy=supersonic.SuperOptimizer(**policy_file.read(SPACE)), **options)
    seconds, default = time.monotonic() - began, Client.load(run)
    tuning = supersonic.tune(run, trials=20, seed=seed, progress=False)

    proposals = [Proposal(Combination(**each.policy), seed) for each in board.standings]
    with (
        open_context(TaskSpec("llvm"), Execution(progress=False), Components()) as context,
        tempfile.TemporaryDirectory() as scratch,
    ):
        setup = on_test_programs(context, run)
        with Run.create(Path(scratch), setup.request).working() as again, TrialRunner(again, setup, context) as runner:
            trials = runner.run_stage(Stage("search", proposers.Listed(proposals), len(proposals), (1,)))
            before, after = (
                list(map(optimise.score, combinations.validate(runner, each, {})["client"]))
                for each in (default, Client.load(run))
            )

    scores = [
        (standing.policy, standing.score, trial.score or 1)
        for standing, trial in zip(board.standings, trials, strict=True)
    ]
    table = Table("component", "validation", "test")
    for kind in ("StatList", "RewList", "AlgList"):
        for name in dict.fromkeys(policy[kind] for policy, *_ in scores):
            table.add(
                f"`{name}`",
                *map(geometric_mean, zip(*(own for policy, *own in scores if policy[kind] == name), strict=True)),
            )
    table.add(f"the winner, `{default.combination}`", tuning.before, geometric_mean(before))
    table.add("the winner, tuned", tuning.score, geometric_mean(after))
    correlation = spearmanr([each[1:] for each in scores]).statistic
    print(table, end="\n\n")
    print(
        f"The search of {len(scores)} combinations takes {seconds:.0f} s. Their rank correlation is {correlation:.2f}."
    )
    print(f"On {len(after)} test programs, the tuned winner gets {lead(after, before, 4)} over its default settings.")


if __name__ == "__main__":
    command.run(main)

"""Tune: set the hyper-parameters of a search's winner."""

import contextlib
import os
from collections.abc import Callable, Sequence
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

from supersonic.commands import preflight
from supersonic.deploy.context import CommandContext, Execution, open_context
from supersonic.learning.components import Components
from supersonic.report.writing import reported
from supersonic.search import leaderboard
from supersonic.search.runner import TrialRunner
from supersonic.search.setup import TrialSetup
from supersonic.search.tuning import Tuning, tune_winner
from supersonic.storage.files import interpreting, read_json
from supersonic.storage.request import Combination, Duration, SearchRequest, TuneRequest, seconds
from supersonic.storage.run import Run

PENDING = "tuning under way"
"""The name under which the journal keeps a `tune` command until it is done."""


def tune(
    run: str | os.PathLike[str],
    *,
    trials: int | None = None,
    budget: Duration = None,
    seed: int = 0,
    jobs: int | None = None,
    ray_address: str | None = None,
    components: Sequence[Callable[..., Any]] = (),
    progress: bool = True,
) -> Tuning:
    """Tune the winner of the search in the folder `run`. Calling it again carries the tuning on.

    `components` are your own functions and classes, if the winner uses any.
    """
    request, execution = TuneRequest(trials, budget, seed), Execution(jobs, ray_address, progress)
    with contextlib.closing(Run(Path(run))) as opened:
        opened.require_writable()
        _winner(opened)  # Without one, this fails before the task's service is started.
        with open_context(opened.task(), execution, Components.of(components)) as context:
            preflight.require_same_machine(opened, context.evaluator)
            job = TuneJob(context, opened)
            with reported(opened):
                request = replace(request, round=opened.journal.recall("rounds", 0) + 1)
                opened.journal.remember("rounds", request.round)
                opened.journal.remember(PENDING, asdict(request))
                return job.carry_on(opened, "tune")


class TuneJob:
    """A finished search that has been found fit to be tuned on this machine."""

    def __init__(self, context: CommandContext, run: Run) -> None:
        winner, request = _winner(run), run.request
        assert isinstance(request, SearchRequest)  # It has a winner.
        for kind, name in ("state", winner.StatList), ("reward", winner.RewList), ("algorithm", winner.AlgList):
            context.components.locate(kind, name)
        self._context, self._setup = context, TrialSetup.load(context, request, run.folder)
        models = preflight.models([winner.StatList], request.space.bert_model)
        self._checks = preflight.require(context, run.folder, self._setup.programs_for_workers(), models)

    def carry_on(self, run: Run, verb: str) -> Tuning:
        """Do what is left of the pending `tune` command. `verb` is the command that the user gave."""
        request = TuneRequest(**run.journal.recall(PENDING))
        preflight.record(run, self._context, self._checks, verb, request.seed, tune=asdict(request))
        deadline = run.start_clock(f"tune {request.round}", self._context.began) + seconds(request.budget)
        with TrialRunner(run, self._setup, self._context) as runner:
            tuning = tune_winner(runner, request, deadline)
        run.journal.remember(PENDING, None)
        return tuning


def _winner(run: Run) -> Combination:
    with interpreting(file := run.folder / leaderboard.FILE):
        return Combination(**read_json(file, "finished search", leaderboard.FORMAT)["winner"])

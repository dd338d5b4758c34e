"""The whole job: search, tune and deploy, in one run folder and one Ray."""

import contextlib
import math
import os
import time
from dataclasses import replace
from pathlib import Path
from typing import Any

from supersonic.commands.deploy import require_one, test_programs
from supersonic.commands.search import SearchJob, read_arguments
from supersonic.deploy.batch import Batch, SearchLimits
from supersonic.deploy.context import CommandContext, open_context
from supersonic.deploy.preparing import prepare
from supersonic.policy_definition.programs import Names, listed
from supersonic.protocol import BadInput
from supersonic.report.writing import reported
from supersonic.search import leaderboard
from supersonic.search.combinations import find_winner
from supersonic.search.tuning import tune_winner
from supersonic.storage.request import MethodChoice, SearchRequest, TuneRequest, seconds
from supersonic.storage.result import Result
from supersonic.storage.run import Run, check_free

SEARCH_SHARE = 0.68
TUNE_SHARE = 0.17
LEAST_DEPLOY_SECONDS = 5.0
"""Each program gets at least this long, however late the stages before it ended."""


def run(
    task: str,
    programs: Names | None = None,
    *,
    out: str | os.PathLike[str],
    test: Names | None = None,
    tune_trials: int | None = None,
    **keywords: Any,
) -> Result:
    """Search and tune on `programs`, and deploy the client on `test`. The other keywords are those of `search`.

    Without `test` it deploys on the programs that were given, and marks those that it trained on as seen. With
    neither, it deploys on the task's test benchmarks.
    """
    request, execution, components = read_arguments("run", task, programs, keywords)
    request = replace(request, test=listed(test), tune_trials=tune_trials)
    check_free(Path(out))
    with open_context(request.task, execution, components) as context:
        job = RunJob(context, request, Path(out))
        with reported(Run.create(Path(out), job.request)) as current:
            return job.carry_on(current, "run")


class RunJob:
    """A whole job whose input has been checked. Making one writes nothing, and does not start Ray."""

    def __init__(self, context: CommandContext, request: SearchRequest, out: Path) -> None:
        self._context, evaluator = context, context.evaluator
        self._tests = test_programs(evaluator.description, request.test or request.programs)
        require_one(evaluator, self._tests)
        held_out: set[str] = set()
        for program in self._tests if request.test else ():
            with contextlib.suppress(BadInput):  # It fails by itself, at deploy.
                held_out |= evaluator.open(program).digests
        self._search = SearchJob(context, request, out, held_out)
        self.request = self._search.request

    def carry_on(self, run: Run, verb: str) -> Result:
        """Do the stages that are left. `verb` is the command that the user gave."""
        context, effort = self._context, self.request.effort
        began, total = run.start_clock("run", context.began), seconds(self.request.budget)
        with self._search.runner(run, verb, began + total * SEARCH_SHARE) as runner:
            if not (run.folder / leaderboard.FILE).exists():
                find_winner(runner, began + total * SEARCH_SHARE)
            if not run.journal.recall("tuned"):
                tuning = TuneRequest(self.request.tune_trials, seed=effort.seed)
                tune_winner(runner, tuning, began + total * (SEARCH_SHARE + TUNE_SHARE))
                run.journal.remember("tuned", True)
        method = prepare(context.evaluator, MethodChoice(client={"folder": str(run.client)}), context.components)
        each = max((began + total - time.time()) / math.ceil(len(self._tests) / context.jobs), LEAST_DEPLOY_SECONDS)
        evals = method.usual_evals if effort.evals is None else effort.evals
        limits = SearchLimits(evals, run.journal.remember_once("seconds to deploy", each), effort.seed)
        return Batch(run, context, method, limits).deploy(self._tests)

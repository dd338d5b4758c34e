"""The whole job: search, tune and deploy, in one run folder and one Ray."""

import math
import os
import time
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from supersonic.environment.evaluator import Evaluator
from supersonic.policy_definition.policy_define import SuperOptimizer
from supersonic.policy_definition.programs import Names, listed
from supersonic.protocol import BadInput, Program
from supersonic.report.progress import Progress
from supersonic.runs.result import Result
from supersonic.runs.run import Run, check_free
from supersonic.stages import deploy, tune
from supersonic.stages.launcher import local_ray
from supersonic.stages.options import Duration, check_counts, job_count, seconds, task_spec
from supersonic.stages.search import Effort, Search

SEARCH_SHARE = 0.68
TUNE_SHARE = 0.17
LEAST_DEPLOY_SECONDS = 5.0
"""For each program, however late the stages before it ended."""


def run(
    task: str,
    programs: Names | None = None,
    *,
    out: str | os.PathLike[str],
    test: Names | None = None,
    policy: SuperOptimizer | None = None,
    budget: Duration = None,
    trials: int | None = None,
    tune_trials: int | None = None,
    strategy: str | None = None,
    survey: int | None = None,
    validation: int | None = None,
    steps: int | None = None,
    evals: int | None = None,
    seed: int = 0,
    jobs: int | None = None,
    progress: bool = True,
    **options: Any,
) -> Result:
    """Search and tune on `programs`, as `search` and `tune` do, and deploy the client on `test`.

    Without `test` it deploys on the programs that were given, and marks those it trained on as seen; with
    neither, on the task's test benchmarks.
    """
    began, total = time.time(), seconds(budget)
    check_counts(jobs=jobs, tune_trials=tune_trials)
    effort = Effort.of(
        strategy, trials=trials, survey=survey, validation=validation, steps=steps, evals=evals, seed=seed
    )
    check_free(Path(out))
    with Evaluator(task_spec(task, options)) as evaluator, Progress(progress) as bars:
        own = listed(programs) or listed(getattr(policy, "datapath", None))
        tests = deploy.test_programs(evaluator.description, listed(test) or own)
        deploy.require_one(evaluator, tests)
        held_out = _digests(evaluator, tests) if test else set()
        plan = Search(evaluator, listed(programs), policy, effort, job_count(jobs), bars, held_out)
        request = plan.request("run", budget, test=listed(test), tune_trials=tune_trials)
        with Run.create(Path(out), request).working() as current:
            brief = plan.survey(current, began + total * SEARCH_SHARE)
            with local_ray(plan.jobs) as scratch:
                from supersonic.stages.tournament import Tournament

                tournament = Tournament(current, brief, scratch, plan.jobs, bars)
                plan.play(current, tournament, brief, began + total * SEARCH_SHARE)
                deadline = began + total * (SEARCH_SHARE + TUNE_SHARE)
                tune.play(current, tournament, brief, tune_trials or tune.TRIALS, seed, deadline)
            guide = deploy.prepare(evaluator, "client", current.client, None, brief.components, seed)
            each = max((began + total - time.time()) / math.ceil(len(tests) / plan.jobs), LEAST_DEPLOY_SECONDS)
            return deploy.deploy_all(current, evaluator, tests, guide, effort.evals, each, seed, plan.jobs, bars)


def _digests(evaluator: Evaluator, programs: Sequence[Program]) -> set[str]:
    found = set()
    for program in programs:
        try:
            found |= evaluator.open(program).digests
        except BadInput:
            continue  # It fails alone, at deploy.
    return found

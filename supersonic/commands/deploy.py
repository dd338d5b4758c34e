"""Deploy: optimise programs with a saved client or a plain method. It needs no Ray, and torch only for Bert."""

import math
import os
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from supersonic.commands import preflight
from supersonic.deploy.batch import Batch, SearchLimits
from supersonic.deploy.context import CommandContext, Execution, open_context
from supersonic.deploy.preparing import METHODS, PLAIN, prepare, warn_of_withdrawn
from supersonic.environment.evaluator import Evaluator
from supersonic.learning.components import Components
from supersonic.policy_definition.programs import Names, find, listed
from supersonic.protocol import BadInput, Description, MachineFault, NothingToTune, Program, SuperSonicError
from supersonic.protocol.connection import task_spec
from supersonic.protocol.errors import choose
from supersonic.report.writing import reported
from supersonic.storage.provenance import provenance
from supersonic.storage.request import DeployRequest, Duration, seconds
from supersonic.storage.result import Result
from supersonic.storage.run import Run, check_free


def deploy(
    task: str,
    programs: Names | None = None,
    *,
    out: str | os.PathLike[str],
    client: str | os.PathLike[str] | None = None,
    method: str | None = None,
    actions: str | None = None,
    evals: int | None = None,
    budget: Duration = None,
    seed: int = 0,
    jobs: int | None = None,
    components: Sequence[Callable[..., Any]] = (),
    progress: bool = True,
    **options: Any,
) -> Result:
    """Optimise each program, and write its artifacts and result.json into `out`.

    `evals` and `budget` are for each program; with neither, it gets 30 evaluations. With `evals=0` the policy
    decides with no search. With no programs, it takes the task's test benchmarks. `components` are your own functions
    that the client was trained with. Other keywords are the task's options.
    """
    request = DeployRequest(
        task=task_spec(task, options),
        programs=listed(programs),
        client={"folder": os.fspath(client)} if client else None,
        method=choose("method", method or "client", METHODS),
        actions=actions,
        evals=evals,
        budget=budget,
        seed=seed,
    )
    if client and request.method in PLAIN:
        raise BadInput(f"--method {request.method} uses no client: give one of --client and --method")
    check_free(Path(out))
    with open_context(request.task, Execution(jobs, progress=progress), Components.of(components)) as context:
        job = DeployJob(context, request, Path(out))
        warn_of_withdrawn(context.progress, job.method)
        with reported(Run.create(Path(out), job.request)) as run:
            return job.carry_on(run, "deploy")


class DeployJob:
    """A deploy whose input has been checked. Making one writes nothing, so bad input leaves no folder behind."""

    def __init__(self, context: CommandContext, request: DeployRequest, out: Path) -> None:
        self._context, evaluator = context, context.evaluator
        self._programs = test_programs(evaluator.description, request.programs)
        self.method = prepare(evaluator, request, context.components)
        if shipped := require_one(evaluator, self._programs):
            self.method = prepare(evaluator, request, context.components, shipped)
        models = [preflight.model(self.method.bert_model, required=True)] if self.method.bert_model else []
        self._checks = preflight.require(context, out, self._programs, models)
        facts = provenance(evaluator.description)
        self.request = replace(
            request, client=self.method.client, actions=self.method.action_set.name, provenance=facts
        )

    def carry_on(self, run: Run, verb: str) -> Result:
        """Deploy on each program that the run has no result for. `verb` is the command that the user gave."""
        request = self.request
        preflight.record(run, self._context, self._checks, verb, request.seed)
        usual = math.inf if request.budget else self.method.usual_evals
        evals = usual if request.evals is None else request.evals
        limits = SearchLimits(evals, seconds(request.budget), request.seed)
        return Batch(run, self._context, self.method, limits).deploy(self._programs)


def test_programs(description: Description, names: Sequence[str]) -> list[Program]:
    """Find the programs that the user named, or else the task's test benchmarks."""
    if names:
        return find(names, description.suffixes, description.benchmarks)
    programs = [each for each in description.benchmarks if each.split == "test"]
    if not programs:
        raise BadInput(f"task '{description.name}' has no test benchmarks: name the programs to deploy on")
    return programs


def require_one(evaluator: Evaluator, programs: Sequence[Program]) -> str:
    """Return the client that the first program to open asks for, if any.

    Raise if some programs fail to open and none opens. That is bad input, and not a run with failures.
    """
    errors = []
    for program in programs:
        try:
            return evaluator.open(program).opened.client
        except NothingToTune:
            continue
        except MachineFault:
            raise
        except SuperSonicError as error:
            errors.append(error)
    if errors:
        others = f" ({len(errors) - 1} more programs fail too)" if errors[1:] else ""
        raise type(errors[0])(f"{errors[0]}{others}")
    return ""

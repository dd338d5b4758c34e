"""Search: survey the training programs, try the combinations, and name the winner."""

import os
from collections.abc import Collection
from dataclasses import replace
from pathlib import Path
from typing import Any

from supersonic.commands import preflight
from supersonic.deploy.context import CommandContext, Execution, open_context
from supersonic.learning.client import Client
from supersonic.learning.components import Components
from supersonic.policy_definition.policy_define import SuperOptimizer
from supersonic.policy_definition.programs import Names, listed
from supersonic.protocol import BadInput
from supersonic.protocol.connection import task_spec
from supersonic.protocol.errors import choose
from supersonic.report.writing import reported
from supersonic.search import survey
from supersonic.search.combinations import distinct_states, find_winner
from supersonic.search.dividing import divide
from supersonic.search.leaderboard import Leaderboard
from supersonic.search.runner import TrialRunner
from supersonic.search.setup import TrialSetup
from supersonic.search.strategies import STRATEGIES
from supersonic.storage.provenance import provenance
from supersonic.storage.request import Effort, SearchRequest, SearchSpace, seconds, take_fields
from supersonic.storage.run import Run, check_free


def search(task: str, programs: Names | None = None, *, out: str | os.PathLike[str], **keywords: Any) -> Leaderboard:
    """Find the combination that suits the task, and save its client in `out`/client.

    With no programs, it takes the search space's `datapath`, or else the task's benchmarks. The keywords are:

    - `policy`: the search space, as a `SuperOptimizer`.
    - `budget`: the time for the whole command, such as "10m".
    - `trials`: how many combinations to try (default: all), and `strategy`: how the next is chosen.
    - `survey`: the evaluations that all trials learn from, and `training`: the programs that they are spread over.
    - `client`: an earlier client, whose learned start the survey goes on from.
    - `steps`: the length of each trial's training.
    - `validation`: how many programs score a trial, and `evals`: the evaluations that each of those gets.
    - `seed`, `jobs`, `progress`, and `ray_address`: a cluster to run the trials on.

    Any other keyword is an option of the task.
    """
    request, execution, components = read_arguments("search", task, programs, keywords)
    check_free(Path(out))
    with open_context(request.task, execution, components) as context:
        job = SearchJob(context, request, Path(out))
        with reported(Run.create(Path(out), job.request)) as run:
            return job.carry_on(run, "search")


def read_arguments(
    command: str, task: str, programs: Names | None, keywords: dict[str, Any]
) -> tuple[SearchRequest, Execution, Components]:
    """Sort the keywords of `search` and `run` into settings objects, and check them. The rest are the task's."""
    effort, execution = take_fields(Effort, keywords), take_fields(Execution, keywords)
    space, budget = keywords.pop("policy", None) or SuperOptimizer(), keywords.pop("budget", None)
    if not isinstance(space, SuperOptimizer):
        raise BadInput(f"policy must be a SuperOptimizer, not {space!r}")
    earlier = Client.load(Path(folder)) if (folder := keywords.pop("client", None)) else None
    request = SearchRequest(
        command=command,
        task=task_spec(task, keywords),
        programs=listed(programs) or listed(space.datapath),
        space=SearchSpace.from_json(vars(space)),
        effort=replace(effort, strategy=choose("strategy", effort.strategy, STRATEGIES)),
        budget=budget,
    )
    if earlier:
        request = replace(request, start=earlier.start, seen=earlier.training)
    return request, execution, space.components


class SearchJob:
    """A search whose input has been checked. Making one writes nothing, and does not start Ray."""

    def __init__(
        self, context: CommandContext, request: SearchRequest, out: Path, held_out: Collection[str] = ()
    ) -> None:
        """`held_out` are the digests of test programs, which must not be trained on."""
        description, space = context.evaluator.description, request.space
        self.request = replace(request, provenance=request.provenance or provenance(description))
        self._context, offered = context, {name for each in description.action_sets for name in each.actions}
        if request.start and offered.isdisjoint(request.start):
            raise BadInput(f"the start of --client has no action of task '{description.name}': it is for another task")
        if (out / survey.FILE).exists():
            self._setup = TrialSetup.load(context, self.request, out)
            programs = self._setup.programs_for_workers()
        else:  # An interrupted survey starts again, and the store answers what it had measured.
            self._setup = TrialSetup.of(context, self.request, divide(context, self.request, held_out))
            programs = [each.program for each in self._setup.survey.subjects.values()]
        measured = next(iter(self._setup.survey.subjects.values())).opened.baseline.costs
        if "weight" in space.rewards and measured and not any(map(space.weights.get, measured)):
            raise BadInput(f"task '{description.name}' measures {', '.join(measured)}, and none of that has a weight")
        if left_out := distinct_states(description, self._setup)[1]:
            context.progress.say(left_out)
        self._checks = preflight.require(context, out, programs, preflight.models(space.states, space.bert_model))

    def carry_on(self, run: Run, verb: str) -> Leaderboard:
        """Do what is left of the search. `verb` is the command that the user gave."""
        deadline = run.start_clock("search", self._context.began) + seconds(self.request.budget)
        with self.runner(run, verb, deadline) as runner:
            return find_winner(runner, deadline)

    def runner(self, run: Run, verb: str, deadline: float) -> TrialRunner:
        """Record the checks, make the survey unless the run has one, and return the runner of its trials."""
        context, setup = self._context, self._setup
        preflight.record(run, context, self._checks, verb, self.request.effort.seed)
        if not setup.survey.experience:
            setup = TrialSetup.of(context, self.request, setup.survey.collect(run, context, self.request, deadline))
        return TrialRunner(run, setup, context)

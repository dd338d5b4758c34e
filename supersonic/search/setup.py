"""What all the trials of a run share. It is fixed before the first trial, and sent to every worker."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Self

from supersonic.deploy.context import CommandContext
from supersonic.learning.client import Client
from supersonic.learning.components import Components
from supersonic.protocol import BadInput, Program, registry
from supersonic.protocol.errors import some
from supersonic.search.ray.program_files import ProgramFiles
from supersonic.search.survey import VALIDATION, Survey
from supersonic.storage.journal import Trial
from supersonic.storage.redaction import Redactor
from supersonic.storage.request import SearchRequest

SCORING_EVALS = 4
"""What a trial gets for each program. Clients differ most at first, and scoring is dear."""
STEPS, WALK_STEPS = 16_000, 32_000
"""A walk on the task itself starts from no prior, and needs more steps to find out what follows each action."""


@dataclass(frozen=True)
class TrialSetup:
    request: SearchRequest
    survey: Survey
    components: Components
    steps: int
    """The training steps of a whole trial."""
    evals: int
    """The evaluations that a trial gets for each validation program."""
    cache: Path | None
    """The folder of the evaluation store. It is `None` on a cluster, where each node has its own."""
    files: ProgramFiles | None = None

    @classmethod
    def of(cls, context: CommandContext, request: SearchRequest, survey: Survey) -> Self:
        description = context.evaluator.description
        real_walks = any(each.cheap and description.action_set(name).walk for name, each in survey.experience.items())
        steps = request.effort.steps or (WALK_STEPS if real_walks else STEPS)
        evals = SCORING_EVALS if request.effort.evals is None else max(request.effort.evals, 1)
        return cls(request, survey, context.components, steps, evals, context.evaluator.store.folder)

    @classmethod
    def load(cls, context: CommandContext, request: SearchRequest, folder: Path) -> Self:
        """Read the survey that an earlier command made, and check that the task and the programs still match it."""
        setup, evaluator = cls.of(context, request, Survey.load(folder)), context.evaluator
        if withdrawn := sorted(setup.survey.actions() & evaluator.description.withdrawn.keys()):
            raise BadInput(f"the run's survey has actions that are now withdrawn ({some(withdrawn, 5)}): search again")
        for program in setup.programs_for_workers():
            if evaluator.open(replace(program, digest="")).opened.digest != program.digest:
                raise BadInput(f"{program.name} has changed since the search: search again")
        return setup

    def validation(self, fold: int) -> tuple[str, ...]:
        """Return the digests of the programs that score a fold's trials. A cheap task can afford more of them."""
        cheap = all(each.cheap for each in self.survey.experience.values())
        return self.survey.folds[fold].validation[: self.request.effort.validation or (None if cheap else VALIDATION)]

    def programs_for_workers(self) -> list[Program]:
        """Return the programs that score trials, and those that trials train on with real evaluations."""
        digests = [digest for fold in range(len(self.survey.folds)) for digest in self.validation(fold)]
        if any(each.cheap for each in self.survey.experience.values()):
            digests += self.survey.subjects
        return [self.survey.subjects[digest].program for digest in dict.fromkeys(digests)]

    def for_cluster(self) -> Self:
        task = self.request.task
        own = [Program("task", task.task.rpartition(":")[0])] if registry.is_file(task.task) else []
        files = ProgramFiles.of([*self.programs_for_workers(), *own], task.directory)
        return replace(self, cache=None, files=files)

    def with_provenance(self, client: Client, trial: Trial) -> Client:
        """Record where a trial's client came from. All the run's programs helped to choose it, so count as seen."""
        asked = {
            name: value for name, value in self.request.to_json().items() if name not in ("task", "provenance", "seen")
        }
        facts = {**self.request.provenance, **asked, "stage": trial.stage, "validation": trial.score}
        facts["toolchain"] = Redactor(self.request.task.settings.values())(facts["toolchain"])
        training = {digest: each.program.name for digest, each in self.survey.subjects.items()}
        return replace(client, training={**self.request.seen, **training}, provenance=facts)

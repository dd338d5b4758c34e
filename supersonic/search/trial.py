"""One trial, as a Ray Tune worker runs it: train a client, and score it on real programs."""

import errno
import functools
import math
import statistics
import time
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from supersonic.deploy import guided, optimise
from supersonic.deploy.monitor import rates
from supersonic.environment.evaluator import UNJUDGED
from supersonic.environment.problem import Budget, RealProblem, TrainingProblem
from supersonic.learning.algorithms.base import fitted_knobs, packed, unpack
from supersonic.learning.client import Client
from supersonic.learning.components import Components
from supersonic.learning.models.policy import Policy
from supersonic.learning.training.knobs import Knob, Settings, defaults
from supersonic.learning.training.practice import CAUTION, NOISE, Practice, horizon
from supersonic.learning.training.review import Review
from supersonic.protocol import ActionSet, MachineFault, SuperSonicError
from supersonic.search.worker import Worker
from supersonic.storage.journal import Evaluation
from supersonic.storage.request import Combination

REWARD = "reward_"
SLICE_STEPS = 10_000
"""At most this many training steps lie between two checkpoints."""
CONTAMINATED = 0.05
"""A trial is contaminated if the machine fails more than this share of the evaluations of any one scoring."""
_MACHINE = (errno.ENOSPC, errno.EDQUOT, errno.EIO, errno.EMFILE, errno.ENFILE, errno.ENOMEM)


@dataclass(frozen=True)
class Proposal:
    """What a trial is to train and where it is scored. All else is in the `TrialSetup`."""

    combination: Combination
    seed: int
    fold: int = 0
    settings: Settings = field(default_factory=dict)


@dataclass(frozen=True)
class Report:
    """A trial after one slice of its training: a client, which may have been scored, or why there is none."""

    client: Client | None = None
    training: bytes = b""
    step: int = 0
    ratios: tuple[float, ...] = ()
    error: str = ""
    machine_fault: bool = False
    figures: Mapping[str, float] = field(default_factory=dict)
    counts: Mapping[str, int] = field(default_factory=dict)
    evaluations: Sequence[Evaluation] = ()

    @property
    def score(self) -> float:
        return statistics.geometric_mean(self.ratios) if self.ratios else 0.0

    @property
    def unjudged(self) -> Counter[str]:
        return causes(self.counts)

    @classmethod
    def of_error(cls, error: Exception, worker: Worker | None) -> "Report":
        cause = error.__cause__ or error.__context__
        if isinstance(cause, SuperSonicError) and not isinstance(error, SuperSonicError):
            error = cause  # RLlib wraps what an environment raises.
        machine_fault = isinstance(error, MachineFault) or (isinstance(error, OSError) and error.errno in _MACHINE)
        report = cls(
            error=str(error) if isinstance(error, SuperSonicError) else repr(error), machine_fault=machine_fault
        )
        if worker:
            return replace(report, counts=worker.evaluator.take_counts(), evaluations=worker.evaluator.take_log())
        return report


def causes(counts: Mapping[str, int]) -> Counter[str]:
    """Pick from an evaluator's counts those of the calls that the machine failed, by cause."""
    return Counter({name.removeprefix(UNJUDGED): n for name, n in counts.items() if name.startswith(UNJUDGED)})


def unjudged_share(unjudged: int, evaluations: int) -> float:
    return unjudged / max(unjudged + evaluations, 1)


def slices(steps: int, rungs: Sequence[float]) -> tuple[float, ...]:
    """Return the shares of its training at which a trial reports. It is scored at those that are rungs."""
    count = 4 * math.ceil(steps / (4 * SLICE_STEPS))
    return tuple(sorted({*rungs, *((each + 1) / count for each in range(count))}))


def knobs(components: Components, combination: Combination, action_set: ActionSet) -> dict[str, Knob]:
    """Return the hyper-parameter space of a combination: its algorithm's, its reward's and its practice's."""
    space = fitted_knobs(components.algorithm(combination.AlgList).knobs, horizon(action_set))
    space |= {REWARD + name: knob for name, knob in components.reward(combination.RewList).knobs.items()}
    if components.state(combination.StatList).of_program and not horizon(action_set):
        space["noise"] = NOISE  # In a walk, noise would hide the position, which the policy needs.
    return space if action_set.walk or action_set.searches else space | {"caution": CAUTION}


class Training:
    """The training of one trial, which goes on slice by slice."""

    def __init__(self, worker: Worker, proposal: Proposal, checkpoint: bytes = b"") -> None:
        self._worker, self._proposal, self._times = worker, proposal, Counter[str]()
        self._clock = time.monotonic()
        setup, combination = worker.setup, proposal.combination
        self._action_set = worker.evaluator.description.action_set(combination.ActList)
        self._settings = defaults(knobs(setup.components, combination, self._action_set)) | dict(proposal.settings)
        self._time_step("import_ms")

        outcomes = worker.outcomes(combination.StatList, proposal.fold, self._action_set.name)
        self._programs = setup.survey.folds[proposal.fold].training
        self._time_step("state_ms")

        reward = setup.components.reward(combination.RewList)
        own = {name: self._settings[REWARD + name] for name in reward.knobs}
        self._practice = Practice(
            outcomes,
            functools.partial(reward.function, **reward.arguments(own, setup.request.space.weights)),
            self._settings.get("noise", 0.0),
            self._settings.get("caution", 0.0),
            self._new_problem if outcomes.experience.cheap else None,
        )
        self._algorithm = setup.components.algorithm(combination.AlgList)(self._practice, self._settings, proposal.seed)
        if checkpoint:
            unpack(self._algorithm, checkpoint)

    def advance(self, share: float, scored: bool) -> Report:
        """Train until a share of the steps is done, and maybe score the client exactly as deploy would run it."""
        algorithm, before, until = self._algorithm, self._algorithm.steps, round(share * self._worker.setup.steps)
        algorithm.rng = np.random.default_rng([self._proposal.seed, until])  # So a checkpoint need not hold it.
        algorithm.train(until)
        network, seconds = algorithm.export(), self._time_step("training_ms")
        if not np.isfinite(network.flat()).all():
            raise SuperSonicError("training diverged: the weights are not finite")
        review, worker = Review(self._practice, network, self._algorithm.memorises), self._worker
        client = review.client(
            worker.evaluator.description, self._proposal.combination, self._settings, worker.setup.evals
        )
        figures = {f"losses/{name}": value for name, value in algorithm.losses.items() if math.isfinite(value)}
        figures |= {"steps_per_second": (algorithm.steps - before) / seconds} | review.figures()
        report = Report(client, packed(algorithm), algorithm.steps, figures=figures)
        self._time_step("snapshot_ms")
        report = self._scored(report, client) if scored else report
        times, self._times = self._times, Counter()
        return replace(report, counts=times + Counter(report.counts))

    def close(self) -> None:
        self._algorithm.close()

    def _new_problem(self, rng: np.random.Generator) -> RealProblem:
        subject = self._worker.subject(self._programs[rng.integers(len(self._programs))])
        return TrainingProblem(self._worker.evaluator, subject, self._action_set, Budget())

    def _scored(self, report: Report, client: Client) -> Report:
        worker, evaluator, proposal = self._worker, self._worker.evaluator, self._proposal
        method, budget = (
            guided.by_client(client, Policy(self._practice.encoder, client.network)),
            Budget(client.horizon),
        )
        problems = [
            optimise.explore(evaluator, subject, self._action_set, method, budget, proposal.seed)
            for subject in map(worker.subject, worker.setup.validation(proposal.fold))
        ]
        ratios = tuple(map(optimise.score, problems))
        counts, log = evaluator.take_counts(), evaluator.take_log()
        if (share := unjudged_share(counts["unjudged"], counts["evaluations"])) > CONTAMINATED:
            error = f"the machine failed {share:.0%} of its evaluations ({', '.join(causes(counts))})"
            return Report(error=error, machine_fault=True, counts=counts, evaluations=log)
        figures = {**report.figures, **rates(counts, self._time_step("scoring_ms"))}
        figures["validation"] = statistics.geometric_mean(ratios)
        figures["no_search"] = statistics.geometric_mean(map(optimise.first_gain, problems))
        return replace(report, ratios=ratios, figures=figures, counts=counts, evaluations=log)

    def _time_step(self, name: str) -> float:
        """Add the time since the last call to the count `name`, and return it in seconds."""
        before, self._clock = self._clock, time.monotonic()
        self._times[name] += round(1000 * (self._clock - before))
        return self._clock - before

"""One trial, as a Ray Tune worker runs it: train a client, and score it on real programs."""

import errno
import functools
import math
import statistics
import time
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from supersonic.deploy import methods, optimise
from supersonic.deploy.monitor import rates
from supersonic.environment.encoder import Encoder
from supersonic.environment.episode import Episode
from supersonic.environment.evaluator import UNJUDGED
from supersonic.environment.problem import Budget, TrainingProblem
from supersonic.learning.algorithms.base import default_settings, packed, unpack
from supersonic.learning.client import Client
from supersonic.learning.components import Components
from supersonic.learning.models.scorer import Policy
from supersonic.learning.training.knobs import Knob, Settings
from supersonic.learning.training.practice import NOISE, Practice
from supersonic.protocol import MachineFault, SuperSonicError
from supersonic.search.worker import Worker
from supersonic.storage.journal import Evaluation
from supersonic.storage.request import Combination

REWARD = "reward_"
SLICE_STEPS = 5000
"""At most this many training steps lie between two checkpoints."""
CONTAMINATED = 0.05
"""A trial is contaminated if the machine fails more than this share of the evaluations of any one scoring."""
SHOWN_EPISODES = 8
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


def knobs(components: Components, combination: Combination) -> dict[str, Knob]:
    """Return the hyper-parameter space of a combination: its algorithm's, its reward's and its state's."""
    space = dict(components.algorithm(combination.AlgList).knobs)
    space |= {REWARD + name: knob for name, knob in components.reward(combination.RewList).knobs.items()}
    return space | ({"noise": NOISE} if components.state(combination.StatList).of_program else {})


class Training:
    """The training of one trial, which goes on slice by slice."""

    def __init__(self, worker: Worker, proposal: Proposal, checkpoint: bytes = b"") -> None:
        self._worker, self._proposal, self._times = worker, proposal, Counter[str]()
        self._clock = time.monotonic()
        setup, combination = worker.setup, proposal.combination
        self._fold = setup.survey.folds[proposal.fold]
        self._action_set = worker.evaluator.description.action_set(combination.ActList)
        self._experience = setup.survey.experience[self._action_set.name].only(self._fold.training)
        defaults = default_settings(knobs(setup.components, combination), self._action_set.walk)
        self._settings = {**defaults, **proposal.settings}
        self._time_step("import_ms")

        self._inputs, self._effects = worker.fitted(combination.StatList, proposal.fold, self._action_set.name)
        self._state, self._start = self._inputs.state, self._experience.start(self._action_set)
        self._programs = self._experience.programs
        self._time_step("state_ms")

        reward = setup.components.reward(combination.RewList)
        self._arguments = reward.arguments(
            {name: self._settings[REWARD + name] for name in reward.knobs}, setup.request.space.weights
        )
        self._practice = Practice(
            self._experience,
            self._effects,
            Encoder(self._inputs, self._experience.client_order(self._action_set), setup.evals),
            self._action_set.walk,
            functools.partial(reward.function, **self._arguments),
            self._settings.get("noise", 0.0),
            self._real_episode if self._experience.cheap else None,
        )
        self._algorithm = setup.components.algorithm(combination.AlgList)(self._practice, self._settings, proposal.seed)
        if checkpoint:
            unpack(self._algorithm, checkpoint)

    def advance(self, share: float, scored: bool) -> Report:
        """Train until a share of the steps is done, and maybe score the client exactly as deploy would run it."""
        algorithm, before, until = self._algorithm, self._algorithm.steps, round(share * self._worker.setup.steps)
        algorithm.rng = np.random.default_rng([self._proposal.seed, until])  # So a checkpoint need not hold it.
        algorithm.train(until)
        client, seconds = self._client(), self._time_step("training_ms")
        figures = {f"losses/{name}": value for name, value in algorithm.losses.items() if math.isfinite(value)}
        figures |= {"steps_per_second": (algorithm.steps - before) / seconds} | self._behaviour_figures(client.policy)
        report = Report(client, packed(algorithm), algorithm.steps, figures=figures)
        self._time_step("snapshot_ms")
        report = self._scored(report, client) if scored else report
        times, self._times = self._times, Counter()
        return replace(report, counts=times + Counter(report.counts))

    def close(self) -> None:
        self._algorithm.close()

    def _real_episode(self, rng: np.random.Generator, budget: int) -> Episode:
        """Begin an episode on the task itself, at the learned start or else at the task's."""
        subject = self._worker.subject(self._programs[rng.integers(len(self._programs))])
        practice, seed = self._practice, [int(rng.integers(2**63))]
        problem = TrainingProblem(
            self._worker.evaluator, subject, self._action_set, Budget(), practice.actions, seed=seed
        )
        problem.slots = practice.encoder.slots
        for start in (self._start, ()):
            if (episode := problem.begin(problem.start(start))) and episode.mask.any():
                return replace(episode, left=budget)
        raise SuperSonicError(f"the start candidate of {subject.program.name} fails, or has no open action")

    def _scored(self, report: Report, client: Client) -> Report:
        worker, evaluator = self._worker, self._worker.evaluator
        method = methods.guided(client, self._state, self._action_set, worker.setup.components)
        budget = Budget(worker.setup.evals)
        ratios = tuple(
            optimise.explore(evaluator, subject, self._action_set, method, budget, self._proposal.seed).best
            for subject in map(worker.subject, self._fold.validation)
        )
        counts, log = evaluator.take_counts(), evaluator.take_log()
        if (share := unjudged_share(counts["unjudged"], counts["evaluations"])) > CONTAMINATED:
            error = f"the machine failed {share:.0%} of its evaluations ({', '.join(causes(counts))})"
            return Report(error=error, machine_fault=True, counts=counts, evaluations=log)
        figures = {**report.figures, **rates(counts, self._time_step("scoring_ms"))}
        figures["validation"] = statistics.geometric_mean(ratios)
        return replace(report, ratios=ratios, figures=figures, counts=counts, evaluations=log)

    def _behaviour_figures(self, policy: Policy) -> dict[str, float]:
        """Return the mean reward and each action's share, over practice episodes that are the same every time."""
        env = self._practice.environment(np.random.default_rng(0))
        total, taken = 0.0, Counter[str]()
        for _ in range(SHOWN_EPISODES):
            observation, _ = env.reset()
            while not env.episode.over:
                action = policy.act(observation)
                taken[env.episode.option(action).action] += 1
                observation, reward, *_ = env.step(action)
                total += reward
        shares = {f"actions/{name}": count / taken.total() for name, count in taken.items()}
        return {"reward": float(total) / SHOWN_EPISODES, **shares}

    def _client(self) -> Client:
        policy = self._algorithm.export()
        if not all(np.isfinite(array).all() for array in policy.arrays().values()):
            raise SuperSonicError("training diverged: the weights are not finite")
        setup, description = self._worker.setup, self._worker.evaluator.description
        rewarder = self._practice.rewarder
        reward: dict[str, Any] = {"arguments": self._arguments, "neutral": rewarder.neutral, "scale": rewarder.scale}
        return Client(
            task=description.name,
            combination=self._proposal.combination,
            settings=self._settings,
            actions=self._practice.actions,
            starts=(self._start,) if self._start else (),
            ranking=self._effects.actions,
            horizon=setup.evals,
            features=description.features,
            reward=reward,
            state=self._state.fitted,
            policy=policy,
            effects=self._effects,
            choice_features=description.choice_features,
            choice_inputs=self._inputs.arrays,
        )

    def _time_step(self, name: str) -> float:
        """Add the time since the last call to the count `name`, and return it in seconds."""
        before, self._clock = self._clock, time.monotonic()
        self._times[name] += round(1000 * (self._clock - before))
        return self._clock - before

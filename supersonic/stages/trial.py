"""One trial, as a Ray Tune worker runs it: train a client in practice, and score it on real programs."""

import functools
import statistics
import time
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np

from supersonic.environment.evaluator import Evaluator
from supersonic.environment.practice import NOISE, Practice
from supersonic.environment.problem import Budget
from supersonic.policy_definition.components import Components
from supersonic.policy_definition.knobs import Knob, Settings, defaults
from supersonic.policy_definition.policy_define import Combination
from supersonic.policy_definition.states.base import State
from supersonic.protocol import SuperSonicError
from supersonic.protocol.connection import TaskSpec
from supersonic.runs.client import Client
from supersonic.runs.run import Run, Trial
from supersonic.stages import methods, optimise
from supersonic.stages.groundwork import Groundwork

REWARD = "reward_"


@dataclass(frozen=True)
class Brief:
    """What a worker needs for any trial of a run."""

    task: TaskSpec
    cache: Path
    groundwork: Groundwork
    components: Components
    weights: Mapping[str, float]
    bert_model: str
    evals: int
    steps: int

    @classmethod
    def of(cls, run: Run, evaluator: Evaluator, groundwork: Groundwork, components: Components) -> "Brief":
        policy, effort = run.request["policy"], run.request["effort"]
        where = evaluator.connection.spec, evaluator.store.folder
        return cls(
            *where, groundwork, components, policy["weights"], policy["bert_model"], effort["evals"], effort["steps"]
        )

    def save_client(self, run: Run, trial: Trial, client: Client) -> None:
        """Make a trial's client the run's. Every program of the run had a part in choosing it."""
        asked = {name: value for name, value in run.request.items() if name not in ("format", "task", "provenance")}
        facts = run.request["provenance"] | asked | {"stage": trial.stage, "validation": trial.score}
        training = {digest: each.program.name for digest, each in self.groundwork.subjects.items()}
        replace(client, training=training, provenance=facts).save(run.client)


@dataclass(frozen=True)
class Order:
    """What tells one trial from another."""

    combination: Combination
    seed: int
    fold: int = 0
    settings: Settings = field(default_factory=dict)


@dataclass(frozen=True)
class Report:
    """A trial after one rung of its training: a scored client, or why it failed."""

    client: Client | None = None
    ratios: tuple[float, ...] = ()
    error: str = ""
    counts: Mapping[str, int] = field(default_factory=dict)

    @property
    def score(self) -> float:
        return statistics.geometric_mean(self.ratios) if self.ratios else 0.0


def knobs(components: Components, combination: Combination) -> dict[str, Knob]:
    """The hyper-parameter space of a combination: its algorithm's, its reward's and its state's."""
    space = dict(components.algorithm(combination.AlgList).knobs)
    space |= {REWARD + name: knob for name, knob in components.reward(combination.RewList).knobs.items()}
    return space | ({"noise": NOISE} if components.state(combination.StatList).of_program else {})


class Bench:
    """What a worker keeps from trial to trial: its task service, and each state as fitted to each fold."""

    def __init__(self, brief: Brief) -> None:
        self.brief = brief
        self.evaluator = Evaluator(brief.task, brief.cache)
        self.state = functools.cache(self._fit)

    def _fit(self, name: str, programs: tuple[str, ...], action_set: str) -> State:
        groundwork = self.brief.groundwork
        observations = groundwork.experience[action_set].only(programs).observations()
        observations = observations or [groundwork.subjects[digest].opened.observation for digest in programs]
        return self.brief.components.state(name).fit(observations, self.brief.bert_model, self.evaluator.store)


class Training:
    def __init__(self, bench: Bench, order: Order) -> None:
        self._bench, self._order, self._times = bench, order, Counter[str]()
        self._clock = time.monotonic()
        brief, combination = bench.brief, order.combination
        self._fold = brief.groundwork.folds[order.fold]
        self._action_set = bench.evaluator.description.action_set(combination.ActList)
        self._experience = brief.groundwork.experience[self._action_set.name].only(self._fold.training)
        self._settings = defaults(knobs(brief.components, combination)) | dict(order.settings)
        self._lap("import_ms")

        self._programs = tuple(sweep.program for sweep in self._experience.first)
        self._state = bench.state(combination.StatList, self._programs, self._action_set.name)
        self._lap("state_ms")

        reward = brief.components.reward(combination.RewList)
        self._arguments = reward.arguments(
            {name: self._settings[REWARD + name] for name in reward.knobs}, brief.weights
        )
        self._practice = Practice(
            self._experience,
            self._action_set,
            {digest: brief.groundwork.subjects[digest].opened.observation for digest in self._programs},
            self._state,
            functools.partial(reward.function, **self._arguments),
            brief.evals,
            self._settings.get("noise", 0.0),
        )
        self._algorithm = brief.components.algorithm(combination.AlgList)(self._practice, self._settings, order.seed)

    def advance(self, share: float) -> Report:
        """Train until a share of the steps is done, and score the client exactly as deploy would run it."""
        bench = self._bench
        self._algorithm.train(round(share * bench.brief.steps))
        client = self._client()
        self._lap("training_ms")
        method = methods.guided(client, self._state, self._action_set, bench.brief.components)
        budget = Budget(bench.brief.evals)
        ratios = tuple(
            optimise.explore(bench.evaluator, subject, self._action_set, method, budget, self._order.seed).best
            for subject in map(bench.brief.groundwork.subjects.__getitem__, self._fold.validation)
        )
        self._lap("scoring_ms")
        counts, self._times = self._times + bench.evaluator.take_counts(), Counter()
        return Report(client, ratios, counts=counts)

    def close(self) -> None:
        self._algorithm.close()

    def _client(self) -> Client:
        policy = self._algorithm.export()
        if not all(np.isfinite(array).all() for array in policy.arrays().values()):
            raise SuperSonicError("training diverged: the weights are not finite")
        brief, description = self._bench.brief, self._bench.evaluator.description
        start = self._experience.start(self._action_set)
        rewarder = self._practice.rewarder
        reward: dict[str, Any] = {"arguments": self._arguments, "neutral": rewarder.neutral, "scale": rewarder.scale}
        return Client(
            task=description.name,
            combination=self._order.combination,
            settings=self._settings,
            actions=self._practice.actions,
            starts=(start,) if start else (),
            ranking=self._experience.ranking(self._action_set),
            horizon=brief.evals,
            features=description.features,
            reward=reward,
            state=self._state.fitted,
            policy=policy,
        )

    def _lap(self, name: str) -> None:
        now = time.monotonic()
        self._times[name] += round(1000 * (now - self._clock))
        self._clock = now

"""Simulates episodes without a compiler.

The effect model gives the gain of each step, and the survey gives the observation that follows it.
"""

import functools
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from supersonic.environment.encoder import Encoder
from supersonic.environment.episode import Episode, Gain, Key, Place, Vector
from supersonic.learning.models.effects import EFFECTS, EffectModel
from supersonic.learning.training.experience import Experience, Sweep, Transition
from supersonic.protocol import Choice

NEIGHBOURS = 8
DEMONSTRATION_SHARE = 0.25
"""The share of the survey's walks, best first, that serve as demonstrations."""


@dataclass(frozen=True)
class _Candidate:
    """A simulated candidate: a situation that the survey recorded, and the gains drawn on the way to it."""

    sweep: int
    situation: int
    logs: tuple[float, ...] | None
    """The logs of the gains so far, in the metric and then in each cost. `None` if the last step failed."""
    steps: int = 0
    """Makes each step's candidate differ from the last, since an episode does not charge for an unchanged one."""


class Simulation:
    """A model of the task, built from a survey and its effect model, on which algorithms can train."""

    def __init__(self, experience: Experience, model: EffectModel, encoder: Encoder, walk: int) -> None:
        self.actions, self.walk = encoder.actions, walk
        self._experience, self._model, self._encoder, self._sweeps = experience, model, encoder, experience.sweeps
        last = max(each.round for each in self._sweeps)
        self._origins = [at for at, each in enumerate(self._sweeps) if walk or each.round == last]
        measured = [each for each in experience.transitions() if each.ratio and each.costs]
        self.costs = tuple(sorted({name for each in measured for name in each.costs}))
        effects = np.array([each.effect for each in measured])
        ratios = [[each.costs.get(name, 1.0) for name in self.costs] for each in measured]
        logs = np.log(ratios).reshape(len(measured), len(self.costs))
        # Each cost is taken to move in proportion to the metric, plus the action's mean residual.
        self._slopes = effects @ logs / max(effects @ effects, 1e-12)
        rest, names = logs - np.outer(effects, self._slopes), np.array([each.choice.action for each in measured])
        self._mean_residuals = {name: rest[names == name].mean(axis=0) for name in set(names)}
        self._cumulative_chances = functools.lru_cache(4096)(self._predict)
        self._place = functools.lru_cache(4096)(self._make_place)
        self._successors = functools.lru_cache(1 << 16)(self._nearest_successors)
        self._uses = functools.cache(self._transitions_of)

    def begin(self, rng: np.random.Generator, budget: int) -> Episode:
        """Start an episode where a random sweep began, with a random sample of its listed choices."""
        sweep = self._origins[rng.integers(len(self._origins))]
        listed = self._sweeps[sweep].choices
        choices = tuple(listed[each] for each in rng.permutation(len(listed))[: self._encoder.slots])
        place = replace(self._place(sweep, 0), choices=choices)
        return Episode.begin(_SimulatedProblem(self, rng), place, self.gain(), budget)

    def step(self, place: Place, key: Key, rng: np.random.Generator) -> Place:
        """Draw the choice's effect from the model. In a walk, also move to a recorded successor situation."""
        here: _Candidate = place.candidate
        listed = next((each for each in place.choices if each.key == key), None)
        cumulative = self._cumulative_chances(here.sweep, here.situation, listed or key[0])
        drawn = int(np.searchsorted(cumulative, rng.random()))
        if drawn == 0 or here.logs is None:  # The first bin is a failure.
            return replace(place, candidate=replace(here, logs=None, steps=here.steps + 1))
        effect = float(EFFECTS[min(drawn, len(EFFECTS) - 1)])
        logs = np.add(here.logs, [effect, *(effect * self._slopes + self._mean_residuals.get(key[0], 0))])
        where = here.sweep, here.situation
        if self.walk and (near := self._successors(*where, key[0])):
            where = near[rng.integers(len(near))]
        after = _Candidate(*where, tuple(logs), here.steps + 1)
        return replace(self._place(*where), candidate=after, choices=place.choices)

    def example(self, rng: np.random.Generator, budget: int) -> Iterator[tuple[Episode, int, Episode]]:
        """Replay a good real episode, without the edits that did not pay.

        Yields the episode before each step, the number of the option taken, and the episode after it.
        """
        at, steps = self._demonstrations[rng.integers(len(self._demonstrations))]
        steps = steps[:budget]
        taken = [each.choice for each in steps if each.choice.site or each.choice.features]
        unique = list({each.key: each for each in (*taken, *self._sweeps[at].choices)}.values())[: self._encoder.slots]
        choices = tuple(unique[each] for each in rng.permutation(len(unique)))
        numbers = {(name, ""): number for number, name in enumerate(self.actions)}
        numbers |= {each.key: len(self.actions) + number for number, each in enumerate(choices)}
        episode = Episode.begin(_SimulatedProblem(self, rng), self._place(at, 0), self.gain(), budget)
        for step in steps:
            before = replace(episode, place=replace(self._place(at, step.before), choices=choices))
            if (number := numbers.get(step.choice.key)) is not None and before.mask[number]:
                ratio = step.ratio or 1.0
                costs = {name: each * step.costs.get(name, ratio) for name, each in before.gain.costs.items()}
                place = replace(self._place(at, step.after), choices=choices)
                episode = before.after(step.choice.key, place, Gain(before.gain.ratio * ratio, costs))
                yield before, number, episode

    @functools.cached_property
    def _demonstrations(self) -> list[tuple[int, Sequence[Transition]]]:
        """The steps to imitate, by sweep number. If nothing ever helped, each sweep's first step stands in."""
        numbered = list(enumerate(self._sweeps))
        if self.walk:
            numbered.sort(key=lambda each: -each[1].ratio)
            count = math.ceil(DEMONSTRATION_SHARE * len(numbered))
            return [(at, _up_to_its_best(each)) for at, each in numbered[:count]]
        paid = [(at, [step for step in each.transitions if step.effect > 0]) for at, each in numbered]
        best_first = [(at, sorted(steps, key=lambda step: -step.effect)) for at, steps in paid if steps]
        return [*best_first] or [(at, each.transitions[:1]) for at, each in numbered]

    def gain(self, logs: Sequence[float] = ()) -> Gain:
        """Convert a candidate's logs to a `Gain`. Without logs, it is the gain of no change."""
        ratio, *costs = np.exp(logs).tolist() or [1.0] * (1 + len(self.costs))
        return Gain(ratio, dict(zip(self.costs, costs, strict=True)))

    def _make_place(self, sweep: int, situation: int) -> Place:
        masked = set(self._sweeps[sweep].situations[situation].masked)
        legal = np.array([name not in masked for name in self.actions])
        candidate = _Candidate(sweep, situation, (0.0,) * (1 + len(self.costs)))
        return Place(candidate, legal, self._experience.seen(self._sweeps[sweep], situation))

    def _predict(self, sweep: int, situation: int, option: str | Choice) -> Vector:
        """Return the cumulative distribution of an option's effect."""
        actions, choices = ([option], []) if isinstance(option, str) else ([], [option])
        seen = self._place(sweep, situation).observation
        return self._model.chances(self._encoder.choices, seen, actions, choices)[0].cumsum()

    def _transitions_of(self, action: str) -> tuple[list[tuple[int, int]], Vector]:
        """Return the (sweep, situation) that each real use of an action led to, and the features before it."""
        found = [
            (at, step)
            for at, each in enumerate(self._sweeps)
            for step in each.transitions
            if step.choice.action == action
        ]
        features = [self._sweeps[at].situations[step.before].observation.features for at, step in found]
        return [(at, step.after) for at, step in found], np.array(features, np.float32)

    def _nearest_successors(self, sweep: int, situation: int, action: str) -> list[tuple[int, int]]:
        """Return where the action led from the recorded situations nearest to this one, ties included."""
        ends, origins = self._uses(action)
        if not ends:
            return []
        features = self._sweeps[sweep].situations[situation].observation.features
        offsets = (origins - features) / origins.std(axis=0).clip(1e-6)
        distances = (offsets**2).sum(axis=1)
        return [ends[each] for each in np.flatnonzero(distances <= np.sort(distances)[:NEIGHBOURS][-1])]


class _SimulatedProblem:
    """The `Problem` of one simulated episode."""

    def __init__(self, simulation: Simulation, rng: np.random.Generator) -> None:
        self.actions, self.walk, self._simulation, self._rng = simulation.actions, simulation.walk, simulation, rng

    def move(self, place: Place, *keys: Key) -> Place:
        return functools.reduce(lambda reached, key: self._simulation.step(reached, key, self._rng), keys, place)

    def observe(self, place: Place) -> Place:
        return place

    def evaluate(self, place: Place) -> Gain | None:
        return None if place.candidate.logs is None else self._simulation.gain(place.candidate.logs)


def _up_to_its_best(walk: Sweep) -> Sequence[Transition]:
    totals = np.cumsum([each.effect if each.ratio else 0 for each in walk.transitions])
    return walk.transitions[: int(totals.argmax()) + 1]

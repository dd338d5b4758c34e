"""The practice model for actions whose effect depends on when and where they are taken.

An episode is stitched from the survey's own steps. An action does what it did in one of the recorded
situations nearest to the present one, by the task's features, and the episode goes on from where that led.
"""

import functools
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from supersonic.environment.episode import Episode, Gain, Mask, Place
from supersonic.environment.experience import Sweep
from supersonic.environment.table_model import Table, gain_of, log_gains
from supersonic.protocol import ActionSet

NEIGHBOURS = 8


@dataclass(frozen=True, eq=False)
class _Step:
    before: int
    action: int
    logs: Table
    after: int


@dataclass(frozen=True, eq=False)
class _Stitched:
    """A `Problem` whose candidate is a recorded situation, and the logs of the gains so far."""

    actions: tuple[str, ...]
    free: Mask
    walk: int
    costs: tuple[str, ...]
    places: Sequence[Place]
    draw: Callable[[int, int], _Step]

    def move(self, place: Place, action: int) -> Place:
        situation, logs = place.candidate
        step = self.draw(situation, action)
        after = self.places[step.after]
        return replace(
            after, candidate=(step.after, logs + step.logs), focus=(after if self.free[action] else place).focus
        )

    def judge(self, place: Place) -> Gain | None:
        return gain_of(place.candidate[1], self.costs)


class StitchedModel:
    def __init__(
        self, sweeps: Sequence[Sweep], actions: tuple[str, ...], action_set: ActionSet, costs: tuple[str, ...]
    ) -> None:
        self._free = np.array([name in action_set.free for name in actions])
        self._places: list[Place] = []
        self._sweeps: list[list[_Step]] = []
        self._starts: list[int] = []
        index, nothing = {name: number for number, name in enumerate(actions)}, np.zeros(1 + len(costs))
        for sweep in sweeps:
            first = len(self._places)
            self._starts += [first] * (sweep.recording.start == sweeps[-1].recording.start)
            for number, each in enumerate(sweep.situations, first):
                legal = np.array([name not in each.masked for name in actions])
                self._places.append(Place((number, nothing), legal, each.observation, each.focus))
            taken = zip(sweep.steps, sweep.recording.transitions, strict=True)
            steps = [
                _Step(first + before, index[each.action], log_gains(each, costs), first + after)
                for (before, after), each in taken
                if each.action in index
            ]
            self._sweeps += [steps] * bool(steps)
        self._steps = [[s for steps in self._sweeps for s in steps if s.action == each] for each in range(len(actions))]
        features = np.array([each.observation.features for each in self._places])
        self._features = features / features.std(axis=0).clip(1e-6)
        self._origins = [self._features[[step.before for step in steps]] for steps in self._steps]
        self._problem = functools.partial(_Stitched, actions, self._free, action_set.walk, costs, self._places)
        self._costs, self._nothing = costs, nothing
        self._nearest = functools.lru_cache(1 << 16)(self._find)

    def outcomes(self) -> Iterator[tuple[int, Gain | None]]:
        for step in (step for steps in self._sweeps for step in steps if not self._free[step.action]):
            yield step.action, gain_of(step.logs, self._costs)

    def begin(self, rng: np.random.Generator, budget: int) -> Episode:
        def draw(situation: int, action: int) -> _Step:
            near = self._nearest(situation, action)
            return near[rng.integers(len(near))]

        return self._episode(draw, self._starts[rng.integers(len(self._starts))], budget)

    def example(self, rng: np.random.Generator, budget: int) -> Iterator[tuple[Episode, int, Episode]]:
        """The steps of one sweep that gained or moved the focus, each from where it was taken."""
        steps = self._sweeps[rng.integers(len(self._sweeps))]
        episode = self._episode(lambda *_: step, steps[0].before, budget)
        for step in [each for each in steps if each.logs[0] > 0 or self._free[each.action]][:budget] or steps[:1]:
            place = replace(self._places[step.before], candidate=(step.before, episode.place.candidate[1]))
            before = replace(episode, place=place, free_moves=0)
            if before.mask[step.action]:
                episode = before.step(step.action)
                yield before, step.action, episode

    def _episode(self, draw: Callable[[int, int], _Step], situation: int, budget: int) -> Episode:
        gain = Gain(1.0, dict.fromkeys(self._costs, 1.0))
        return Episode.begin(self._problem(draw), self._places[situation], gain, budget)

    def _find(self, situation: int, action: int) -> list[_Step]:
        steps = self._steps[action]
        if not steps:
            return [_Step(situation, action, self._nothing, situation)]
        distances = ((self._origins[action] - self._features[situation]) ** 2).sum(axis=1)
        # A move of the focus stays in the program. Situations that tie are all equally near.
        limit = np.sort(distances)[: 1 if self._free[action] else NEIGHBOURS][-1]
        return [steps[each] for each in np.flatnonzero(distances <= limit)]

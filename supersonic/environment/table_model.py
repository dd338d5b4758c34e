"""The practice model for actions whose effect depends on the program alone.

Each surveyed program has a gain for each action, as measured in its sweep. An action that its sweep did
not try borrows the gain from another program, drawn anew in each episode. Gains multiply, and an action
gains once.
"""

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from supersonic.environment.episode import Episode, Gain, Mask, Place
from supersonic.environment.experience import Experience, Sweep, log_gain
from supersonic.protocol import Observation
from supersonic.runs.store import Transition

Table = NDArray[np.float64]
"""For each action, the log of its gain in the metric and then in each cost. NaN where it fails."""


@dataclass(frozen=True, eq=False)
class _Modelled:
    """A `Problem` whose candidate is the set of actions taken."""

    actions: tuple[str, ...]
    free: Mask
    walk: int
    costs: tuple[str, ...]
    table: Table

    def move(self, place: Place, action: int) -> Place:
        taken, logs = place.candidate
        logs = logs if action in taken else logs + self.table[action]
        return Place((taken | {action}, logs), place.legal, place.observation)

    def judge(self, place: Place) -> Gain | None:
        return gain_of(place.candidate[1], self.costs)


def gain_of(logs: Table, costs: tuple[str, ...]) -> Gain | None:
    ratio, *ratios = np.exp(logs).tolist()
    return None if math.isnan(ratio) else Gain(ratio, dict(zip(costs, ratios, strict=True)))


class TableModel:
    def __init__(
        self,
        experience: Experience,
        actions: tuple[str, ...],
        walk: int,
        costs: tuple[str, ...],
        observations: Mapping[str, Observation],
    ) -> None:
        self._sweeps = experience.second or experience.first
        self._actions, self._walk, self._costs, self._observations = actions, walk, costs, observations
        self._index = {name: index for index, name in enumerate(actions)}
        self._good = [sweep for sweep in experience.good if self._kept(sweep)]

        # What the sweep before it measured fills the gaps in the second.
        earlier = {sweep.program: sweep for sweep in experience.between or experience.first}
        tables = [self._tabulate(earlier.get(sweep.program, sweep), sweep) for sweep in self._sweeps]
        self._tables = np.array([table for table, _ in tables])
        self._known = np.array([known for _, known in tables])
        self._legal = np.array([[name in legal for name in actions] for legal in (set(s.legal) for s in self._sweeps)])
        self._lenders = np.argsort(~self._known, axis=0, kind="stable")

    def outcomes(self) -> Iterator[tuple[int, Gain | None]]:
        for row, action in np.argwhere(self._known):
            yield action, gain_of(self._tables[row, action], self._costs)

    def begin(self, rng: np.random.Generator, budget: int) -> Episode:
        row, columns = int(rng.integers(len(self._sweeps))), np.arange(len(self._actions))
        lenders = self._lenders[rng.integers(self._known.sum(axis=0).clip(1)), columns]
        table = self._tables[np.where(self._known[row], row, lenders), columns]
        legal = self._legal[row] if self._legal[row].any() else ~self._legal[row]
        return self._episode(self._sweeps[row].program, table, legal, budget)

    def example(self, rng: np.random.Generator, budget: int) -> Iterator[tuple[Episode, int, Episode]]:
        """The best steps come first."""
        # Where nothing has ever helped there is nothing to imitate, and any sweep's first action will do.
        sweeps = self._good or self._sweeps
        sweep = sweeps[rng.integers(len(sweeps))]
        episode = self._episode(sweep.program, self._tabulate(sweep)[0], np.ones(len(self._actions), bool), budget)
        for action in self._kept(sweep)[: budget + 1] or [0]:
            before, episode = episode, episode.step(action)
            yield before, action, episode

    def _kept(self, sweep: Sweep) -> list[int]:
        helped = [each for each in sweep.recording.transitions if log_gain(each) > 0 and each.action in self._index]
        return list(dict.fromkeys(self._index[each.action] for each in sorted(helped, key=log_gain, reverse=True)))

    def _tabulate(self, *sweeps: Sweep) -> tuple[Table, Mask]:
        """The gains, by the last sweep that tried each action and its first try there; and which are known."""
        table = np.zeros((len(self._actions), 1 + len(self._costs)))
        known = np.zeros(len(self._actions), bool)
        for each in (each for sweep in sweeps for each in reversed(sweep.recording.transitions)):
            if each.action in self._index:
                table[self._index[each.action]] = log_gains(each, self._costs)
                known[self._index[each.action]] = True
        return table, known

    def _episode(self, program: str, table: Table, legal: Mask, budget: int) -> Episode:
        problem = _Modelled(self._actions, np.zeros(len(self._actions), bool), self._walk, self._costs, table)
        place = Place((frozenset(), np.zeros(table.shape[1])), legal, self._observations[program])
        return Episode.begin(problem, place, Gain(1.0, dict.fromkeys(self._costs, 1.0)), budget)


def log_gains(transition: Transition, costs: tuple[str, ...]) -> Table:
    return np.log([transition.ratio or math.nan, *(transition.costs.get(name, 1.0) for name in costs)])

"""A survey's recorded outcomes as arrays, with rival choices grouped into the decisions that a policy faces."""

import functools
from collections import defaultdict
from typing import Any

import numpy as np

from supersonic.environment.encoder import ACTION, INPUTS, LISTED, Encoder
from supersonic.environment.episode import Gain, is_listed
from supersonic.environment.problem import rivalry
from supersonic.environment.rewarder import FAILURE, even
from supersonic.learning.models.prior import Prior
from supersonic.learning.training.experience import Experience
from supersonic.protocol import ActionSet

RIVALS = 4
"""A recorded decision offers at most this many choices."""
STALE = 0.25
"""A plain action's outcome counts this much less for each time that the learned start has changed since."""
SPENT = 1e-6
FAILURE_QUANTILE = 0.95
"""A failure spoils a whole rollout, so it counts as a loss as large as this quantile of the effects."""
MAX_EFFECT = 20.0
FEW_OUTCOMES, HOLD_OUT_EVERY = 300, 4
"""A network can learn this few outcomes of an edit by heart. Those on one program in so many are kept from it."""


class Outcomes:
    """Each array has a row for each transition, but for `states`, which has one for each position."""

    def __init__(self, experience: Experience, encoder: Encoder, action_set: ActionSet) -> None:
        self.experience, self.encoder, self.action_set = experience, encoder, action_set
        sweeps, rng = experience.sweeps, np.random.default_rng(0)
        self.situations = [each for sweep in sweeps for each in sweep.situations]
        self.observations = experience.observations()
        recents = (each.recent for each in self.situations)
        self.states = np.array(list(map(encoder.of_position, self.observations, recents)), np.float32)
        self.transitions = list(experience.transitions())
        self.sweep_of = np.array([at for at, sweep in enumerate(sweeps) for _ in sweep.transitions])
        firsts = np.cumsum([0, *(len(each.situations) for each in sweeps)])[self.sweep_of]
        self.before = firsts + [each.before for each in self.transitions]
        self.after = firsts + [each.after for each in self.transitions]
        self.slots = encoder.slots([each.choice for each in self.transitions])
        self.actions, self.listed = self.slots[:, ACTION].astype(np.intp), self.slots[:, LISTED] > 0
        self.effects = np.array([each.effect for each in self.transitions]) * self._size_factors()
        self.weights = self._freshness()
        self.costs = tuple(sorted({name for each in self.transitions for name in each.costs}))
        self.prior = Prior.of(encoder.actions, self.actions, self.effects, self.weights)
        self.scarce = np.bincount(self.actions, None, len(encoder.actions)) < FEW_OUTCOMES
        self.scarce &= not (action_set.walk or action_set.searches)
        """For each action, whether it is an edit with few outcomes."""
        aside = set(rng.permutation(experience.programs)[: len(experience.programs) // HOLD_OUT_EVERY])
        self.held_out = np.array([each.program in aside for each in sweeps])[self.sweep_of] & self.scarce[self.actions]

        rivals = defaultdict[Any, list[int]](list)
        for row in rng.permutation(np.flatnonzero(~self.held_out)):
            choice = self.transitions[row].choice
            kind = () if action_set.searches else (is_listed(choice), rivalry(choice), self.weights[row])
            rivals[self.before[row], kind].append(row)
        groups = [rows[at : at + RIVALS] for rows in rivals.values() for at in range(0, len(rows), RIVALS)]
        width = max(map(len, groups))
        self.decisions = np.array([[*each, *[-1] * (width - len(each))] for each in groups])
        """For each decision, the rows of its choices, padded with -1."""

    @functools.cached_property
    def failure(self) -> float:
        """The ratio that a failure counts as."""
        sizes = np.abs(self.effects[np.isfinite(self.effects) & (self.effects != 0)])
        return min(FAILURE, np.exp(-np.quantile(sizes, FAILURE_QUANTILE))) if len(sizes) else FAILURE

    @functools.cached_property
    def gains(self) -> list[Gain]:
        """What each transition is rewarded for."""
        found = []
        for step, effect in zip(self.transitions, self.effects.clip(-MAX_EFFECT, MAX_EFFECT), strict=True):
            gain = even(float(np.exp(effect)) if step.ratio else self.failure, self.costs)
            found.append(Gain(gain.ratio, {**gain.costs, **step.costs}))
        return found

    @property
    def constant_inputs(self) -> np.ndarray:
        """Whether each of the network's inputs was the same in all the records."""
        return np.concatenate([np.ptp(self.states, axis=0), np.ptp(self.slots[:, INPUTS:], axis=0)]) == 0

    def _size_factors(self) -> np.ndarray:
        """Scale a site's effect to a program with the usual number of sites.

        A byte saved is a far larger share of a small program, so the smallest would else decide what is learned.
        """
        sites = np.array([each.sites for each in self.experience.sweeps])
        if self.action_set.walk or not sites.any():
            return np.ones(len(self.transitions))
        factors = np.where(sites > 0, sites / np.median(sites[sites > 0]), 1)[self.sweep_of]
        return np.where([bool(each.choice.site) for each in self.transitions], factors, 1)

    def _freshness(self) -> np.ndarray:
        additions = self.experience.additions(self.action_set)
        changed = [number for number, added in additions.items() if added and number < max(additions)]
        changes = np.array([sum(each >= sweep.round for each in changed) for sweep in self.experience.sweeps])
        # What an edit gained before it joined the start is not to be had again. Taking a switch again would undo it.
        joined = {
            name: number for number, added in additions.items() for name in added if name not in self.experience.dropped
        }
        rounds = (self.experience.sweeps[each].round for each in self.sweep_of)
        spent = [
            not step.choice.site and number <= joined.get(step.choice.action, -2)
            for step, number in zip(self.transitions, rounds, strict=True)
        ]
        return np.where(spent, SPENT, np.where(self.listed, 1, STALE ** changes[self.sweep_of]))

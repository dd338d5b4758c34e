"""The search that follows a rollout of edits: several in each evaluation, learning from every result.

Each evaluation is the most promising of three kinds:

- a bundle of edits whose effects the measurement cannot tell apart;
- a probe of many independent sites, each of which the measurement judges by itself;
- the sites that are now expected to pay.

A kept edit stays an option: choosing it again removes it.
"""

import math
from collections.abc import Sequence

import numpy as np

from supersonic.deploy.beliefs import Beliefs
from supersonic.deploy.guide import Climb, Guide
from supersonic.environment.episode import Gain, Key, Place, Vector, options_at
from supersonic.environment.problem import RealProblem, independent
from supersonic.environment.rollout import Look
from supersonic.learning.models.prior import UPSIDES
from supersonic.protocol import Choice

MAX_REPEATS = 50
"""The search ends after this many proposals in a row of candidates that it has already measured."""
SHORTLIST = 2000
"""The most choices that are weighed at one position: those of which most is expected."""
PROBE_DISCOUNT = 0.6
"""Discounts a probe's expected gain, because it takes a further evaluation to collect what a probe finds."""
NEGLIGIBLE = 1e-6


class Editing:
    """The search from one start candidate."""

    def __init__(self, problem: RealProblem, guide: Guide, rng: np.random.Generator) -> None:
        self._problem, self._guide, self._timed = problem, guide, problem.evaluator.description.timed
        self._beliefs = Beliefs(rng, self._timed)
        self._kept: list[Choice] = []
        self._probed: set[Key] = set()
        self._max_sites = math.inf
        """The most sites in one evaluation. It is halved after a failure, to close in on the cause."""

    def climb(self, path: Sequence[Look]) -> Climb:
        """Measure the end of a rollout, and improve on it until the budget or the proposals run out."""
        problem, beliefs, repeats = self._problem, self._beliefs, 0
        self._origin = path[0].place
        if not (begun := self._begin(path)):
            return
        place, gain = begun
        yield gain.ratio
        self._refresh_options(place)
        while self._options and repeats < MAX_REPEATS:
            keys, separable = self._propose(place, gain, stuck=repeats > 0)
            if not keys:
                return
            kept, after = self._toggled(place, keys)
            known = after.candidate.plan in problem.measured or after.candidate.plan in problem.failed
            reached, repeats = problem.gain_of(after), repeats + 1 if known else 0
            if separable:
                self._learn_separately(keys, gain, reached)
            else:
                beliefs.learn_together(keys, _effect(gain, reached))
            if moved := reached and reached.ratio > gain.ratio:
                self._kept, place, gain = kept, after, reached
                beliefs.kept(keys, drift=not separable)
            if not known:
                yield gain.ratio
            if moved and problem.left > 0:
                self._refresh_options(place := problem.observe(place))

    def _begin(self, path: Sequence[Look]) -> tuple[Place, Gain] | None:
        """Return the end of the rollout, or its start if the end fails, is no gain, or is timed and found worse."""
        problem, end = self._problem, path[-1].place
        taken = [choice for look in path for choice in look.taken]
        gain, keys = problem.gain_of(end), [each.key for each in taken]
        if not taken:
            return (end, gain) if gain else None
        for look in path[:-1]:
            self._meet(look.taken, self._guide.chances(look.place, look.taken))
        if not gain or gain.ratio <= 1 or self._timed:
            start = problem.gain_of(self._origin)
            if start:
                self._beliefs.learn_together(keys[:SHORTLIST], _effect(start, gain))
            if not gain or (start and start.ratio > gain.ratio):
                return (self._origin, start) if start else None
        self._kept = taken
        self._beliefs.kept(keys, drift=False)
        return end, gain

    def _refresh_options(self, place: Place) -> None:
        """List the options at a new position."""
        choices = options_at(place, self._problem.actions)
        chances = self._guide.chances(place, choices)
        shortlist = np.sort(np.argsort(-(chances @ UPSIDES), kind="stable")[:SHORTLIST])
        choices = [choices[each] for each in shortlist]
        self._open = {each.key for each in choices}
        self._options = {each.key: each for each in (*self._kept, *choices)}
        self._meet(choices, chances[shortlist])

    def _meet(self, choices: Sequence[Choice], chances: Vector) -> None:
        self._beliefs.meet([each.key for each in choices], self._guide.encoder.slots(choices), chances)

    def _propose(self, place: Place, gain: Gain, stuck: bool) -> tuple[list[Key], bool]:
        """Return the next evaluation's edits, and whether the measurement will tell their effects apart."""
        at_sites = [key for key in self._options if key[1] and gain.sites]
        together = [key for key in self._options if not (key[1] and gain.sites)]
        beliefs, proposals = self._beliefs, list[tuple[float, list[Key], bool]]()
        if together and self._timed and place.choices and not self._problem.additive:  # They interact too much.
            upsides = beliefs.upsides(together)
            proposals.append((upsides.max(), [together[upsides.argmax()]] if upsides.max() else [], False))
        elif together and stuck:
            proposals.append((0.0, beliefs.random_small_edits(together), False))
        elif together:
            bundle, worth = beliefs.bundle(together)
            proposals.append((worth, bundle, False))
        if at_sites:
            proposals.append((*self._independent_sites(at_sites, beliefs.means(at_sites)), True))
            if self._problem.left > 1:
                upsides = beliefs.upsides(at_sites) * [key not in self._probed for key in at_sites]
                worth, probe = self._independent_sites(at_sites, upsides)
                proposals.append((PROBE_DISCOUNT * worth, probe, True))
        _, keys, separable = max(
            (each for each in proposals if each[1]), key=lambda each: each[0], default=(0, [], False)
        )
        return keys, separable

    def _independent_sites(self, keys: Sequence[Key], worth: Vector) -> tuple[float, list[Key]]:
        """Choose independent sites of some `worth`, the highest first, and return their total worth and them."""
        ranked = [self._options[keys[at]] for at in np.argsort(-worth, kind="stable") if worth[at] > NEGLIGIBLE]
        chosen = [each.key for each in independent(ranked, self._max_sites)]
        values = dict(zip(keys, worth, strict=True))
        return float(sum(values[key] for key in chosen)), chosen

    def _toggled(self, place: Place, keys: Sequence[Key]) -> tuple[list[Choice], Place]:
        """Return the edits that would be kept after applying `keys`, and the place that they lead to.

        A key that is no longer open is a kept edit, and is removed.
        """
        removed = {key for key in keys if key not in self._open}
        added = [self._options[key] for key in keys if key not in removed]
        kept = [each for each in self._kept if each.key not in removed] + added
        if removed:
            return kept, self._problem.move(self._origin, *(each.key for each in kept))
        return kept, self._problem.move(place, *keys)

    def _learn_separately(self, keys: Sequence[Key], before: Gain, after: Gain | None) -> None:
        if after is None:
            self._max_sites = max(1, len(keys) // 2)
            if len(keys) == 1:
                self._beliefs.learn_separately(keys, [-math.inf])
            return
        effects = np.log([self._problem.ratio_of(self._options[key], before, after) for key in keys])
        if after.ratio <= before.ratio and (effects >= 0).all():  # The gains were lost at sites that none touches.
            effects[:] = 0
        self._max_sites, self._probed = 2 * self._max_sites, self._probed.union(keys)
        self._beliefs.learn_separately(keys, effects.tolist())


def _effect(before: Gain, after: Gain | None) -> float:
    return math.log(after.ratio / before.ratio) if after else -math.inf

"""A client's search with edits: several in each evaluation, learning from every result.

Each evaluation is the most promising of three kinds:

- a bundle of edits whose effects the measurement cannot tell apart, led by the scorer's favourite;
- a probe of many independent sites, each of which the measurement judges by itself;
- the sites that are now expected to pay.

A kept edit stays an option: choosing it again removes it.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from supersonic.deploy.beliefs import Beliefs
from supersonic.environment.episode import Episode, Gain, Key, Place, Vector
from supersonic.environment.problem import RealProblem, independent
from supersonic.learning.models.effects import UPSIDES
from supersonic.protocol import Choice

MAX_REPEATS = 50
"""The search ends after this many proposals in a row of candidates that it has already measured."""
SHORTLIST = 2000
"""The most listed choices that are weighed at one position: those of which the model expects most."""
PROBE_DISCOUNT = 0.6
"""Discounts a probe's expected gain, because it takes a further evaluation to collect what a probe finds."""
NEGLIGIBLE = 1e-6

Rate = Callable[[Episode], Vector]
"""Gives a row for each of an episode's options."""


def scorer_factors(scores: Vector) -> Vector:
    """Return a factor for each option, above 1 if the scorer rates it above the mean. An unrated one is NaN."""
    rated = np.isfinite(scores)
    if not (rated.any() and scores[rated].std()):
        return np.ones(len(scores), np.float32)
    return np.exp(np.where(rated, scores - scores[rated].mean(), 0) / scores[rated].std() / 2)


class Editing:
    """The search from one start candidate: call `begin`, and then `climb`."""

    def __init__(self, problem: RealProblem, scores: Rate, chances: Rate, rng: np.random.Generator) -> None:
        """`scores` gives the scorer's score of each option, and `chances` the effect model's distribution."""
        self._problem, self._scores, self._chances = problem, scores, chances
        self._beliefs = Beliefs(rng, problem.evaluator.description.timed)
        self._kept: list[Choice] = []
        self._probed: set[Key] = set()
        self._max_sites = math.inf
        """The most sites in one evaluation. It is halved after a failure, to close in on the cause."""

    def begin(self, origin: Place) -> Episode | None:
        """Measure a start, with every listed choice at a site that is expected to pay."""
        self._origin, problem = origin, self._problem
        self._refresh_options(Episode.begin(problem, origin, Gain(), problem.left))
        at_sites = [key for key in self._options if key[1]]
        # The best comes last, so that it wins if a site can take only one action.
        means = self._beliefs.means(at_sites)
        wanted = [at_sites[at] for at in np.argsort(means) if means[at] > 0]
        if wanted and (episode := problem.begin(problem.move(origin, *wanted))):
            self._kept = [self._options[key] for key in wanted]
            self._beliefs.kept(wanted, drift=False)
            return episode
        return problem.begin(origin)

    def climb(self, episode: Episode) -> None:
        """Improve on the episode that `begin` returned, until the budget or the proposals run out."""
        problem, seen, repeats = self._problem, {*self._problem.measured, *self._problem.failed}, 0
        self._refresh_options(episode)
        while self._options and repeats < MAX_REPEATS:
            episode = replace(episode, left=problem.left)
            keys, separable = self._propose(episode, stuck=repeats > 0)
            if not keys:
                return
            kept, place = self._toggled(episode, keys)
            if place.candidate.plan in seen:
                gain, repeats = problem.measured.get(place.candidate.plan, (None,))[0], repeats + 1
            else:
                gain, repeats = problem.evaluate(place), 0
                seen.add(place.candidate.plan)
            if separable:
                self._learn_separately(keys, episode.gain, gain)
            else:
                self._beliefs.learn_together(keys, math.log(gain.ratio / episode.gain.ratio) if gain else -math.inf)
            episode = episode.after(keys[0], place, gain)
            if episode.moved:
                self._kept = kept
                self._beliefs.kept(keys, drift=not separable)
                if not episode.mask.any():
                    episode = replace(episode, tried=frozenset())
                self._refresh_options(episode)

    def _refresh_options(self, episode: Episode) -> None:
        """List the options at a new position, and give the new ones the effect model's prior."""
        fresh, first = replace(episode, tried=frozenset()), len(episode.problem.actions)
        chances = self._chances(fresh)
        listed = first + np.sort(np.argsort(-(chances[first:] @ UPSIDES), kind="stable")[:SHORTLIST])
        numbers = [*np.flatnonzero(fresh.mask[:first]), *listed]
        choices = [fresh.option(each) for each in numbers]
        self._numbers = {each.key: number for each, number in zip(choices, numbers, strict=True)}
        self._options = {each.key: each for each in (*self._kept, *choices)}
        self._beliefs.meet(list(self._numbers), chances[numbers])

    def _propose(self, episode: Episode, stuck: bool) -> tuple[list[Key], bool]:
        """Return the next evaluation's edits, and whether the measurement will tell their effects apart."""
        at_sites = [key for key in self._options if key[1] and episode.gain.sites]
        together = [key for key in self._options if not (key[1] and episode.gain.sites)]
        scores, proposals = self._scores(episode), list[tuple[float, list[Key], bool]]()
        if together and stuck:
            proposals.append((0.0, self._beliefs.random_small_edits(together), False))
        elif together:
            leads = [key for key in together if key in self._numbers and key not in episode.tried]
            lead = max(leads, key=lambda key: scores[self._numbers[key]], default=None)
            bundle, worth = self._beliefs.bundle(together, lead)
            proposals.append((worth, bundle, False))
        if at_sites:
            means = self._beliefs.means(at_sites)
            proposals.append(self._independent_sites(at_sites, means, means))
            if episode.left > 1:
                upsides = self._beliefs.upsides(at_sites) * [key not in self._probed for key in at_sites]
                rated = np.array([scores[self._numbers[key]] if key in self._numbers else np.nan for key in at_sites])
                order = upsides * scorer_factors(rated)
                worth, probe, _ = self._independent_sites(at_sites, order, upsides)
                proposals.append((PROBE_DISCOUNT * worth, probe, True))
        proposals = [(worth, keys, separable) for worth, keys, separable in proposals if keys]
        _, keys, separable = max(proposals, key=lambda each: each[0], default=(0, [], False))
        return keys, separable

    def _independent_sites(self, keys: Sequence[Key], order: Vector, worth: Vector) -> tuple[float, list[Key], bool]:
        """Propose independent sites of some `worth`, highest `order` first, as (total worth, edits, separable)."""
        ranked = [self._options[keys[at]] for at in np.argsort(-order, kind="stable") if worth[at] > NEGLIGIBLE]
        chosen = [each.key for each in independent(ranked, self._max_sites)]
        values = dict(zip(keys, worth, strict=True))
        return float(sum(values[key] for key in chosen)), chosen, True

    def _toggled(self, episode: Episode, keys: Sequence[Key]) -> tuple[list[Choice], Place]:
        """Return the edits that would be kept after applying `keys`, and the place that they lead to.

        A key that is no longer open is a kept edit, and is removed.
        """
        removed = {key for key in keys if key not in self._numbers}
        added = [self._options[key] for key in keys if key not in removed]
        kept = [each for each in self._kept if each.key not in removed] + added
        if removed:
            return kept, self._problem.move(self._origin, *(each.key for each in kept))
        return kept, self._problem.move(episode.place, *keys)

    def _learn_separately(self, keys: Sequence[Key], before: Gain, after: Gain | None) -> None:
        if after is None:
            self._max_sites = max(1, len(keys) // 2)
            if len(keys) == 1:
                self._beliefs.set_known(keys, [-math.inf])
            return
        effects = np.log([self._problem.ratio_of(self._options[key], before, after) for key in keys])
        if after.ratio <= before.ratio and (effects >= 0).all():  # The gains were lost at sites that none touches.
            effects[:] = 0
        self._max_sites, self._probed = 2 * self._max_sites, self._probed.union(keys)
        untried = [key for key in self._numbers if key[1] and key not in self._probed]
        self._beliefs.learn_separately(keys, effects.tolist(), untried)

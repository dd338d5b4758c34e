"""One visit of the survey to one program: which positions it goes to, and which choices it measures there."""

import itertools
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from supersonic.environment import rollout
from supersonic.environment.episode import Gain, Place, options_at
from supersonic.environment.problem import RealProblem, independent
from supersonic.environment.rollout import Rate
from supersonic.learning.training.experience import Situation, Sweep, Tally, Transition
from supersonic.protocol import Choice, Observation

GROUP_SHARE = 0.5
"""The share of the evaluations that try many sites at once, if there are plain actions to try too."""
MAX_OUTCOMES = 600
"""A position's sites are tried until it has this many outcomes. Every trial loads them all."""
OTHER_STARTS_SHARE = 0.35
"""The share of a timed task's visits that begin at another of its starts than the first, as a client's search may."""
LATER_SHARE, MAX_LOOKS = 0.4, 3
"""The share of the evaluations for a position that the policy reaches, within so many looks."""
GUIDED_SHARE = 0.5
"""The share of a walk's steps that follow the policy. The others are random."""
SEARCH_RIVALS = 3
"""Of actions that are searches, this many are tried from each position."""
KEPT_OPTIONS = 8

Known = set[tuple[tuple[float, ...], Choice]]
"""The choices that need no new outcome, each with the features of its position."""


@dataclass
class Visit:
    problem: RealProblem
    round: int
    start: Sequence[str]
    known: Known
    tally: Tally
    guide: Rate | None
    """The best policy so far."""
    rng: np.random.Generator
    sweeps: list[Sweep] = field(default_factory=list)

    def make(self) -> None:
        """Add to `sweeps` until there is nothing left to try, or `BudgetSpent` is raised."""
        problem, starts = self.problem, len(self.problem.subject.opened.starts)
        elsewhere = problem.evaluator.description.timed and starts > 1 and self.rng.random() < OTHER_STARTS_SHARE
        origin = problem.start((), int(self.rng.integers(1, starts))) if elsewhere else problem.start(self.start)
        gain = problem.evaluate(origin)  # If it fails, another position would teach what a client never meets.
        while gain and problem.left > 0:
            self._situations, self._transitions, before = list[Situation](), list[Transition](), problem.evaluations
            try:
                (self._walk if problem.walk or problem.searches else self._edit)(origin, gain)
            finally:
                if self._transitions:
                    records = tuple(self._situations), tuple(self._transitions)
                    self.sweeps.append(Sweep(problem.subject.program.digest, self.round, *records, len(gain.sites)))
            if not problem.walk or problem.evaluations == before:  # Only walks are repeated.
                return

    def _edit(self, origin: Place, gain: Gain) -> None:
        """Measure choices from the start, and from one position that the policy leads to."""
        problem, depth = self.problem, 1 + int(self.rng.integers(MAX_LOOKS))
        looks = list(itertools.islice(rollout.looks(problem, origin, self.guide), depth + 1)) if self.guide else []
        first, later = options_at(origin, problem.actions), list[Choice]()
        if len(looks) > 1:
            # A choice that looks as it did at the start must not be taught a second effect.
            edited = {choice.site for look in looks[:-1] for choice in look.taken} - {""}
            unchanged = looks[-1].place.observation.features == origin.observation.features
            same = {each for each in first if unchanged or each.site in edited}
            later = [each for each in looks[-1].choices if each not in same]
        self._measure(origin, gain, first, LATER_SHARE * problem.left if later else 0)
        if later and problem.left > 1 and (reached := problem.evaluate(looks[-1].place)):
            self._measure(looks[-1].place, reached, later, 0)

    def _measure(self, place: Place, gain: Gain, choices: Sequence[Choice], reserve: float) -> None:
        """Try choices from one position, each by itself, until only `reserve` evaluations are left."""
        problem, here, before = self.problem, self._note(place), len(self._transitions)
        choices = [each for each in choices if (place.observation.features, _stored(each)) not in self.known]
        drawn = self._in_drawn_order(place, choices)
        by_site = [each for each in drawn if each.site and gain.sites]
        alone = [each for each in drawn if not (each.site and gain.sites)][::-1]
        most = MAX_OUTCOMES
        while problem.left > reserve:
            if (
                (room := MAX_OUTCOMES - len(self._transitions) + before) > 0
                and by_site
                and (not alone or self.rng.random() < GROUP_SHARE)
            ):
                group = independent(by_site, min(most, room))
                reached = problem.evaluate(problem.move(place, *(each.key for each in group)))
                if not reached and len(group) > 1:  # It is not known which of them failed.
                    most, by_site = len(group) // 2, [*by_site[len(by_site) // 2 :], *by_site[: len(by_site) // 2]]
                    continue
                for choice in group:
                    ratio = problem.ratio_of(choice, gain, reached) if reached else None
                    self._transitions.append(Transition(_stored(choice), ratio, {}, here, here))
                tried = set(group)
                most, by_site = 2 * most, [each for each in by_site if each not in tried]
            elif alone:
                self._try(place, gain, alone.pop(), here)
            else:
                return

    def _walk(self, place: Place, gain: Gain) -> None:
        problem, rng = self.problem, self.rng
        here = self._note(place)
        for step in range(max(problem.walk, 1)):
            if not (choices := options_at(place, problem.actions)) or problem.left <= 0:
                return
            # Searches are drawn by their promise. A plain walk has to see what follows a loss.
            drawn = self._in_drawn_order(place, choices) if problem.searches else [choices[rng.integers(len(choices))]]
            if self.guide and rng.random() < GUIDED_SHARE:
                drawn.insert(0, choices[int(self.guide(place, choices).argmax())])
            first, *rivals = dict.fromkeys(drawn)
            for choice in rivals[: int(min(SEARCH_RIVALS, problem.left)) - 1] if problem.searches else ():
                self._try(place, gain, choice, here)
            after, reached = self._try(place, gain, first, here)
            if reached:
                place, gain = problem.observe(after), reached
                here = self._note(place)
                self._transitions[-1] = replace(self._transitions[-1], after=here)
            # Searches gain most in their first steps, so most such walks are cut short.
            if problem.searches and rng.random() * (step + 8) < 1:
                return

    def _try(self, place: Place, gain: Gain, choice: Choice, here: int) -> tuple[Place, Gain | None]:
        """Record one choice's outcome. One that changes nothing costs no evaluation."""
        after = self.problem.move(place, choice.key)
        reached = gain if after.candidate == place.candidate else self.problem.evaluate(after)
        outcome = reached and reached.over(gain)
        ratio, costs = (outcome.ratio, dict(outcome.costs)) if outcome else (None, {})
        self._transitions.append(Transition(_stored(choice), ratio, costs, here, here))
        return after, reached

    def _in_drawn_order(self, place: Place, choices: Sequence[Choice]) -> list[Choice]:
        """Shuffle choices, favouring actions that have paid or are little tried, and what the policy scores high."""
        if not choices:
            return []
        sites = Counter(each.action for each in choices)
        worth = {name: (self.tally.mean_gain(name) + self.tally.exploration_bonus(name)) ** 2 for name in sites}
        logs = np.log([worth[each.action] / sites[each.action] + 1e-300 for each in choices])
        if self.guide and place.choices:
            scores = self.guide(place, choices)
            logs += ((scores - scores.mean()) / (scores.std() + 1e-6)).clip(-2, 2)
        return [choices[each] for each in np.argsort(-(logs + self.rng.gumbel(size=len(logs))))]

    def _note(self, place: Place) -> int:
        """Record a position, and return its number."""
        seen, choices = place.observation, options_at(place, self.problem.actions)
        text = "" if seen.text == self.problem.subject.opened.observation.text else seen.text
        sample = (
            self.rng.permutation(len(choices))[:KEPT_OPTIONS] if self.problem.walk and not self.problem.searches else ()
        )
        options = tuple(_stored(choices[each]) for each in sample)
        self._situations.append(Situation(Observation(text, seen.features), place.recent, options, len(choices)))
        return len(self._situations) - 1


def _stored(choice: Choice) -> Choice:
    """Drop a list of touched sites, which can be long. A single one names the choice's rivals, and stays."""
    return replace(choice, touches=choice.touches * (len(choice.touches) == 1), conflicts=())

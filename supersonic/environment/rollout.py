"""A rollout: what a policy does to a program with no measurement at all.

Leaving things as they are scores 0. Of edits, the policy takes those that it scores above 0, independent ones together,
and looks again until none is left. In a walk it takes the best choice at each step, until leaving is the best.
"""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from supersonic.environment.episode import Key, Place, Vector, options_at
from supersonic.environment.problem import RealProblem, rivalry, touched
from supersonic.protocol import Choice
from supersonic.protocol.values import WHOLE, compatible

MAX_LOOKS = 32
"""A rollout of edits ends after this many looks, each of which may cost the task a compilation."""

Rate = Callable[[Place, Sequence[Choice]], Vector]
"""Gives a score to each of the choices at a place."""


@dataclass(frozen=True, eq=False)
class Look:
    """One position of a rollout, with its choices' scores and what was taken there. The last look takes nothing."""

    place: Place
    choices: Sequence[Choice]
    scores: Vector
    taken: Sequence[Choice] = ()


def looks(problem: RealProblem, place: Place, rate: Rate) -> Iterator[Look]:
    """Roll out from an observed place. An action that is itself a search is dear, so only one of those is taken."""
    if problem.walk or problem.searches:
        return walk(problem, place, rate, 1 if problem.searches else problem.walk)
    return _Edits(problem).looks(place, rate)


def walk(problem: RealProblem, place: Place, rate: Rate, steps: int) -> Iterator[Look]:
    """Take at most so many steps, each the best that changes the candidate."""
    while True:
        choices = options_at(place, problem.actions) if steps > 0 else []
        scores = rate(place, choices)
        # A search can lose nothing, so it is taken whatever its score.
        wanted = [choices[at] for at in np.argsort(-scores, kind="stable") if scores[at] > 0 or problem.searches]
        moves = ((each, problem.move(place, each.key)) for each in wanted if not problem.late)
        move = next((each for each in moves if problem.searches or each[1].candidate != place.candidate), None)
        yield Look(place, choices, scores, move[:1] if move else ())
        if not move:
            return
        place, steps = problem.observe(move[1]), steps - 1


class _Edits:
    """One rollout of edits."""

    def __init__(self, problem: RealProblem) -> None:
        self._problem, self._taken = problem, set[Key]()
        self._passed_over: dict[Choice, list[Choice]] = {}
        """For each choice that lost to a rival, those rivals."""
        self._decided: dict[Key, list[Choice]] = {}
        """The same for every choice that touches the whole, whatever its score was and however it looks now. Else a
        rollout would wander among a hundred alternatives, since one of them always seems better than the last."""
        self._replaces: dict[tuple[str, str, bool], bool] = {}

    def looks(self, place: Place, rate: Rate) -> Iterator[Look]:
        problem, most = self._problem, self._problem.looks or MAX_LOOKS
        for number in range(most + 1):
            choices = [each for each in options_at(place, problem.actions) if each.key not in self._taken]
            scores = rate(place, choices)
            wanted = [choices[at] for at in np.argsort(-scores, kind="stable") if scores[at] > 0]
            wanted = [] if number == most or problem.late else wanted
            taken = compatible(wanted) if problem.looks else self._select(place, wanted, crowding=2**number)
            yield Look(place, choices, scores, taken)
            if not taken:
                return
            self._taken.update(each.key for each in taken)
            if winners := [each for each in taken if each.touches == WHOLE]:
                for rival in (each for each in choices if each.touches == WHOLE):
                    self._decided.setdefault(rival.key, []).extend(winners)
            place = problem.observe(problem.move(place, *(each.key for each in taken)))

    def _select(self, place: Place, wanted: Sequence[Choice], crowding: int) -> list[Choice]:
        """Take the best of each set of rivals, with up to `crowding` choices that touch any one site.

        That number doubles with each look. Else a caller of a hundred functions would need a hundred looks.
        """
        winners: dict[tuple[str, ...], Choice] = {}
        touches = Counter[str]()
        for choice in wanted:
            if winner := winners.get(rivalry(choice)):
                self._passed_over.setdefault(choice, []).append(winner)
            elif all(touches[site] < crowding for site in touched(choice)) and not self._undoes(place, choice):
                winners[rivalry(choice)] = choice
                touches.update(touched(choice))
        return list(winners.values())

    def _undoes(self, place: Place, choice: Choice) -> bool:
        """Say whether a choice would only replace a rival that scored higher, as one unroll factor replaces another.

        It does if taking that rival again leads back to this candidate. The task is asked once for a pair of actions.
        """
        for rival in (*self._passed_over.get(choice, ()), *self._decided.get(choice.key, ())):
            pair = choice.action, rival.action, choice.site == rival.site
            if pair not in self._replaces:
                self._replaces[pair] = self._problem.move(place, choice.key, rival.key).candidate == place.candidate
            if self._replaces[pair]:
                return True
        return False

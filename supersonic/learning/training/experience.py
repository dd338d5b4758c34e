"""Real outcomes, as a survey records them. Every trial of a search learns from these."""

import math
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any, Self

from supersonic.environment.evaluator import Subject
from supersonic.protocol import ActionSet, Choice, Observation

PRIOR_TRIES = 3
"""An action is ranked for the start as if it had also been tried this often to no effect."""
SIGN_TEST_THRESHOLDS = (1.2, 1.2, 1.7)
"""How far an action's wins must exceed its losses in each round, in standard deviations if both were equally likely.
The last is the strictest, since no round follows to correct it."""
FAILING_SHARE = 0.02
"""An edit that fails more often than this stays out of the start."""
START_LENGTH = 24
"""The most actions that one round adds to the start."""


@dataclass(frozen=True)
class Situation:
    """What a policy could see at one position of a sweep."""

    observation: Observation
    """Its text is left empty if it equals the text that the program was opened with."""
    recent: tuple[str, ...] = ()
    options: tuple[Choice, ...] = ()
    """In a walk, a sample of the choices that were open."""
    open: int = 0
    """How many choices were open."""


@dataclass(frozen=True)
class Transition:
    """One choice that was really evaluated, and its result."""

    choice: Choice
    ratio: float | None
    """How many times better the choice made the candidate. `None` if the result failed."""
    costs: Mapping[str, float]
    """The same ratio for each cost that was measured for this choice alone."""
    before: int = 0
    after: int = 0
    """`before` and `after` are indices into the sweep's situations. They differ only if a walk went on from it."""

    @property
    def effect(self) -> float:
        """The log of the ratio, or minus infinity for a failure."""
        return math.log(self.ratio) if self.ratio else -math.inf


@dataclass(frozen=True)
class Sweep:
    """One visit to one program: a few positions with their choices' outcomes, or a walk."""

    program: str
    """The program's digest."""
    round: int
    situations: tuple[Situation, ...]
    transitions: tuple[Transition, ...]
    sites: int = 0
    """How many sites the program's measurements are split into."""

    def to_json(self) -> dict[str, Any]:
        """`asdict` gives the same, but copies every feature, which takes minutes on a large survey."""
        situations = [
            vars(each) | {"observation": vars(each.observation), "options": list(map(vars, each.options))}
            for each in self.situations
        ]
        transitions = [vars(each) | {"choice": vars(each.choice)} for each in self.transitions]
        return vars(self) | {"situations": situations, "transitions": transitions}

    @classmethod
    def from_json(cls, data: Mapping[str, Any]) -> Self:
        """Read a sweep. One of format 2 lacks what has a default here."""
        situations = tuple(map(_read_situation, data["situations"]))
        transitions = (Transition(**each | {"choice": _read_choice(each["choice"])}) for each in data["transitions"])
        return cls(data["program"], data["round"], situations, tuple(transitions), data.get("sites", 0))


def _read_situation(data: Mapping[str, Any]) -> Situation:
    seen = Observation(data["observation"]["text"], tuple(data["observation"]["features"]))
    options = tuple(map(_read_choice, data.get("options", ())))
    return Situation(seen, tuple(data.get("recent", ())), options, data.get("open", 0))


def _read_choice(data: Mapping[str, Any]) -> Choice:
    return Choice(data["action"], data["site"], tuple(data["features"]), data["text"], tuple(data["touches"]))


@dataclass(frozen=True)
class Experience:
    """All the sweeps of a survey."""

    sweeps: tuple[Sweep, ...]
    opened: Mapping[str, Observation]
    """Each program's first observation, by digest."""
    cheap: bool = False
    """Whether evaluations are so quick that walks are trained on the task itself."""
    given: tuple[str, ...] = ()
    """The start that the first round began from, if an earlier client had learned one."""
    dropped: tuple[str, ...] = ()
    """The edits that a round added to the start, and that its last check took out again."""

    @classmethod
    def of(cls, subjects: Collection[Subject]) -> Self:
        """Return an experience of these programs with no sweeps yet."""
        return cls((), {each.program.digest: each.opened.observation for each in subjects})

    def only(self, programs: Collection[str]) -> Self:
        """Keep only these programs' sweeps. A fold must know nothing of the programs that it validates on."""
        kept = set(programs)
        return replace(self, sweeps=tuple(each for each in self.sweeps if each.program in kept))

    @property
    def programs(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys(each.program for each in self.sweeps))

    def seen(self, sweep: Sweep, situation: int) -> Observation:
        """Return the observation at one of a sweep's situations, with its text filled in."""
        found = sweep.situations[situation].observation
        return found if found.text else Observation(self.opened[sweep.program].text, found.features)

    def observations(self) -> list[Observation]:
        """Return the observation at every position."""
        return [self.seen(sweep, at) for sweep in self.sweeps for at in range(len(sweep.situations))]

    def choices(self) -> list[Choice]:
        """Return the choices that were taken or recorded as open, at every position."""
        offered = (choice for sweep in self.sweeps for each in sweep.situations for choice in each.options)
        return [*(each.choice for each in self.transitions()), *offered]

    def transitions(self, *rounds: int) -> Iterator[Transition]:
        """Yield the transitions of the given rounds, or of all rounds if none is given."""
        return (each for sweep in self.sweeps if not rounds or sweep.round in rounds for each in sweep.transitions)

    def additions(self, action_set: ActionSet) -> dict[int, tuple[str, ...]]:
        """Return the edits that each round adds to the learned start. A walk has none: its steps depend on when."""
        edits, found, pooled = not (action_set.walk or action_set.searches), {}, Tally(())
        for number in sorted({each.round for each in self.sweeps if each.round >= 0}):
            at_start = [each for each in self.transitions(number) if edits and not (each.before or each.choice.site)]
            pooled.add(at_start)
            found[number] = _paying_edits(Tally(at_start), pooled, SIGN_TEST_THRESHOLDS[number])
        return found

    def start(self, action_set: ActionSet) -> tuple[str, ...]:
        """Return the learned start: the edits that pay on most programs. Each round's correct the earlier."""
        return (
            *self.given,
            *(name for each in self.additions(action_set).values() for name in each if name not in self.dropped),
        )


def _paying_edits(tally: "Tally", pooled: "Tally", threshold: float) -> tuple[str, ...]:
    """Return the whole-program edits that paid in a round, and helped there more often than by luck.

    Over all the `pooled` rounds they must have hardly ever failed. The best comes last, so that it wins if two set
    the same thing.
    """
    paying = {}
    for name, total in tally.net.items():
        wins, losses = tally.helped[name], tally.hurt[name]
        sound = pooled.failed[name] <= FAILING_SHARE * pooled.tries[name]
        if total > 0 and sound and wins - losses > threshold * math.sqrt(wins + losses):
            paying[name] = total / (tally.tries[name] + PRIOR_TRIES)
    return tuple(sorted(paying, key=paying.__getitem__)[-START_LENGTH:])


class Tally:
    """Counts each action's tries, wins, losses and failures, and sums its effects."""

    def __init__(self, transitions: Iterable[Transition]) -> None:
        self.tries, self.helped, self.hurt, self.failed = (Counter[str]() for _ in range(4))
        self.gain: dict[str, float] = {}
        self.net: dict[str, float] = {}
        """The sum of all effects, where `gain` sums only the positive ones."""
        self.add(transitions)

    def add(self, transitions: Iterable[Transition]) -> None:
        for transition in transitions:
            name = transition.choice.action
            effect = transition.effect if transition.ratio else 0.0
            self.tries[name] += 1
            if not transition.ratio:
                self.failed[name] += 1
            elif effect > 0:
                self.helped[name] += 1
            elif effect < 0:
                self.hurt[name] += 1
            self.gain[name] = self.gain.get(name, 0) + max(effect, 0)
            self.net[name] = self.net.get(name, 0) + effect
        self._typical_gain = sum(self.gain.values()) / max(self.helped.total(), 1) or 1.0

    def mean_gain(self, name: str) -> float:
        return self.gain.get(name, 0) / max(self.tries[name], 1)

    def exploration_bonus(self, name: str) -> float:
        """Return about how far one more typical win would raise the action's mean gain. This favours the untried."""
        return self._typical_gain / (self.tries[name] + 1)

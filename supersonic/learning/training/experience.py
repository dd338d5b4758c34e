"""Real transitions, as a survey records them. Every trial of a search learns from these."""

import math
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any, Self

from supersonic.environment.evaluator import Subject
from supersonic.protocol import ActionSet, Choice, Observation

PRIOR_TRIES = 3
"""An action is ranked for the start as if it had also been tried this often to no effect."""
SIGN_TEST_THRESHOLD = 1.2
"""How far an action's wins must exceed its losses, in standard deviations if both were equally likely."""
START_LENGTH = 24
"""The most actions that one round adds to the start."""
MAX_OBSERVATIONS = 400
SHARED = -1
"""The round of a sweep that another run left in the store."""


@dataclass(frozen=True)
class Situation:
    """What was observed at one candidate of a sweep, and which actions were masked there."""

    observation: Observation
    """Its text is left empty if it equals the text that the program was opened with."""
    masked: tuple[str, ...]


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
    """`before` and `after` are indices into the sweep's situations."""

    @property
    def effect(self) -> float:
        """The log of the ratio, or minus infinity for a failure."""
        return math.log(self.ratio) if self.ratio else -math.inf


@dataclass(frozen=True)
class Sweep:
    """One episode on one program: a sweep of edits, or a walk."""

    program: str
    """The program's digest."""
    round: int
    situations: tuple[Situation, ...]
    """The distinct situations that it passed through, beginning with its start."""
    choices: tuple[Choice, ...]
    """A sample of the choices that were listed at its start."""
    transitions: tuple[Transition, ...]
    ratio: float
    """The best gain that it reached over its start."""

    def to_json(self) -> dict[str, Any]:
        """`asdict` gives the same, but copies every feature, which takes minutes on a large survey."""
        situations = [vars(each) | {"observation": vars(each.observation)} for each in self.situations]
        transitions = [vars(each) | {"choice": vars(each.choice)} for each in self.transitions]
        parts = {"situations": situations, "choices": list(map(vars, self.choices)), "transitions": transitions}
        return vars(self) | parts

    @classmethod
    def from_json(cls, data: Mapping[str, Any]) -> Self:
        situations = tuple(map(_read_situation, data["situations"]))
        choices = tuple(map(_read_choice, data["choices"]))
        transitions = (Transition(**each | {"choice": _read_choice(each["choice"])}) for each in data["transitions"])
        return cls(data["program"], data["round"], situations, choices, tuple(transitions), data["ratio"])


def _read_situation(data: Mapping[str, Any]) -> Situation:
    seen = data["observation"]
    return Situation(Observation(seen["text"], tuple(seen["features"])), tuple(data["masked"]))


def _read_choice(data: Mapping[str, Any]) -> Choice:
    return Choice(data["action"], data["site"], tuple(data["features"]), data["text"])


@dataclass(frozen=True)
class Experience:
    """All the sweeps of a survey."""

    sweeps: tuple[Sweep, ...]
    opened: Mapping[str, Observation]
    """Each program's first observation, by digest."""
    projects: Mapping[str, str]
    cheap: bool = False
    """Whether evaluations are so quick that clients train on the task itself."""

    @classmethod
    def of(cls, subjects: Collection[Subject]) -> Self:
        """Return an experience of these programs with no sweeps yet."""
        opened = {each.program.digest: each.opened.observation for each in subjects}
        return cls((), opened, {each.program.digest: each.program.project or each.program.name for each in subjects})

    def only(self, programs: Collection[str]) -> Self:
        """Keep only these programs' sweeps. A fold must know nothing of the programs that it validates on."""
        return replace(self, sweeps=tuple(each for each in self.sweeps if each.program in programs))

    @property
    def programs(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys(each.program for each in self.sweeps))

    def seen(self, sweep: Sweep, situation: int) -> Observation:
        """Return the observation at one of a sweep's situations, with its text filled in."""
        found = sweep.situations[situation].observation
        return found if found.text else Observation(self.opened[sweep.program].text, found.features)

    def observations(self) -> list[Observation]:
        """Return an evenly spaced sample of the sweeps' distinct observations."""
        seen = list(dict.fromkeys(self.seen(sweep, at) for sweep in self.sweeps for at in range(len(sweep.situations))))
        return seen[:: len(seen) // MAX_OBSERVATIONS + 1]

    def choices(self) -> list[Choice]:
        return list(dict.fromkeys(choice for sweep in self.sweeps for choice in sweep.choices))

    def transitions(self, *rounds: int) -> Iterator[Transition]:
        """Yield the transitions of the given rounds, or of all rounds if none is given."""
        return (each for sweep in self.sweeps if not rounds or sweep.round in rounds for each in sweep.transitions)

    def ranking(self, action_set: ActionSet, *rounds: int) -> tuple[str, ...]:
        """Return every action, best mean gain first. In a walk a loss is not reverted, and so counts."""
        tally = Tally(self.transitions(*rounds))
        mean = tally.mean_effect if action_set.walk else tally.mean_gain
        return tuple(sorted(action_set.actions, key=lambda name: -mean(name)))

    def client_order(self, action_set: ActionSet) -> tuple[str, ...]:
        """Rank the actions by the rounds that began at a learned start, as a client does, or by all if none did."""
        return self.ranking(action_set, *{each.round for each in self.sweeps if each.round > 0})

    def start(self, action_set: ActionSet) -> tuple[str, ...]:
        """Return the learned start: the edits made before the first evaluation. Each round's correct the earlier."""
        if action_set.walk:
            return ()  # What these actions do depends on when they are taken.
        rounds = sorted({each.round for each in self.sweeps} - {SHARED})
        return tuple(name for number in rounds for name in _paying_edits(self.transitions(number)))


def _paying_edits(transitions: Iterable[Transition]) -> tuple[str, ...]:
    """Return the whole-program edits that paid on average, never failed, and helped more often than by luck.

    The best comes last, so that it wins if two set the same thing.
    """
    tally = Tally(each for each in transitions if not each.choice.site)
    paying = {}
    for name, total in tally.net.items():
        wins, losses = tally.helped[name], tally.hurt[name]
        if total > 0 and not tally.failed[name] and wins - losses > SIGN_TEST_THRESHOLD * math.sqrt(wins + losses):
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

    def mean_effect(self, name: str) -> float:
        return self.net.get(name, 0) / max(self.tries[name], 1)

    def exploration_bonus(self, name: str) -> float:
        """Return about how far one more typical win would raise the action's mean gain. This favours the untried."""
        return self._typical_gain / (self.tries[name] + 1)

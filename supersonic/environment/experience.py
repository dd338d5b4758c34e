"""What a survey found, frozen: every trial of a search starts from this."""

import math
from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

from supersonic.protocol import ActionSet, Observation
from supersonic.runs.store import Recording, Transition

SCEPTICISM = 3
"""An action joins the start as if it had also been tried this often to no effect."""
START_LENGTH = 24
OBSERVATIONS = 400


@dataclass(frozen=True)
class Situation:
    observation: Observation
    focus: int
    masked: tuple[str, ...]

    @classmethod
    def from_json(cls, data: Mapping[str, Any]) -> Self:
        seen = data["observation"]
        return cls(Observation(seen["text"], tuple(seen["features"])), data["focus"], tuple(data["masked"]))


@dataclass(frozen=True)
class Sweep:
    program: str
    """Its digest."""
    legal: tuple[str, ...]
    """The actions that were unmasked where the sweep began."""
    recording: Recording
    situations: tuple[Situation, ...] = ()
    """Those that it met, if the actions search or move a focus. The first is where it began."""
    steps: tuple[tuple[int, int], ...] = ()
    """For each transition, the situations before and after."""

    @classmethod
    def from_json(cls, data: Mapping[str, Any]) -> Self:
        situations = tuple(map(Situation.from_json, data.get("situations", ())))
        steps = tuple((before, after) for before, after in data.get("steps", ()))
        return cls(data["program"], tuple(data["legal"]), Recording.from_json(data["recording"]), situations, steps)


@dataclass(frozen=True)
class Experience:
    first: tuple[Sweep, ...]
    """From the task's own start."""
    second: tuple[Sweep, ...]
    """From the start that the earlier sweeps suggest."""
    good: tuple[Sweep, ...]
    """Each program's best episodes in the evaluation store, whichever run made them."""
    between: tuple[Sweep, ...] = ()
    """In a large survey, from the start that the first sweeps suggest, to correct it for the second."""

    @classmethod
    def from_json(cls, data: Mapping[str, Any]) -> Self:
        return cls(**{name: tuple(map(Sweep.from_json, sweeps)) for name, sweeps in data.items()})

    def only(self, programs: Collection[str]) -> Self:
        """The experience of a fold, which must know nothing of the programs that it validates on."""
        kept = {name: tuple(each for each in sweeps if each.program in programs) for name, sweeps in vars(self).items()}
        return replace(self, **kept)

    def observations(self) -> list[Observation]:
        """A sample of what the sweeps saw on their way, if they recorded it."""
        seen = list(dict.fromkeys(each.observation for sweep in self.first + self.second for each in sweep.situations))
        return seen[:: len(seen) // OBSERVATIONS + 1]

    def ranking(self, action_set: ActionSet) -> tuple[str, ...]:
        """Every action, by its mean gain from the task's start. Moves of the focus come last."""
        means = Tally(self.first).mean_gain
        return tuple(sorted(action_set.actions, key=lambda name: (name in action_set.free, -means(name))))

    def start(self, action_set: ActionSet) -> tuple[str, ...]:
        """The edits that are made at once, before the first evaluation."""
        if action_set.walk:
            return ()  # What these actions do depends on when they are taken.
        return _paying(self.first, action_set) + _paying(self.between, action_set)


def _paying(sweeps: Sequence[Sweep], action_set: ActionSet) -> tuple[str, ...]:
    """The edits that paid on average, losses included, and helped at least as often as they hurt.

    The best comes last, so that it holds if two set the same thing. Where the focus moves, only edits that are
    open at the first focus count.
    """
    tally, opening = Tally(sweeps), {name for sweep in sweeps for name in sweep.legal}
    paying = {
        name: total / (tally.tries[name] + SCEPTICISM)
        for name, total in tally.net.items()
        if total > 0 and tally.helped[name] >= tally.hurt[name] and (name in opening or not action_set.free)
    }
    return tuple(sorted(paying, key=paying.__getitem__)[-START_LENGTH:])


def log_gain(transition: Transition) -> float:
    return math.log(transition.ratio) if transition.ratio else 0.0


class Tally:
    """How each action has done over some sweeps."""

    def __init__(self, sweeps: Sequence[Sweep]) -> None:
        self.tries: Counter[str] = Counter()
        self.gain: dict[str, float] = {}
        self.net: dict[str, float] = {}
        """As `gain`, less the losses. An action that has ever failed counts as a loss whatever it gained."""
        self.helped: Counter[str] = Counter()
        self.hurt: Counter[str] = Counter()
        for transition in (each for sweep in sweeps for each in sweep.recording.transitions):
            name, gain = transition.action, log_gain(transition)
            self.tries[name] += 1
            self.helped[name] += gain > 0
            self.hurt[name] += gain < 0
            self.gain[name] = self.gain.get(name, 0) + max(gain, 0)
            self.net[name] = self.net.get(name, 0) + (gain if transition.ratio else -math.inf)

    def mean_gain(self, name: str) -> float:
        return self.gain.get(name, 0) / max(self.tries[name], 1)

    def promise(self, name: str) -> float:
        """The mean gain, as if the action had also helped once by the usual amount: the untried get a turn."""
        usual = sum(self.gain.values()) / max(self.helped.total(), 1) or 1.0
        return (self.gain.get(name, 0) + usual) / (self.tries[name] + 1)

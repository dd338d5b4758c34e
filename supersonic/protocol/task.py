"""A task that is written in Python subclasses `Task`."""

import statistics
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import ClassVar

from supersonic.protocol.errors import choose
from supersonic.protocol.values import (
    ActionSet,
    Artifact,
    Candidate,
    Choice,
    Description,
    Exported,
    Measurement,
    Observation,
    Opened,
    Program,
)

TIMED_PAIRS = 7
"""The least and the greatest of this many ratios are a 98% interval for their median."""


@dataclass(frozen=True)
class Option:
    """An option is a setting of a task. It appears on the command line as `--name VALUE`."""

    name: str
    help: str
    default: str = ""
    repeats: bool = False
    """Whether it may be given several times. The task then gets the values joined by `separator`."""
    separator: str = " "


class Task(ABC):
    """A task defines a compiler optimisation problem. It runs in its own process, and several threads call it at once.

    It needs `describe`, `open` and `measure`, and then `apply` for plain actions, or `choices` and `apply_at`.

    Keep nothing but caches: the process may be restarted between any two calls. Raise `BadInput` for
    what the user must fix and `MachineFault` for what is worth another try. A candidate that fails is a
    `Measurement` with an outcome, not an exception.
    """

    options: ClassVar[tuple[Option, ...]] = ()

    def __init__(self, settings: Mapping[str, str] | None = None) -> None:
        self.settings = {option.name: option.default for option in self.options}
        for name, value in (settings or {}).items():
            self.settings[choose("task option", name, self.settings)] = value

    @abstractmethod
    def describe(self) -> Description:
        """Name the metric, the actions and the benchmarks."""

    @abstractmethod
    def open(self, program: Program) -> Opened:
        """Measure the program's baseline, and give its start candidates and observation.

        Raise `NothingToTune` if the program is valid but empty, such as a file that compiles to nothing.
        """

    @abstractmethod
    def measure(self, program: Program, candidate: Candidate) -> Measurement:
        """Compile and measure a candidate. This is one evaluation."""

    def apply(self, program: Program, candidate: Candidate, action: str) -> Candidate:
        """Return the candidate that an unmasked action leads to."""
        return self.apply_at(program, candidate, action, "")

    def export(self, program: Program, candidate: Candidate | None) -> Exported:
        """Build, check and measure the artifacts afresh. `None` asks for the baseline's.

        By default the one artifact is the plan, which is measured again and not checked.
        """
        artifacts = (Artifact("plan", "plan.txt", candidate.plan.encode() if candidate else b""),)
        if candidate is None:
            return Exported(self.open(program).baseline, artifacts=artifacts)
        description = self.describe()
        if not description.timed:
            return Exported(self.measure(program, candidate), artifacts=artifacts)
        pairs = [(self.open(program).baseline, self.measure(program, candidate)) for _ in range(TIMED_PAIRS)]
        if failed := [each for _, each in pairs if not each.ok]:
            return Exported(failed[0])
        ratios = [description.ratio(before.value, after.value) for before, after in pairs]
        baseline, measurement = pairs[ratios.index(statistics.median_low(ratios))]
        return Exported(measurement, artifacts=artifacts, interval=(min(ratios), max(ratios)), baseline=baseline)

    def provisional(self, program: Program, candidate: Candidate) -> Sequence[Artifact]:
        """Return at once what can be had of a measured candidate's artifacts, for an interrupted search."""
        return ()

    def forget(self) -> None:  # noqa: B027
        """Drop what is cached of programs. A new caller has come, and their files may have been edited since."""

    def mask(self, program: Program, candidate: Candidate, action_set: ActionSet) -> Sequence[bool]:
        """Say for each action of the set whether it may be applied. By default all may, if there is an `apply`."""
        return [type(self).apply is not Task.apply] * len(action_set.actions)

    def choices(self, program: Program, candidate: Candidate, action_set: ActionSet) -> Sequence[Choice]:
        """List the actions that may be applied at a site, each with its features. By default there are none."""
        return ()

    def apply_at(self, program: Program, candidate: Candidate, action: str, site: str) -> Candidate:
        """Return the candidate that an action at a site leads to, or the same one if that choice is not legal."""
        return candidate

    def observe(self, program: Program, candidate: Candidate) -> Observation | None:
        """Return the candidate's observation, or `None` if it is the one that `open` gave."""
        return None

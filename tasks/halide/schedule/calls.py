"""A schedule as values: the calls that are made on each definition of a pipeline."""

from dataclasses import dataclass

from supersonic_tasks.halide.pipeline.analysis import Func
from supersonic_tasks.halide.pipeline.definitions import Conditions

GUARD = "TailStrategy.GuardWithIf"


@dataclass(frozen=True)
class Variable:
    """Identifies a loop variable in a scheduling call."""

    kind: str
    """A `pure` or `domain` variable is the Func's own, and `key` is its index. A `new` Var or a `part` (an RVar split
    from a domain) is made by the schedule, and `key` is its name."""
    key: int | str
    func: str = ""
    stage: int = 0


@dataclass(frozen=True)
class Handle:
    """Identifies a Func, or if `factor` is not 0, the intermediate Func that `rfactor` makes from that stage of it."""

    func: str
    factor: int = 0


@dataclass(frozen=True)
class Level:
    """Identifies a loop of a Func, in one of its stages or, with -1, in the last that has it."""

    handle: Handle
    variable: Variable
    stage: int = -1


Argument = Variable | Handle | Level | int | str
Call = tuple[str, tuple[Argument, ...]]


@dataclass(frozen=True)
class Chain:
    """Holds the scheduling calls on one definition. A string argument names a value of one of Halide's enums."""

    handle: Handle
    stage: int
    calls: tuple[Call, ...]
    conditions: Conditions = ()
    """The specialisation of the definition that the calls are made on, if any."""

    @property
    def methods(self) -> set[str]:
        return {method for method, _ in self.calls}


@dataclass(frozen=True)
class Schedule:
    funcs: tuple[Func, ...]
    """The pipeline's own, and then the copies that the schedule makes of them, each after what it is made from."""
    chains: tuple[Chain, ...]

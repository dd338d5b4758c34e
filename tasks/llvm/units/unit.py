"""What a project needs of a translation unit, whichever compiler it is for."""

from abc import abstractmethod
from pathlib import Path

from supersonic.protocol import BadInput
from supersonic_tasks.common.binary.objects import Object
from supersonic_tasks.llvm.launcher.recipes import Recipe
from supersonic_tasks.llvm.units.tunable import Tunable


class Untunable(BadInput):
    """A unit cannot be tuned. A project skips it for the `reason`."""

    def __init__(self, name: str, reason: object, compiles: bool = True) -> None:
        super().__init__(f"{name} cannot be tuned, as {reason}" if compiles else f"{name} does not compile: {reason}")
        self.reason = str(reason) if compiles else f"it does not compile: {reason}"


class Unit(Tunable):
    """Creating one compiles its baseline, and raises `Untunable` or `NothingToTune` if that is of no use."""

    file: Object
    """The baseline's object."""
    output: Path
    """Where the user's command writes the object."""
    identity: str
    """All that the object depends on, as text."""
    mismatch = ""
    """Why our steps cannot reproduce the compiler's output, so that the unit is not tuned. Empty if they can."""
    untested_reason = "no --check was given"

    @abstractmethod
    def object_of(self, plan: str) -> Object: ...

    @abstractmethod
    def recipe(self, plan: str, root: str) -> Recipe:
        """Return the entry of `recipes.json` for a plan, in a project whose top folder is `root`."""

"""The base of the commands of a build that `supersonic-cc` can repeat by a recipe."""

import contextlib
import os
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

from supersonic_tasks.common.builds.commands import Unsupported
from supersonic_tasks.common.process.execution import Failed
from supersonic_tasks.llvm.driver.jobs import NoObject, Runner
from supersonic_tasks.llvm.edits.edit import Edit
from supersonic_tasks.llvm.launcher.recipes import Digests, Recipe, Recipes

Warn = Callable[[str], None]
RUN = Runner()


class Replay(ABC):
    """One command with its recipe.

    Creating one raises `NoObject` if the recipe is for another command, and `Unsupported` if it cannot be applied.
    A method that raises `Unsupported` leaves the files as the user's own command makes them.
    """

    recipe: Recipe
    output: str
    catalogue: Mapping[str, Any]
    """The compiler's `edits` by name, and those that are `withdrawn`."""

    @abstractmethod
    def apply(self, chosen: Sequence[Edit], warn: Warn) -> Digests:
        """Write the output again with the chosen edits, after the user's own command has written it."""

    def probe(self, marker: str) -> None:
        """Write a unit again, so that it removes the file `marker` when any of its code runs."""
        raise NotImplementedError

    def require_unit(self, known: Recipes, source: str, located: tuple[str, str]) -> None:
        """Raise `NoObject` unless the command compiles the unit whose root and name were `located` to a file."""
        if known.locate(source) != located or self.output in ("-", os.devnull):
            raise NoObject

    def require_level(self, level: str, baseline_level: str) -> None:
        """Raise `Unsupported` for another kind of build than the tuned one, such as one for debugging."""
        if level not in (self.recipe.level, baseline_level):
            raise Unsupported(f"it was tuned for a build at {self.recipe.level or '-O0'}, not {level or '-O0'}")


def allowed(chosen: Sequence[Edit], forbidden: Mapping[str, str], warn: Warn) -> list[Edit]:
    """Return the edits that are not forbidden, and warn of the others."""
    for name, reason in forbidden.items():
        warn(f"without the edit {name}, as {reason}")
    return [each for each in chosen if each.name not in forbidden]


@contextlib.contextmanager
def else_as_given(command: Sequence[str], directory: str) -> Iterator[None]:
    """Run the user's command again if the block fails, since that may have overwritten its output or its map file."""
    try:
        yield
    except (Failed, Unsupported, ValueError) as reason:
        RUN.printed(command, directory)
        raise Unsupported(str(reason).splitlines()[0]) from None

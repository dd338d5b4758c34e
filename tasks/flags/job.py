"""An opened program: its baseline, the flags that it must not have, and what both objectives do with a plan."""

import contextlib
import functools
import math
import os
import re
import shlex
import tempfile
import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from supersonic.protocol import Artifact, BadInput, Choice, Exported, Measurement, Opened
from supersonic_tasks.common.builds import sealed
from supersonic_tasks.common.process import locks
from supersonic_tasks.common.process.execution import Failed
from supersonic_tasks.flags import table
from supersonic_tasks.flags.builders import Builder, Built, TreeBuilder
from supersonic_tasks.flags.compiler import Compiler, as_arguments
from supersonic_tasks.flags.inspection import Inspection

BASELINE_SECONDS = 3600
_FLOAT_ARGUMENT = re.compile(r"\b(\w+) ?\((?:[^(),]*,)*\s*-?(?:\d+\.|\.\d)[\w.+-]*\s*[,)]")
_DEFINITION = re.compile(r"\b(\w+) ?\(([^(){};]*)\)[\w\s]*\{")
_PRODUCT, _SUM = re.compile(r"[\w)\]] ?\*=? ?[\w(.-]"), re.compile(r"(?<![-+])[-+](?![-+>])")


@dataclass(frozen=True)
class Setup:
    """What all the programs of a task share."""

    compiler: Compiler
    user_flags: Sequence[str]
    fixed: Sequence[str]
    """The flags that the task gives to the baseline and to every candidate."""
    flags: Collection[str]
    """Every level and flag that a plan may have."""
    at_sites: Sequence[str]
    """The actions for one hot unit or function."""
    lto: Sequence[str]
    """The flags that turn on link-time optimisation."""


class Job(ABC):
    """A program with its baseline. There is a subclass for each objective."""

    level: str
    baseline: Measurement
    digest: str
    baseline_build: Built
    needed: Collection[str] = ()
    """The flags that its plans with a profile must keep."""

    def __init__(self, name: str, builder: Callable[[], Builder], setup: Setup) -> None:
        self._name, self._setup, self._fixed, self._seconds = name, setup, setup.fixed, BASELINE_SECONDS
        self._folder = sealed.scratch(self)
        with self._failure_as_bad_input(), locks.working():
            self.builder = builder()

    @abstractmethod
    def opened(self) -> Opened: ...

    def choices(self, plan: str) -> Sequence[Choice]:
        """Return the edits of single units or functions that a plan is open to."""
        return ()

    @abstractmethod
    def measure(self, plan: str) -> Measurement: ...

    @abstractmethod
    def export(self, plan: str | None, out: str) -> Exported:
        """Build and check a plan afresh, or the baseline. Its artifacts will lie in the folder `out`."""

    def provisional(self, plan: str, out: str) -> Sequence[Artifact]:
        """Return the artifacts of a measured plan that need no further build."""
        return with_flags_file(Exported(self.baseline), self._words(plan), ()).artifacts

    @property
    def _identity(self) -> str:
        return repr((self.builder.identity, self._fixed))

    @contextlib.contextmanager
    def _failure_as_bad_input(self) -> Iterator[None]:
        try:
            yield
        except Failed as failure:
            raise BadInput(f"{self._name} does not build: {failure}") from None

    def _build_baseline(self, level: str, linked: bool) -> Built:
        """Build a baseline, and let its time set the limit for candidates."""
        folder = Path(tempfile.mkdtemp(dir=self._folder))
        with self._failure_as_bad_input(), locks.working():
            began = time.monotonic()
            built = self.builder.build([*self._fixed, level], folder, BASELINE_SECONDS, linked)
            self._seconds = math.ceil(20 + 10 * (time.monotonic() - began))
        return built

    def _require_flags_take_effect(self) -> None:
        """Raise `BadInput` if the user's build gives the same files at -O0 as at the baseline's level."""
        if isinstance(self.builder, TreeBuilder) and self.baseline_build.executable.digest:
            with contextlib.suppress(Failed), self._built("-O0", linked=True) as plain:
                if plain.executable.digest == self.baseline_build.executable.digest:
                    raise BadInput(
                        f"--build makes the same of {self._name} at -O0 as at {self.level}: {{flags}} does not reach "
                        "the compiler, or another -O follows it"
                    )

    @functools.cached_property
    def _inspection(self) -> Inspection:
        compiler = self._setup.compiler
        return Inspection(compiler, self.baseline_build, table.contracts(compiler.family, self._setup.user_flags))

    @property
    def _fuses(self) -> bool:
        return self._inspection.fuses

    @functools.cached_property
    def forbidden(self) -> dict[str, str]:
        """Maps each flag that this program must not have to the reason."""
        setup, flags = self._setup, [each for each in self._setup.flags if each != self.level]
        reasons = table.forbidden(flags, (), self.builder.assembly, self._fuses)
        # clang rounds a * b + c in another way if inlining makes its operands constants, and no instruction shows that.
        may_fold = setup.compiler.family == "clang" and {"-ffp-contract=off", "-ffast-math"}.isdisjoint(
            setup.user_flags
        )
        if may_fold and _FLOAT_ARGUMENT.search(text := self.builder.text):
            # Few programs have no such argument, and LTO and PGO gain too much to withhold them on so slight a sign.
            spared = () if _passes_constant_to_product(text) else (table.LTO, table.PROFILE)
            inlining = (each for each in flags if re.search(table.INLINING, each) and each not in spared)
            reasons |= dict.fromkeys(inlining, "that may change how it rounds")
        return reasons

    def _require_allowed(self, plan: str) -> None:
        for flag in self.forbidden.keys() & plan.split():
            raise Failed("invalid", f"it cannot have {flag}, as {self.forbidden[flag]}")

    @property
    def _baseline_name(self) -> str:
        return f"{self._setup.compiler.family} {self.level}"

    @contextlib.contextmanager
    def _built(self, plan: str, linked: bool) -> Iterator[Built]:
        with tempfile.TemporaryDirectory(dir=self._folder) as folder:
            with locks.working():
                built = self.builder.build(self._words(plan), Path(folder), self._seconds, linked)
            yield built

    def _words(self, plan: str) -> list[str]:
        return [*self._fixed, *as_arguments(plan.split())]


def with_flags_file(exported: Exported, words: Sequence[str], others: Sequence[Artifact]) -> Exported:
    listed = Artifact("flags", "flags.txt", os.fsencode(shlex.join(words)) + b"\n")
    return replace(exported, artifacts=(listed, *others), changes=tuple(words))


def _passes_constant_to_product(text: str) -> bool:
    """Return whether a floating-point constant is passed to a function that has a product and a sum in one statement.

    A function of the program that passes its parameters on to such a function counts too.
    """
    given = set(_FLOAT_ARGUMENT.findall(text))
    definitions = [each for each in _DEFINITION.finditer(text) if each[1] not in ("if", "while", "switch", "for")]
    ends = [*(each.start() for each in definitions[1:]), len(text)]
    bodies = [(each[1], text[each.end() : end]) for each, end in zip(definitions, ends, strict=False)]
    numeric = {each[1] for each in definitions if re.search(r"\b(float|double)\b", each[2])}
    waiting = list(given)
    for name in waiting:
        for body in (body for own, body in bodies if own == name):
            if any(_PRODUCT.search(each) and _SUM.search(each) for each in body.split(";")):
                return True
            waiting += (called := numeric.intersection(re.findall(r"(\w+) ?\(", body)) - given)
            given |= called
    return False

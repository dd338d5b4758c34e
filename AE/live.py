"""A case study measured while someone watches, cut down to about five minutes."""

import io
import math
import os
import sys
import tempfile
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from AE.report import figures, pages, summaries
from AE.storage.records import RECORDED, Record
from AE.studies import runner
from AE.studies.catalogue import STANDARD, Study
from supersonic.protocol import BadInput
from supersonic.protocol.errors import choose
from supersonic.storage.provenance import cores

SCALE = "SUPERSONIC_AE_SCALE"
SECONDS = 300
"""About how long a call may take. A notebook may set it."""
FOLDER = Path("runs", "AE", "live")
KINDS = {"time": "seconds", "cycle": "evaluations"}
LEAST = {"seconds": 3, "evaluations": 4}
"""The largest budget is not scaled below this, or the first starts would be all that is measured."""

Budgets = Sequence[float | str]


@dataclass(frozen=True)
class Pace:
    """Roughly the seconds that things take. They decide only how far a call is cut down."""

    methods: tuple[str, ...]
    program: float
    start: float
    evaluation: float
    timing: float
    side_by_side: bool = False


PACES = {
    "halide": Pace(("client", "OpenTuner"), 30, 4, 1.6, 12),
    "tvm": Pace(("client", "MetaSchedule", "OpenTuner"), 5, 10, 0.7, 4),
    "llvm": Pace(("client", "prior", "OpenTuner"), 0, 2, 0.2, 0.5, True),
    "stoke": Pace(("client", "OpenTuner", "polish"), 0, 1.5, 0.2, 2, True),
}


class Live:
    def __init__(self, task: str, kind: str = "cycle", budgets: Budgets | None = None) -> None:
        """`kind` says whether the budgets are seconds (`time`) or evaluations (`cycle`)."""
        self._study, self._pace = next(each for each in STANDARD.values() if each.task == task), PACES[task]
        self._axis, self._wanted = _axis(kind), _numbers([self._study.evaluations] if budgets is None else budgets)
        self._used: Sequence[float] = ()
        self.records: list[Record] = []

    def measure(
        self, programs: int | str | None = None, timings: int = 1, kind: str = "", budgets: Budgets | None = None
    ) -> None:
        """On so many of the case's programs, or on one by its name."""
        if budgets is not None:
            self._axis, self._wanted = _axis(kind), _numbers(budgets)
        if not isinstance(timings, int) or timings < 1:
            raise BadInput(f"the number of timings must be a whole number, at least 1, not {timings!r}")
        whole = replace(
            self._study, programs=self._named(programs), methods=self._pace.methods, timings=timings, seeds=1
        )
        factor = self._factor(whole)
        study, self._used = self._scaled(whole, factor), self._budgets(factor)
        if study != self._scaled(whole, 1):
            why = f"as {SCALE} says" if os.environ.get(SCALE) else f"to take about {SECONDS} s"
            print(f"Asked for: {self._said(self._wanted, whole)}.")
            print(f"Scaled {why}: {self._said(self._used, study)}. {SCALE}=1 runs it whole.", flush=True)
        FOLDER.mkdir(parents=True, exist_ok=True)
        self.records = runner.run(study, Path(tempfile.mkdtemp(prefix=f"{study.name}-", dir=FOLDER)))

    def show(self, kind: str = "") -> None:
        """The tables of what was measured last."""
        axis = _axis(kind) if kind else self._axis
        if not self.records:
            raise BadInput("nothing has been measured yet: the tables show what the last Exec call found")
        budgets = self._used if axis == self._axis and len(self._wanted) > 1 else ()
        for label, curves in summaries.groups(self.records):
            display(summaries.by_budget(label, curves, axis, budgets))
            display(summaries.by_program(label, curves))

    def plot(self, kind: str = "") -> None:
        """The recorded evaluation, and not what was measured here."""
        study, axis = self._study, _axis(kind) if kind else self._axis
        if not (found := list(summaries.groups(pages.recorded(study.name)))):
            raise BadInput(f"{RECORDED} has no records of the study '{study.name}'")
        label, curves = found[0]
        image = io.BytesIO()
        figures.draw(f"{study.title}, {label}: the recorded evaluation", curves, [axis]).savefig(image, format="png")
        if _in_notebook():
            display(sys.modules["IPython.display"].Image(image.getvalue()))
        else:
            FOLDER.mkdir(parents=True, exist_ok=True)
            (file := FOLDER / f"{study.name}-{axis}.png").write_bytes(image.getvalue())
            print(f"The figure is in {file}")

    def _named(self, programs: int | str | None) -> tuple[str, ...]:
        every = self._study.programs
        if isinstance(programs, str | os.PathLike):
            return (os.fspath(programs),)
        if programs is not None and not (isinstance(programs, int) and 1 <= programs <= len(every)):
            raise BadInput(f"the number of benchmarks must be from 1 to {len(every)}, not {programs!r}")
        return every[:programs]

    def _factor(self, whole: Study) -> float:
        if given := os.environ.get(SCALE):
            return _numbers(given, SCALE)[0]
        factors = (0.95**step for step in range(400))
        return next((each for each in factors if self._seconds(self._scaled(whole, each)) <= SECONDS), 0.0)

    def _least(self) -> float:
        return min(1, LEAST[self._axis] / self._wanted[-1])

    def _budgets(self, factor: float) -> list[float]:
        scaled = (float(f"{max(factor, self._least()) * each:.6g}") for each in self._wanted)
        return sorted({math.ceil(each) if self._axis == "evaluations" else round(each, 2) or each for each in scaled})

    def _scaled(self, whole: Study, factor: float) -> Study:
        """Programs are left out only once the budgets are at their least."""
        limits: dict[str, Any] = dict.fromkeys(KINDS.values(), math.inf) | {self._axis: self._budgets(factor)[-1]}
        count = max(1, math.ceil(len(whole.programs) * factor / self._least()))
        return replace(whole, programs=whole.programs[:count], timings=max(1, round(factor * whole.timings)), **limits)

    def _seconds(self, study: Study) -> float:
        pace = self._pace
        each = pace.start + min(study.seconds, pace.evaluation * study.evaluations) + pace.timing * study.timings
        return len(study.programs) * (pace.program + len(study.methods) * each / (cores() if pace.side_by_side else 1))

    def _said(self, budgets: Sequence[float], study: Study) -> str:
        amounts = ", ".join(f"{each:g}" for each in budgets)
        return f"{amounts} {self._axis} on {len(study.programs)} benchmark(s), each timed {study.timings} time(s)"


def display(thing: object) -> None:
    if _in_notebook():
        sys.modules["IPython.display"].display(thing)
    else:
        print(f"\n{thing}")


def _in_notebook() -> bool:
    return "ipykernel" in sys.modules and "IPython.display" in sys.modules


def _axis(kind: str) -> str:
    return KINDS[choose("kind of budget", str(kind), KINDS)]


def _numbers(given: Budgets, what: str = "a budget") -> list[float]:
    try:
        numbers = sorted(map(float, [given] if isinstance(given, str | int | float) else given))
    except (TypeError, ValueError):
        numbers = []
    if not (numbers and all(0 < each < math.inf for each in numbers)):
        raise BadInput(f"{what} must be a number above zero, not {given!r}")
    return numbers

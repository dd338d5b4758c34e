"""What a study's records say at any budget: each method's geomean, its range and interval, and its lead."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy import stats

from AE.storage.records import Record
from supersonic.report.wording import ratio

AXES = ("evaluations", "seconds")
RESAMPLES = 2000
TIMES = 60
"""So many budgets of time stand for all of them."""

Logs = NDArray[np.float64]
"""The log of a ratio, with a row for each budget and a column for each program."""


@dataclass(frozen=True)
class Estimate:
    """Each has a value for each budget. The interval is a 95% bootstrap over the programs, and NaN for one program."""

    geomean: Logs
    low: Logs
    high: Logs
    least: Logs
    most: Logs

    @classmethod
    def of(cls, logs: Logs) -> "Estimate":
        low = high = np.full(len(logs), math.nan)
        if logs.shape[1] > 1:
            low, high = stats.bootstrap(
                (logs,), np.mean, n_resamples=RESAMPLES, axis=1, method="percentile", rng=np.random.default_rng(0)
            ).confidence_interval
        return cls(*np.exp([logs.mean(axis=1), low, high, logs.min(axis=1), logs.max(axis=1)]))

    def __str__(self) -> str:
        """The geomean and the interval at the first budget."""
        return ratio(self.geomean[0], None if np.isnan(self.low[0]) else (self.low[0], self.high[0]))


class Curves:
    """A program counts once, as the mean over its seeds, and only if every method has a record of it."""

    def __init__(self, records: Sequence[Record]) -> None:
        self._runs: dict[tuple[str, str], list[Record]] = {}
        for record in records:
            self._runs.setdefault((record.method, record.program), []).append(record)
        self.methods = list(dict.fromkeys(each.method for each in records))
        names = dict.fromkeys(each.program for each in records)
        self.programs = [name for name in names if all((method, name) in self._runs for method in self.methods)]
        self.records = [each for each in records if each.program in self.programs]
        self.searches = [each for each in self.methods if any(run.evaluations for run in self.runs(each))]
        """The methods that have a curve, which an autoscheduler does not."""

    def runs(self, method: str) -> list[Record]:
        return [run for program in self.programs for run in self._runs[method, program]]

    def budgets(self, axis: str) -> NDArray[np.float64]:
        """From the least to the most that any run spent."""
        most = max(getattr(each, axis) for each in self.records)
        if axis == "seconds":
            return np.geomspace(min(0.1, most / 10), most, TIMES)
        return np.unique([*range(1, min(most, 200) + 1), *np.geomspace(1, most, TIMES).round()])

    def at(self, method: str, axis: str, budgets: ArrayLike) -> Logs:
        """A run that has ended keeps its last result."""

        def best(run: Record) -> Logs:
            reached = np.searchsorted([point[AXES.index(axis)] for point in run.curve], budgets, side="right")
            return np.log([1, *(point[2] for point in run.curve)])[reached]

        return np.transpose([np.mean(list(map(best, self._runs[method, each])), axis=0) for each in self.programs])

    def exported(self, method: str) -> Logs:
        return np.array([[np.log([run.ratio for run in self._runs[method, each]]).mean() for each in self.programs]])

    def needed(self, method: str, peer: str) -> int | None:
        """The evaluations after which one method has the geomean that another ends with."""
        budgets = self.budgets("evaluations")
        goal = self.at(peer, "evaluations", budgets[-1:]).mean()
        enough = budgets[self.at(method, "evaluations", budgets).mean(axis=1) >= goal - 1e-12]
        return int(enough[0]) if len(enough) else None

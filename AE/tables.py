"""The tables of a study. In each, the first method is the one that the others are compared with."""

import csv
import itertools
import statistics
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from AE.curves import AXES, Curves, Estimate
from AE.records import Record
from AE.studies import STATES
from supersonic.report.wording import html_table

STEPS = {"evaluations": (1, 3, 10, 20, 30, 100, 300, 1000, 3000), "seconds": (0.3, 1, 3, 10, 30, 60, 300, 1200)}
LARGE = 40_000
"""Bytes of a unit at -Oz."""
CONTRASTS = (
    ("searched", "PPO-Features"),
    ("tuned", "searched"),
    *((f"PPO-{state}", "PPO-none") for state in STATES if state != "none"),
)


@dataclass(frozen=True)
class Table:
    title: str
    headings: Sequence[str]
    rows: Sequence[Sequence[str]]

    def __str__(self) -> str:
        """Markdown, aligned so that it also reads well in a terminal."""
        rows = [[cell.replace("|", "\\|") for cell in row] for row in (self.headings, *self.rows)]
        widths = [max(3, *map(len, column)) for column in zip(*rows, strict=True)]
        rows.insert(1, ["-" * each for each in widths])
        return "\n".join([f"{self.title}:", "", *(f"| {' | '.join(map(str.ljust, row, widths))} |" for row in rows)])

    def _repr_html_(self) -> str:
        return html_table(self.title, self.headings, self.rows)


def groups(records: Sequence[Record]) -> Iterator[tuple[str, Curves]]:
    """Stand-ins are never pooled with others' code."""
    for stand_in, kind in ((False, "program"), (True, "stand-in")):
        curves = Curves([each for each in records if each.stand_in == stand_in])
        if count := len(curves.programs):
            yield f"{count} {kind}{'s' * (count > 1)}", curves


def summary(label: str, curves: Curves) -> Table:
    first, rows = curves.methods[0], []
    for method in curves.methods:
        found, runs = Estimate.of(curves.exported(method)), curves.runs(method)
        row = [method, _bounded(found), _range(found), "", "", "", ""]
        if method != first:
            row[3] = _bounded(Estimate.of(curves.exported(first) - curves.exported(method)))
        if method in curves.searches:
            row[4:6] = (f"{statistics.median(getattr(run, axis) for run in runs):.0f}" for axis in AXES)
            row[6] = "" if method == first else str(curves.needed(first, method) or "never")
        rows.append(row)
    headings = "method", "geomean (95%)", "range", f"{first} over it (95%)", *AXES, f"{first} is level after"
    return Table(f"The exported results on {label}", headings, rows)


def by_budget(label: str, curves: Curves, axis: str, budgets: Sequence[float] = (), whole: bool = False) -> Table:
    """If it is `whole`, each budget has a row for each method, with its interval and range."""
    if not budgets:
        most = curves.budgets(axis)[-1]
        budgets = [*(each for each in STEPS[axis] if each < 0.9 * most), float(np.ceil(most))]
    found = {method: Estimate.of(curves.at(method, axis, budgets)) for method in curves.searches}
    title = f"The best so far on {label}, by {axis}"
    if whole:
        cells = itertools.product(enumerate(budgets), found.items())
        rows = [[f"{budget:g}", method, _bounded(each, at), _range(each, at)] for (at, budget), (method, each) in cells]
        return Table(title, (axis, "method", "geomean (95%)", "range"), rows)
    rows = [[method, *(f"{value:.3f}" for value in each.geomean)] for method, each in found.items()]
    return Table(title, ("method", *(f"{each:g}" for each in budgets)), rows)


def by_program(label: str, curves: Curves) -> Table:
    ratios = np.exp([curves.exported(method)[0] for method in curves.methods]).T
    rows = [[name, *(f"{each:.3f}" for each in row)] for name, row in zip(curves.programs, ratios, strict=True)]
    return Table(f"The exported result on each of {label}", ("program", *curves.methods), rows)


def contrasts(curves: Curves) -> Table:
    rows = []
    for pair in (each for each in CONTRASTS if set(each) <= set(curves.methods)):
        ours, theirs = map(curves.exported, pair)
        means = (f"{np.exp(each.mean()):.3f}" for each in (ours, theirs))
        rows.append([" over ".join(pair), *means, _bounded(Estimate.of(ours - theirs))])
    return Table(f"Ablations on {len(curves.programs)} programs", ("clients", "first", "second", "ratio (95%)"), rows)


def defeats(curves: Curves) -> list[str]:
    """Every budget at which the first method is behind another beyond noise, and then the exported results."""
    (first, *others), found = curves.searches, []
    for method, axis in itertools.product(others, AXES):
        budgets = curves.budgets(axis)
        lead = Estimate.of(curves.at(first, axis, budgets) - curves.at(method, axis, budgets))
        spans = []
        for behind, run in itertools.groupby(zip(lead.high < 1, budgets, strict=True), lambda each: each[0]):
            ends = [f"{budget:.3g}" if budget < 1000 else f"{budget:.0f}" for _, budget in run]
            spans += [" to ".join(dict.fromkeys((ends[0], ends[-1])))] * bool(behind)
        if spans:
            found.append(
                f"{method} at {', '.join(spans)} {axis} (by up to {1 / lead.geomean[lead.high < 1].min():.3f})"
            )
    for method in curves.methods[1:]:
        lead = Estimate.of(curves.exported(first) - curves.exported(method))
        if lead.high[0] < 1:
            found.append(f"{method} in the exported results (by {1 / lead.geomean[0]:.3f})")
    return found


def of_study(records: Sequence[Record]) -> Iterator[Table | str]:
    for label, curves in groups(records):
        if contrasts(curves).rows:
            yield contrasts(curves)
            continue
        yield summary(label, curves)
        if not curves.searches:
            continue
        yield from (by_budget(label, curves, axis) for axis in AXES)
        if len(curves.programs) > 1 and len(curves.searches) > 1:
            lost = "; ".join(defeats(curves)) or "no other method, at any budget"
            yield f"Beyond noise, {curves.searches[0]} is behind {lost}."
    large = [each for each in records if each.metric == "bytes" and each.baseline > LARGE]
    for label, curves in groups(large):
        yield by_budget(f"the {label} of over {LARGE // 1000} KB", curves, "evaluations")


def write_csv(records: Sequence[Record], file: Path) -> None:
    with open(file, "w", newline="") as stream:
        writer = csv.writer(stream)
        writer.writerow(("programs", "method", "unit", "budget", *Estimate.__annotations__))
        for (label, curves), axis in itertools.product(groups(records), AXES):
            for method in curves.searches:
                budgets = curves.budgets(axis)
                columns = budgets, *vars(Estimate.of(curves.at(method, axis, budgets))).values()
                writer.writerows(
                    (label, method, axis, *(f"{x:.6g}" for x in row)) for row in zip(*columns, strict=True)
                )


def _bounded(found: Estimate, at: int = 0) -> str:
    bounds = "" if np.isnan(found.low[at]) else f" ({found.low[at]:.3f}-{found.high[at]:.3f})"
    return f"{found.geomean[at]:.3f}{bounds}"


def _range(found: Estimate, at: int = 0) -> str:
    return f"{found.least[at]:.3f}-{found.most[at]:.3f}"

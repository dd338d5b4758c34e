"""The tables of a study. In each, the first method is the one that the others are compared with."""

import csv
import itertools
import statistics
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np

from AE.report.curves import AXES, Curves, Estimate
from AE.report.markdown import Table
from AE.storage.records import Record
from AE.studies.catalogue import STATES

STEPS = {"evaluations": (1, 3, 10, 20, 30, 100, 300, 1000, 3000), "seconds": (0.3, 1, 3, 10, 30, 60, 300, 1200)}
LARGE = 40_000
"""Bytes of a unit at -Oz."""
CONTRASTS = (
    ("searched", "PPO-Features"),
    ("tuned", "searched"),
    *((f"PPO-{state}", "PPO-none") for state in STATES if state != "none"),
)


def groups(records: Sequence[Record]) -> Iterator[tuple[str, Curves]]:
    """Stand-ins are never pooled with others' code."""
    for stand_in, kind in ((False, "program"), (True, "stand-in")):
        curves = Curves([each for each in records if each.stand_in == stand_in])
        if count := len(curves.programs):
            yield f"{count} {kind}{'s' * (count > 1)}", curves


def summary(label: str, curves: Curves) -> Table:
    first = curves.methods[0]
    headings = "method", "geomean (95%)", "range", f"{first} over it (95%)", *AXES, f"{first} is level after"
    table = Table(*headings, title=f"The exported results on {label}")
    for method in curves.methods:
        found, runs = Estimate.of(curves.exported(method)), curves.runs(method)
        lead = "" if method == first else Estimate.of(curves.exported(first) - curves.exported(method))
        row: list[object] = [method, found, f"{found.least[0]:.3f}-{found.most[0]:.3f}", lead]
        if method in curves.searches:
            row += [f"{statistics.median(getattr(run, axis) for run in runs):.0f}" for axis in AXES]
            row += ["" if method == first else curves.needed(first, method) or "never"]
        table.add(*row)
    return table


def by_budget(label: str, curves: Curves, axis: str, budgets: Sequence[float] = ()) -> Table:
    if not budgets:
        most = curves.budgets(axis)[-1]
        budgets = [*(each for each in STEPS[axis] if each < 0.9 * most), float(np.ceil(most))]
    table = Table("method", *(f"{each:g}" for each in budgets), title=f"The best so far on {label}, by {axis}")
    for method in curves.searches:
        table.add(method, *np.exp(curves.at(method, axis, budgets).mean(axis=1)))
    return table


def by_program(label: str, curves: Curves) -> Table:
    table = Table("program", *curves.methods, title=f"The exported result on each of {label}")
    for row in zip(curves.programs, *(np.exp(curves.exported(each)[0]) for each in curves.methods), strict=True):
        table.add(*row)
    return table


def contrasts(curves: Curves) -> Table:
    table = Table("clients", "first", "second", "ratio (95%)", title=f"Ablations on {len(curves.programs)} programs")
    for pair in (each for each in CONTRASTS if set(each) <= set(curves.methods)):
        ours, theirs = map(curves.exported, pair)
        table.add(" over ".join(pair), np.exp(ours.mean()), np.exp(theirs.mean()), Estimate.of(ours - theirs))
    return table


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

"""The README's table. All the figures of a row are of the same programs, and are made from the records."""

import statistics
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from AE.report.curves import Curves, Logs
from AE.report.markdown import Table
from AE.storage import records
from AE.storage.records import Output
from supersonic.search.leaderboard import interval

PEERS = ("OpenTuner", "Nevergrad", "MetaSchedule")


@dataclass(frozen=True)
class Row:
    """Each array has a program's gain over what the user had, as a log."""

    task: str
    programs: str
    baseline: str
    unsearched: Logs | None
    searched: Logs
    cost: str
    over_prior: Logs
    peer: str
    over_peer: Logs


def table(rows: Sequence[Row]) -> Table:
    headings = "Gain over", "No search", "Searched", "Cost for a program", "Over `prior`", "Over the best peer"
    made = Table("Task", "Programs", *headings)
    for each in rows:
        gains = ("" if logs is None else float(np.exp(logs.mean())) for logs in (each.unsearched, each.searched))
        leads = _lead(each.over_prior), f"{_lead(each.over_peer)} ({each.peer})"
        made.add(each.task, f"{len(each.searched)} {each.programs}", each.baseline, *gains, each.cost, *leads)
    return made


def recorded(folder: Path) -> list[Row]:
    def columns(*names: str) -> _Columns:
        return _Columns([Output.read(folder, each) for each in names])

    def study(name: str, *without: str) -> Curves:
        return Curves([each for each in records.read(folder, name) if each.program not in without])

    halide = columns("halide-applications")
    return [
        _linked(columns("switched-on", "linked"), columns("linked")),
        of_study("`llvm`, size", "object files", "`clang -Oz`", study("size")),
        _speed(columns("speed")),
        # These two showed the need for a rule of the task.
        of_study("`stoke`", "kernels of Hacker's Delight", "gcc and clang at `-O3`", study("stoke", "p23", "p25")),
        _no_search_peer("`halide`", "applications", "the authors' schedules", "Halide's best", halide),
        _no_search_peer("`tvm`", "models in floats", "ONNX Runtime", "OpenVINO", columns("networks")),
        _no_search_peer("`tvm`", "models in int8", "ONNX Runtime", "OpenVINO", columns("networks-int8")),
    ]


def of_study(task: str, programs: str, baseline: str, curves: Curves) -> Row:
    """A client's first evaluation is of its rollout, but for `stoke`, whose every action is a search."""
    (ours,), (prior,) = curves.exported("client"), curves.exported("prior")
    first = None
    if curves.records[0].metric == "bytes":
        (first,), (prior,) = (curves.at(each, "evaluations", [1]) for each in ("client", "prior"))
    peer = max((each for each in curves.methods if each in PEERS), key=lambda each: curves.exported(each).mean())
    cost, ahead = _time([each.seconds for each in curves.runs("client")]), (ours if first is None else first) - prior
    return Row(task, programs, baseline, first, ours, cost, ahead, peer, ours - curves.exported(peer)[0])


class _Columns:
    """The first table of the first benchmark, cut to the programs that all the benchmarks have."""

    def __init__(self, outputs: Sequence[Output]) -> None:
        tables = [{next(iter(row.values())): row for row in each.rows()[:-1]} for each in outputs]
        self._rows = [row for name, row in sorted(tables[0].items()) if all(name in each for each in tables)]

    def values(self, heading: str) -> list[float]:
        return [float(each[heading] or "nan") for each in self._rows]

    def __getitem__(self, heading: str) -> Logs:
        return np.log(self.values(heading))


def _linked(plain: _Columns, searched: _Columns) -> Row:
    cost = f"{np.exp(plain['cost'].mean()):.1f} builds, or {_time(searched.values('seconds'))}"
    over_stock = plain["ratio"] - searched["ratio"] + searched["over the best stock build"]
    about = "`llvm`, size", "linked programs", "`clang -Oz -flto`"
    ahead = plain["ratio"] - plain["`prior`"]
    return Row(*about, plain["ratio"], searched["ratio"], cost, ahead, "the best stock build", over_stock)


def _speed(found: _Columns) -> Row:
    about, cost = ("`flags`, speed", "programs", "`gcc -O3`, PGO and LTO"), _time(found.values("seconds"))
    first, searched = found["no search"] - found["PGO+LTO"], found["over PGO+LTO"]
    over_prior, over_peer = found["no search"] - found["`prior`"], found["ours"] - found["OpenTuner"]
    return Row(*about, first, searched, cost, over_prior, "OpenTuner", over_peer)


def _no_search_peer(task: str, programs: str, baseline: str, peer: str, found: _Columns) -> Row:
    cost = ", or ".join(_time(found.values(each)) for each in ("seconds, no search", "seconds"))
    ours = found["no search"]
    return Row(
        task, programs, baseline, ours, found["searched"], cost, ours - found["`prior`"], peer, ours - found[peer]
    )


def _time(seconds: Collection[float]) -> str:
    return f"{statistics.median(seconds):.0f} s"


def _lead(logs: Logs) -> str:
    """Return the geomean, in bold if its interval is clear of 1. A program that a peer cannot run is left out."""
    logs = logs[~np.isnan(logs)]
    (low, high), geomean = interval(logs) or (0, np.inf), f"{np.exp(logs.mean()):.3f}"
    return f"**{geomean}**" if low > 1 or high < 1 else geomean

"""The headline table: one row for each task, made from the records."""

import statistics
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

from AE.report.curves import Curves, Estimate, Logs
from AE.storage.records import Output, Record

EARLY = 4
"""The client is compared with `prior` after this many evaluations, and at the end."""
PEERS = ("OpenTuner", "Nevergrad", "MetaSchedule")
OVER_PEER = "ours over OpenTuner"
HEADINGS = (
    *("Task", "Gain over the best that you had", "Minutes for a program"),
    *(f"Client over `prior`, at {EARLY} evaluations", "At the end", "Client over the best peer"),
)


@dataclass(frozen=True)
class Row:
    """Says where one task's figures come from."""

    title: str
    study: str
    """Without one, the benchmark has the column `OVER_PEER`, and there is no comparison with `prior`."""
    gains: Mapping[str, str]
    """For each thing that users have, the column of the benchmark with the gain over it."""
    benchmark: str = ""
    """Without one, the gain and the time are those of the study's client."""


ROWS = (
    Row(
        "`llvm`, size",
        "size",
        {"`clang -Oz -flto`": "ratio", "the smallest stock build": "over the best stock build"},
        "linked",
    ),
    Row("`llvm`, speed", "llvm-speed", {"`clang -O3`": ""}),
    Row("`flags`, speed", "", {"`gcc -O3`": "ours", "PGO with LTO": "ours over plain"}, "speed"),
    Row("`stoke`", "stoke", {"gcc and clang at `-O3`": "gain"}, "stoke-kernels"),
    Row("`halide`", "halide", {"the authors' schedules": "from theirs"}, "halide-applications"),
    Row("`tvm`", "tvm", {"ONNX Runtime": "ratio"}, "networks"),
)


def table(study: Callable[[str], Sequence[Record]], output: Callable[[str], Output]) -> str:
    """Return the table as Markdown, given the readers of the two kinds of record."""
    rows = [HEADINGS, ("---",) * len(HEADINGS)]
    for each in ROWS:
        gains, seconds = _of_benchmark(each, output(each.benchmark)) if each.benchmark else _of_study(study(each.study))
        said = ", ".join(f"{gain} over {name}" for name, gain in zip(each.gains, gains, strict=True))
        leads = _leads(Curves(study(each.study))) if each.study else _lead_in(output(each.benchmark))
        rows.append((each.title, said, f"{statistics.median(seconds) / 60:.1f}", *leads))
    return "\n".join(f"| {' | '.join(row)} |" for row in rows)


def _of_benchmark(row: Row, output: Output) -> tuple[list[str], list[float]]:
    *programs, geomean = output.rows()
    return [geomean[column] for column in row.gains.values()], [float(each["seconds"]) for each in programs]


def _of_study(records: Sequence[Record]) -> tuple[list[str], list[float]]:
    curves = Curves(records)
    gain = Estimate.of(curves.exported("client")).geomean[0]
    return [f"{gain:.3f}"], [each.seconds for each in curves.runs("client")]


def _leads(curves: Curves) -> tuple[str, str, str]:
    ours = curves.exported("client")
    early = curves.at("client", "evaluations", [EARLY]) - curves.at("prior", "evaluations", [EARLY])
    peer = max((each for each in curves.methods if each in PEERS), key=lambda each: curves.exported(each).mean())
    return _lead(early), _lead(ours - curves.exported("prior")), f"{_lead(ours - curves.exported(peer))} ({peer})"


def _lead_in(output: Output) -> tuple[str, str, str]:
    return "", "", f"{output.rows()[-1][OVER_PEER]} (OpenTuner)"


def _lead(logs: Logs) -> str:
    """Return the geomean, in bold if its interval is clear of 1."""
    found = Estimate.of(logs)
    return f"**{found.geomean[0]:.3f}**" if found.low[0] > 1 or found.high[0] < 1 else f"{found.geomean[0]:.3f}"

"""Places a chart's lines, dots and ticks. The page's template draws them as SVG.

Every deploy writes a report, and importing a plotting library would take a large share of a small one.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass

Point = tuple[float, float]

WIDTH, HEIGHT = 480, 240
LEFT, RIGHT, TOP, BOTTOM = 54, 14, 10, 40
TICKS = 5


@dataclass(frozen=True)
class Series:
    label: str
    kind: str
    """`lead` and `line` are drawn as steps, and `dots` as it says."""
    points: Sequence[Point]


@dataclass(frozen=True)
class Axis:
    label: str
    ticks: Sequence[tuple[float, str]]
    """Where each lies, and what it reads. The first and the last are the ends of the axis."""


@dataclass(frozen=True)
class Chart:
    across: Axis
    up: Axis
    series: Sequence[Series]


def chart(across: str, up: str, series: Sequence[Series]) -> Chart:
    """What goes across is a count."""
    xs, ys = zip(*(point for each in series for point in each.points), strict=True)
    columns, rows = _ticks(min(xs), max(xs), 1), _ticks(min(ys), max(ys), 0.0001)

    def x(value: float) -> float:
        return round(LEFT + (WIDTH - LEFT - RIGHT) * (value - columns[0]) / (columns[-1] - columns[0]), 1)

    def y(value: float) -> float:
        return round(HEIGHT - BOTTOM - (HEIGHT - BOTTOM - TOP) * (value - rows[0]) / (rows[-1] - rows[0]), 1)

    return Chart(
        Axis(across, [(x(each), f"{each:g}") for each in columns]),
        Axis(up, [(y(each), f"{each:g}") for each in rows]),
        [Series(each.label, each.kind, [(x(a), y(b)) for a, b in each.points]) for each in series],
    )


def _ticks(low: float, high: float, least: float) -> list[float]:
    rough = max((high - low) / TICKS, least)
    unit = 10 ** math.floor(math.log10(rough))
    step = next(each * unit for each in (1, 2, 5, 10) if each * unit >= rough)
    first, last = math.floor(round(low / step, 6)), math.ceil(round(high / step, 6))
    return [round(number * step, 9) for number in range(first, max(last, first + 1) + 1)]

"""Turns the rounds of a paired timing into a ratio with its confidence interval."""

import hashlib
import math
import operator
import statistics
from collections.abc import Sequence
from dataclasses import dataclass

from supersonic_tasks.common.machine.home import provided

BLOCKS = 8
"""The number of blocks of rounds that a confidence interval is computed from."""
BUILDS = 4
"""The number of blocks if each is a fresh build in its own process, for code whose builds differ a little in speed."""
STUDENT = {BUILDS: 3.182, BLOCKS: 2.365}
"""The 97.5% point of Student's t distribution, by the number of blocks."""
CALM_RATIO = 1.1
"""A run counts as undisturbed within this many times the fastest."""
DISTURBED_RATIO = 2
"""A stored reference time is discarded if it is this many times a new one."""


def anchor(identity: str, milliseconds: float) -> float:
    """Return the stored time of a reference that candidates are timed against, storing `milliseconds` if it is new.

    The first time measured on this machine is kept, so that every process gives a candidate the same time. It is
    replaced only if it was plainly disturbed.
    """
    key = hashlib.sha256(identity.encode()).hexdigest()[:24]
    while True:
        kept = provided(f"anchors/{key}", lambda new: (new / "ms").write_text(f"{milliseconds:.5g}"))
        if (first := float((kept / "ms").read_text())) < DISTURBED_RATIO * milliseconds:
            return first
        key += "+"


@dataclass(frozen=True)
class Comparison:
    """The times of a baseline and a candidate."""

    baseline: float
    value: float
    interval: tuple[float, float]
    """The 95% confidence interval of baseline / value."""


def block_minima(rounds: Sequence[float]) -> list[float]:
    """Return the fastest round of each block. This suits runs of microseconds, many of which are undisturbed."""
    return [min(rounds[len(rounds) * n // BLOCKS : len(rounds) * (n + 1) // BLOCKS]) for n in range(BLOCKS)]


def block_medians(races: Sequence[Sequence[Sequence[float]]]) -> list[list[float]]:
    """Return each runner's typical time in each race, from its ratio to the second runner's.

    This suits longer runs, whose fastest round is a matter of luck.
    """
    typical = [[typical_ratio(own, race[1]) * statistics.median(race[1]) for own in race] for race in races]
    return [list(each) for each in zip(*typical, strict=True)]


def undisturbed(times: Sequence[Sequence[float]], least: int) -> list[list[float]]:
    """Return the runners' times in the rounds in which each was near its own fastest, or else in the `least` nearest.

    Another user of the machine slows single runs by up to a half, and does not slow all the runs of a round alike.
    """
    fastest = list(map(min, times))
    excess = [max(map(operator.truediv, each, fastest)) for each in zip(*times, strict=True)]
    limit = max(CALM_RATIO, *sorted(excess)[: max(least, len(excess) // 3)])
    return [[each for each, over in zip(own, excess, strict=True) if over <= limit] for own in times]


def typical_ratio(rounds: Sequence[float], reference: Sequence[float]) -> float:
    """Return the median ratio of paired rounds. A passing slowdown of the machine affects both sides, and cancels."""
    return statistics.median(own / other for own, other in zip(rounds, reference, strict=True))


def relative_error(rounds: Sequence[float], reference: Sequence[float]) -> float:
    """Estimate the standard error of `typical_ratio` from the quartiles, so that a few outliers do not count."""
    low, _, high = statistics.quantiles(math.log(own / other) for own, other in zip(rounds, reference, strict=True))
    return 0.93 * (high - low) / math.sqrt(len(rounds))


def compare(baseline: Sequence[float], candidate: Sequence[float], least: float) -> Comparison:
    """Compare the blocks of interleaved rounds.

    The interval is at least `least` wide on each side: where code and data happen to lie moves a timing by
    that much, and does so alike in every round.
    """
    logs = [math.log(before / after) for before, after in zip(baseline, candidate, strict=True)]
    before, after = statistics.geometric_mean(baseline), statistics.geometric_mean(candidate)
    margin = max(math.exp(STUDENT[len(logs)] * statistics.stdev(logs) / math.sqrt(len(logs))), 1 + least)
    return Comparison(before, after, (before / after / margin, before / after * margin))

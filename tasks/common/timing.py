"""Paired timing: one measurement at a time on a machine, and a ratio with its interval."""

import contextlib
import fcntl
import math
import os
import statistics
import tempfile
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

BLOCKS = 8
STUDENT = 2.365
"""The 97.5% point of Student's t for that many blocks."""


@contextlib.contextmanager
def _held(name: str, mode: int) -> Iterator[None]:
    path = Path(tempfile.gettempdir(), f"supersonic-{os.getuid()}-{name}.lock")
    handle = os.open(path, os.O_CREAT | os.O_RDONLY | os.O_NOFOLLOW, 0o600)
    try:
        fcntl.flock(handle, mode)
        yield
    finally:
        os.close(handle)


@contextlib.contextmanager
def working() -> Iterator[None]:
    """Hold this around work that would disturb a timing. Any number of holders work at once."""
    with contextlib.ExitStack() as stack:
        with _held("queue", fcntl.LOCK_EX):
            stack.enter_context(_held("machine", fcntl.LOCK_SH))
        yield


@contextlib.contextmanager
def alone() -> Iterator[None]:
    """Wait for this user's work and timings, in any process, to end, and keep new ones waiting."""
    with _held("queue", fcntl.LOCK_EX), _held("machine", fcntl.LOCK_EX):
        yield


@dataclass(frozen=True)
class Comparison:
    baseline: float
    value: float
    interval: tuple[float, float]
    """95%, of baseline / value."""


def block_minima(rounds: Sequence[float]) -> list[float]:
    """For code that runs for microseconds, and so is often left in peace: the fastest of each stretch of rounds."""
    return list(map(min, _blocks(rounds)))


def block_medians(rounds: Sequence[float], reference: Sequence[float]) -> list[float]:
    """For longer runs, whose fastest round is luck: the typical time in each stretch, paired with a reference's."""
    pairs = zip(_blocks(rounds), _blocks(reference), strict=True)
    return [typical_ratio(own, other) * statistics.median(other) for own, other in pairs]


def typical_ratio(rounds: Sequence[float], reference: Sequence[float]) -> float:
    """Whatever slows the machine for a while slows both sides of a round."""
    return statistics.median(own / other for own, other in zip(rounds, reference, strict=True))


def _blocks(rounds: Sequence[float]) -> list[Sequence[float]]:
    return [rounds[len(rounds) * n // BLOCKS : len(rounds) * (n + 1) // BLOCKS] for n in range(BLOCKS)]


def compare(baseline: Sequence[float], candidate: Sequence[float], least: float) -> Comparison:
    """Compare the blocks of interleaved rounds.

    The interval is at least `least` wide on each side: where code and data happen to lie moves a timing by
    that much, and does so alike in every round.
    """
    logs = [math.log(before / after) for before, after in zip(baseline, candidate, strict=True)]
    before, after = statistics.geometric_mean(baseline), statistics.geometric_mean(candidate)
    margin = max(math.exp(STUDENT * statistics.stdev(logs) / math.sqrt(BLOCKS)), 1 + least)
    return Comparison(before, after, (before / after / margin, before / after * margin))

"""Paired timing: one measurement at a time on a machine, and a ratio with its interval."""

import contextlib
import fcntl
import hashlib
import math
import os
import statistics
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from supersonic_tasks.common.home import home, provided

BLOCKS = 8
BUILDS = 4
"""Where every build of the same code runs a little differently, a block is a build, in a process of its own."""
STUDENT = {BUILDS: 3.182, BLOCKS: 2.365}
"""The 97.5% point of Student's t for so many blocks."""
DISTURBED = 2


@contextlib.contextmanager
def _held(name: str, mode: int) -> Iterator[None]:
    # Not by TMPDIR, which every service has its own of.
    folder = Path("/tmp") if os.access("/tmp", os.W_OK) else home()
    folder.mkdir(parents=True, exist_ok=True)
    path = folder / f"supersonic-{os.getuid()}-{name}.lock"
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


def anchor(identity: str, milliseconds: float) -> float:
    """The time of a reference that candidates are timed beside.

    The first reading on this machine stands, so that every process gives a candidate the same time, unless it was
    plainly disturbed.
    """
    key = hashlib.sha256(identity.encode()).hexdigest()[:24]
    while True:
        kept = provided(f"anchors/{key}", lambda new: (new / "ms").write_text(f"{milliseconds:.5g}"))
        if (first := float((kept / "ms").read_text())) < DISTURBED * milliseconds:
            return first
        key += "+"


@dataclass(frozen=True)
class Comparison:
    baseline: float
    value: float
    interval: tuple[float, float]
    """95%, of baseline / value."""


def block_minima(rounds: Sequence[float]) -> list[float]:
    """For code that runs for microseconds, and so is often left in peace: the fastest of each stretch of rounds."""
    return [min(rounds[len(rounds) * n // BLOCKS : len(rounds) * (n + 1) // BLOCKS]) for n in range(BLOCKS)]


def block_medians(races: Sequence[Sequence[Sequence[float]]]) -> list[list[float]]:
    """For longer runs, whose fastest round is luck: each runner's typical time per race, paired with the second's."""
    typical = [[typical_ratio(own, race[1]) * statistics.median(race[1]) for own in race] for race in races]
    return [list(each) for each in zip(*typical, strict=True)]


def typical_ratio(rounds: Sequence[float], reference: Sequence[float]) -> float:
    """Whatever slows the machine for a while slows both sides of a round."""
    return statistics.median(own / other for own, other in zip(rounds, reference, strict=True))


def compare(baseline: Sequence[float], candidate: Sequence[float], least: float) -> Comparison:
    """Compare the blocks of interleaved rounds.

    The interval is at least `least` wide on each side: where code and data happen to lie moves a timing by
    that much, and does so alike in every round.
    """
    logs = [math.log(before / after) for before, after in zip(baseline, candidate, strict=True)]
    before, after = statistics.geometric_mean(baseline), statistics.geometric_mean(candidate)
    margin = max(math.exp(STUDENT[len(logs)] * statistics.stdev(logs) / math.sqrt(len(logs))), 1 + least)
    return Comparison(before, after, (before / after / margin, before / after * margin))

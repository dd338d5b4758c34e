"""Times callables, or other processes, against each other, in shuffled rounds."""

import random
import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence

from supersonic_tasks.common.process import locks
from supersonic_tasks.common.process.worker_loop import deadline
from supersonic_tasks.common.timing import estimates


class SelfTimed(ABC):
    """Code in another process, which times itself."""

    @abstractmethod
    def seconds(self, repeats: int) -> float:
        """Return the mean seconds of a run, over so many runs."""


Runner = Callable[[], object] | SelfTimed
SHORTEST = 2e-4
"""A runner that takes fewer seconds than this is called several times for one timing."""
BRIEF = 1e-3
"""A runner that takes fewer seconds than this gets an untimed call before each timing.

Otherwise it would be charged for the threads that fell asleep and the caches that went cold during the others' turns.
"""
HOPELESS = 3
"""A candidate is timed only once if it takes this many times as long as both its reference and a round's budget."""


def race(
    runners: Sequence[Runner], longest: float, seconds: float, rounds: Sequence[int], record: float = 0
) -> list[list[float]]:
    """Return the milliseconds of each runner in each round. A run of over `longest` seconds may end the process.

    The rounds take about `seconds` in all, and `rounds` gives their least and greatest number. In a search, `record` is
    the lowest ratio so far of the first runner's time to the second's.
    """

    def once(scale: int) -> list[list[float]]:
        def enough(times: list[list[float]]) -> bool:
            hopeless = record and min(times[0]) > HOPELESS * max(min(times[1]), 1000 * seconds / rounds[0])
            late = len(times[0]) >= scale * rounds[0] and time.monotonic() > end
            return bool(hopeless or late or len(times[0]) >= scale * rounds[1])

        with deadline(scale * (seconds + (rounds[0] + 2) * len(runners) * longest)):
            end = time.monotonic() + scale * seconds
            return _rounds(runners, enough)

    with locks.alone():
        times = once(1)
        # Measure a new best again, for longer: a lucky result would hide every true gain after it.
        return once(3) if record and estimates.typical_ratio(*times) < record else times


def seconds_of(runner: Runner, repeats: int = 1) -> float:
    """Return the mean seconds of a call, over `repeats` calls."""
    if isinstance(runner, SelfTimed):
        return runner.seconds(repeats)
    began = time.perf_counter()
    for _ in range(repeats):
        runner()
    return (time.perf_counter() - began) / repeats


def _rounds(runners: Sequence[Runner], enough: Callable[[list[list[float]]], bool]) -> list[list[float]]:
    order, rng = list(range(len(runners))), random.Random()
    fastest = list(map(seconds_of, runners))  # This round warms up too.
    repeats = max(1, round(SHORTEST / min(fastest)))
    times: list[list[float]] = [[] for _ in runners]
    while not (times[0] and enough(times)):
        rng.shuffle(order)
        for number in order:
            if fastest[number] < BRIEF:
                seconds_of(runners[number])
            seconds = seconds_of(runners[number], repeats)
            fastest[number] = min(fastest[number], seconds)
            times[number].append(1000 * seconds)
    return times

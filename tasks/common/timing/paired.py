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
Times = list[list[float]]
"""The milliseconds of each runner in each round."""
SHORTEST_SECONDS = 2e-4
"""A runner that takes fewer seconds than this is called several times for one timing."""
BRIEF_SECONDS = 1e-3
"""A runner that takes fewer seconds than this gets an untimed call before each timing.

Otherwise it would be charged for the threads that fell asleep and the caches that went cold during the others' turns.
"""
ABANDON_RATIO = 3
"""A candidate is timed only once if it takes this many times as long as both its reference and a round's budget."""


def race(runners: Sequence[Runner], longest: float, seconds: float, rounds: Sequence[int], record: float = 0) -> Times:
    """Return the milliseconds of each runner in each round. A run of over `longest` seconds may end the process.

    The rounds take about `seconds` in all, and `rounds` gives their least and greatest number. In a search, `record` is
    the lowest ratio so far of the first runner's time to the second's.
    """

    def once(scale: int) -> Times:
        def enough(times: Times) -> bool:
            abandoned = record and min(times[0]) > ABANDON_RATIO * max(min(times[1]), 1000 * seconds / rounds[0])
            late = len(times[0]) >= scale * rounds[0] and time.monotonic() > end
            return bool(abandoned or late or len(times[0]) >= scale * rounds[1])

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


def _rounds(runners: Sequence[Runner], enough: Callable[[Times], bool]) -> Times:
    fastest = list(map(seconds_of, runners))  # This round warms up too.
    repeats = max(1, round(SHORTEST_SECONDS / min(fastest)))

    def timed(number: int) -> float:
        if fastest[number] < BRIEF_SECONDS:
            seconds_of(runners[number])
        seconds = seconds_of(runners[number], repeats)
        fastest[number] = min(fastest[number], seconds)
        return 1000 * seconds

    return rounds_of(timed, len(runners), enough)


def rounds_of(timed: Callable[[int], float], runners: int, enough: Callable[[Times], bool]) -> Times:
    """Time each runner, by its number, once in every round and in a random order, until there are `enough` rounds."""
    times: Times = [[] for _ in range(runners)]
    while not (times[0] and enough(times)):
        for number in random.sample(range(runners), runners):
            times[number].append(timed(number))
    return times

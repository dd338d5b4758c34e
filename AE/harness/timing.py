"""Times commands, and things against each other."""

import statistics
import subprocess
import time
from collections.abc import Callable, Iterable, Sequence
from typing import Any, TypeVar

T = TypeVar("T")


def in_turns(things: Iterable[T], measure: Callable[[T], float], rounds: int) -> dict[T, float]:
    """Return the median reading of each thing. They take turns, since a machine drifts."""
    readings: dict[T, list[float]] = {each: [] for each in things}
    for each in list(readings) * rounds:
        readings[each].append(measure(each))
    return {each: statistics.median(own) for each, own in readings.items()}


def seconds_of(command: str | Sequence[str], **options: Any) -> float:
    """Run a command, which must succeed, without its standard output."""
    began = time.monotonic()
    subprocess.run(command, check=True, stdout=subprocess.DEVNULL, **options)
    return time.monotonic() - began

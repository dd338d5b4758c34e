"""Puts a run of the tvm task on a scale that all runs share: that of the task's first start.

The start is timed beside each candidate, and the baseline is not. A ratio to the baseline thus rests on readings of two
other moments, which on a shared machine can be off by more than any two methods differ.
"""

import statistics
from collections.abc import Sequence
from dataclasses import replace

from AE.storage.records import Record
from supersonic.environment.evaluator import Evaluator, Subject
from supersonic.protocol import Candidate, SuperSonicError
from supersonic_tasks.tvm.metaschedule.decisions import Plan

BASELINE = "the task's start"
BUILDS = 9


def over_the_start(
    record: Record, evaluator: Evaluator, subject: Subject, chosen: Candidate, times: Sequence[float]
) -> Record:
    """The evaluator has logged the search, and `times` are the seconds at which its evaluations ended."""
    start = Plan.parse(subject.opened.starts[0].plan).milliseconds
    curve, best = [], 1.0
    for number, (seconds, each) in enumerate(zip(times, evaluator.take_log(), strict=True), 1):
        if each.outcome == "ok" and start / each.value > best:
            best = start / each.value
            curve.append((number, round(seconds, 2), round(best, 5)))
    return replace(
        record,
        baseline_name=BASELINE,
        baseline=start,
        curve=curve,
        ratio=round(start / _afresh(evaluator, subject, chosen), 5),
        interval=None,
    )


def _afresh(evaluator: Evaluator, subject: Subject, chosen: Candidate) -> float:
    """Past the store, so that each reading is of a new build in a new process."""
    readings = [evaluator.connection.measure(subject.program, chosen) for _ in range(BUILDS)]
    if not (values := [each.value for each in readings if each.ok]):
        raise SuperSonicError(f"the result on {subject.program.name} cannot be timed again: {readings[0].message}")
    return statistics.median(values)

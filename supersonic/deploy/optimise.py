"""Optimises one program: searches it, and then exports the best candidate that passes its check."""

import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from supersonic.deploy import artifacts
from supersonic.deploy.methods import Method
from supersonic.environment.evaluator import Evaluator, Subject
from supersonic.environment.problem import Budget, RealProblem
from supersonic.protocol import ActionSet, Candidate, Program, SuperSonicError
from supersonic.storage.result import Baseline, ProgramResult

NO_SEARCH_WEIGHT = 0.7
FINALISTS = 3
"""At most this many candidates of a timed task are exported. With more tries, noise would pass as a gain."""


@dataclass(frozen=True)
class Found:
    """What the search of one program found."""

    finalists: Sequence[Candidate]
    """The candidates to export, the best first."""
    evaluations: int
    curve: Sequence[tuple[int, float]]
    failure: str = ""
    """Why the first candidate failed, if all of them did."""
    notes: Sequence[str] = ()
    """What the task said of the program's parts."""
    measured: bool = True
    """Whether the search measured the finalists. If not, the next is tried only if one fails its check."""


def explore(
    evaluator: Evaluator,
    subject: Subject,
    action_set: ActionSet,
    method: Method,
    budget: Budget,
    seed: int,
    on_evaluation: Callable[[], object] = lambda: None,
) -> RealProblem:
    """Search one program, and return the problem with all that was measured. Trials are scored by this too."""
    # The seed depends on the program's content, so that its result does not depend on which others are deployed.
    entropy = [seed, *subject.program.digest.encode()[:32]]
    problem = RealProblem(evaluator, subject, action_set, budget, on_evaluation, [*entropy, 1])
    method.run(problem, np.random.default_rng(entropy))
    return problem


def gains(problem: RealProblem) -> list[Candidate]:
    """Return the candidates that beat the baseline, the best first."""
    better = [(gain.ratio, place.candidate) for gain, place in list(problem.measured.values()) if gain.ratio > 1]
    if problem.searches:  # Of candidates with one ratio, the last holds all that the earlier ones found.
        better = list(dict(better).items())
    return [candidate for _, candidate in sorted(better, key=lambda each: -each[0])]


def unmeasured(problem: RealProblem) -> list[Candidate]:
    """Return what a method proposed and had no budget to measure. Where actions search, a start is the baseline."""
    nothing = problem.subject.opened.starts[0].plan if problem.searches else None
    return [
        each
        for each in dict.fromkeys(problem.proposals)
        if each.plan not in {*problem.measured, *problem.failed, nothing}
    ]


def score(problem: RealProblem) -> float:
    """Return a search's gain over all the budgets up to its own, as a weighted geomean.

    `NO_SEARCH_WEIGHT` goes to the rollout. The rest is shared in proportion to one over the budget.
    """
    budgets = np.arange(2, max(int(problem.budget.evaluations), 2) + 1)
    bests = [max([1.0, *(ratio for spent, ratio in problem.curve if spent <= each)]) for each in budgets]
    searched = float(np.average(np.log(bests), weights=1 / budgets))
    return math.exp(NO_SEARCH_WEIGHT * math.log(first_gain(problem)) + (1 - NO_SEARCH_WEIGHT) * searched)


def first_gain(problem: RealProblem) -> float:
    """Return what a deploy with no evaluations would have gained, given a search that has measured its proposal."""
    measured = (problem.measured[each.plan][0].ratio for each in problem.proposals if each.plan in problem.measured)
    return max(next(measured, 1.0), 1.0)


def found_by(problem: RealProblem) -> Found:
    """Pick the finalists from the candidates that beat the baseline.

    If none of a timed task's did, its best still is one if it improves on the first that was measured. The baseline
    was timed at another moment, and a task may hand over its own best even where that loses.
    """
    timed = problem.evaluator.description.timed
    if not problem.evaluations and (proposals := unmeasured(problem)):
        return Found([*proposals, *gains(problem)], 0, (), measured=False)
    finalists = gains(problem)[: FINALISTS if timed or problem.searches else None]
    if timed and not finalists and (measured := list(problem.measured.values())):
        gain, place = max(measured, key=lambda each: each[0].ratio)
        finalists = [place.candidate] if gain.ratio > measured[0][0].ratio else []
    return Found(finalists, problem.evaluations, problem.curve, "" if problem.measured else problem.failure)


def export(
    evaluator: Evaluator, subject: Subject, found: Found, out: Path, folder: str
) -> tuple[ProgramResult, Candidate | None]:
    """Export the first finalist that is correct and still a gain, else the baseline. Return its result and itself."""
    program, opened = _bound_for(subject, out, folder), subject.opened
    refusals, failed = [], []
    waiting: list[Candidate | None] = [*found.finalists, None]
    while waiting:
        candidate = waiting.pop(0)
        exported = evaluator.connection.export(program, candidate)
        measurement, baseline = exported.measurement, exported.baseline or opened.baseline
        if not measurement.ok:
            refusals.append(f"{measurement.outcome}: {measurement.message}")
            failed.append(measurement.outcome)
            continue
        ratio = evaluator.description.ratio(baseline.value, measurement.value)
        if candidate and min([ratio, *exported.interval[:1]]) <= 1:
            refusals.append("no better than the baseline when measured afresh")
            waiting = waiting if found.measured else [None]
            continue
        notes = [measurement.message, opened.baseline.message, *found.notes]
        if found.failure:
            notes.append(f"every candidate failed ({found.failure})")
        if refusals:
            what = f"{len(refusals)} better candidates were" if found.measured else "the proposed candidate was"
            notes.append(f"{what} refused ({refusals[0]})")
        result = ProgramResult(
            name=program.part or program.name,
            baseline=Baseline(opened.baseline_name, int_if_whole(baseline.value)),
            value=int_if_whole(measurement.value if candidate else baseline.value),
            ratio=ratio if candidate else 1.0,
            interval=(exported.interval or None) if candidate else None,
            check=exported.check if candidate else "baseline",
            note=join_notes(notes),
            evaluations=found.evaluations,
            artifacts=artifacts.write(exported.artifacts, out, folder),
            figures=dict(sorted(exported.figures.items())),
            refused=tuple(failed),
            changes=exported.changes if candidate else (),
            curve=tuple(found.curve),
        )
        return result, candidate
    raise SuperSonicError(f"the baseline of {program.name} cannot be exported: {refusals[-1]}")


def provisional(evaluator: Evaluator, problem: RealProblem, out: Path, folder: str) -> list[ProgramResult]:
    """Write what the task can give at once of an interrupted search's best candidate. Return its result, if any."""
    program, opened = _bound_for(problem.subject, out, folder), problem.subject.opened
    best = gains(problem)[:1]
    if not (given := best and evaluator.connection.export(program, best[0], provisional=True).artifacts):
        return []
    ratio = problem.measured[best[0].plan][0].ratio
    value = opened.baseline.value * (ratio if evaluator.description.higher_is_better else 1 / ratio)
    result = ProgramResult(
        name=program.part or program.name,
        baseline=Baseline(opened.baseline_name, int_if_whole(opened.baseline.value)),
        value=int_if_whole(round(value, 6)),
        ratio=ratio,
        check="unchecked",
        note="it was interrupted, and its best candidate has not been built afresh or tested",
        evaluations=problem.evaluations,
        artifacts=artifacts.write(given, out, folder),
        curve=tuple(problem.curve),
    )
    return [result]


def _bound_for(subject: Subject, out: Path, folder: str) -> Program:
    return replace(subject.program, out=str((out / folder).absolute()))


def join_notes(notes: Iterable[str]) -> str:
    """Join notes, leaving out each that another already holds."""
    distinct = [note for note in dict.fromkeys(notes) if note]
    return "; ".join(note for note in distinct if not any(note in other for other in distinct if other != note))


def int_if_whole(value: float) -> float:
    return int(value) if float(value).is_integer() else value

"""Compares the client with its controls on a timed task, after several numbers of evaluations."""

from collections.abc import Iterator, Mapping, Sequence
from statistics import median

import numpy as np

from AE.benchmarks.tables import row
from supersonic.deploy import optimise, preparing
from supersonic.environment.evaluator import Evaluator, Subject
from supersonic.environment.problem import Budget
from supersonic.learning.components import Components
from supersonic.protocol import Candidate
from supersonic.report.wording import ratio
from supersonic.search.leaderboard import interval
from supersonic.storage.request import MethodChoice

Budgets = Mapping[str, Sequence[int]]
"""For each method, the numbers of evaluations after which its best is judged."""
Gains = Mapping[str, Sequence[float]]
READINGS = 3


def gains(evaluator: Evaluator, subject: Subject, budgets: Budgets, seed: int) -> Gains:
    """Search a program by each method.

    The bests are timed afresh, since the lowest of many readings is partly luck, and in turns, since a machine drifts.
    """

    def bests(name: str) -> Iterator[Candidate]:
        prepared = preparing.prepare(evaluator, MethodChoice(method=name), Components.of([]))
        for evaluations in budgets[name]:  # The store answers what a shorter search has measured.
            budget = Budget(evaluations)
            found = optimise.explore(evaluator, subject, prepared.action_set, prepared.method, budget, seed).measured
            yield max(found.values(), key=lambda each: each[0].ratio)[1].candidate

    chosen = {name: list(bests(name)) for name in budgets}
    readings = {each: list[float]() for own in chosen.values() for each in own}
    for candidate in list(readings) * READINGS:
        readings[candidate].append(evaluator.connection.measure(subject.program, candidate).value)
    baseline = subject.opened.baseline.value
    return {name: [baseline / median(readings[each]) for each in own] for name, own in chosen.items()}


def table(found: Sequence[Gains], budgets: Budgets, heading: str) -> None:
    """Print each method's geomean, and the client's lead with as many evaluations, or with its most."""
    logs = {
        (method, evals): np.log([each[method][at] for each in found])
        for method, own in budgets.items()
        for at, evals in enumerate(own)
    }
    row("evaluations", "method", heading, "`client` over it (95%)", heading=True)
    for (method, evals), own in sorted(logs.items(), key=lambda each: each[0][1]):
        ahead = logs["client", min(evals, budgets["client"][-1])] - own
        lead = "" if method == "client" else ratio(float(np.exp(ahead.mean())), interval(ahead))
        row(str(evals), f"`{method}`", f"{np.exp(own.mean()):.3f}", lead)

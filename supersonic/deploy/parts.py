"""A program with parts, such as a network of operators or a project of files.

Each part is searched as a program of its own, with a share of the budget in proportion to its cost. The parts' best
plans then make one candidate of the whole, which the task exports. If the task says that the whole is a *collection*,
each part has a result of its own too, and the full number of evaluations.
"""

import contextlib
import itertools
import json
import math
import time
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace

from supersonic.deploy import optimise
from supersonic.environment.evaluator import Evaluator, Subject
from supersonic.environment.problem import Budget, BudgetSpent, RealProblem
from supersonic.protocol import ActionSet, BadInput, Candidate
from supersonic.protocol.errors import some

Plans = Mapping[str, str | None]
"""The plan of each part, by name. `None` keeps a part's baseline."""


def whole_candidate(plans: Plans) -> Candidate:
    return Candidate(json.dumps(plans))


def shares(costs: Sequence[float]) -> list[float]:
    """Return the share that each part gets of the budget that the parts before it leave."""
    if not all(costs):  # A task need not give them.
        costs = [1.0] * len(costs)
    remaining = list(itertools.accumulate(reversed(costs)))[::-1]
    return [cost / total for cost, total in zip(costs, remaining, strict=True)]


def seconds_for_each(whole: Subject, seconds: float, jobs: int) -> list[float]:
    """Share out the time of all jobs between parts that are searched side by side. A part can use only one job."""
    limits, left = [], seconds * jobs
    for share in shares([each.baseline for each in whole.opened.parts]):
        limits.append(seconds if math.isinf(seconds) else min(seconds, left * share))
        left -= limits[-1]
    return limits


@dataclass
class _Part:
    weight: float
    subject: Subject
    problem: RealProblem
    """The search of this part that has found the best candidate so far."""

    @property
    def baseline(self) -> float:
        return self.weight * self.subject.opened.baseline.value

    @property
    def value(self) -> float:
        if self.problem.evaluator.description.higher_is_better:
            return self.baseline * self.problem.best
        return self.baseline / self.problem.best

    @property
    def plan(self) -> str | None:
        """The best plan. The first start may be the part's baseline too, and is then still a gain for the whole."""
        opened = self.subject.opened
        fallback = opened.starts[0].plan if opened.start == opened.baseline else None
        return next((each.plan for each in optimise.gains(self.problem)), fallback)


def explore(
    evaluator: Evaluator,
    whole: Subject,
    action_set: ActionSet,
    budget: Budget,
    search: Callable[[Subject, Budget], RealProblem],
) -> optimise.Found:
    """Measure each part's first start. Then `search` each part, the cheapest first, with its share of what is left.

    A part that gets no evaluation has what its method proposes.
    """
    parts: dict[str, _Part] = {}
    unusable: dict[str, str | None] = {}
    noted, spent = defaultdict[str, list[str]](list), 0
    for described, program in zip(whole.opened.parts, whole.parts(), strict=True):
        if time.time() >= budget.deadline:
            break
        try:
            problem = RealProblem(evaluator, evaluator.open(program), action_set, Budget(spent < budget.evaluations))
        except BadInput as error:
            unusable[program.part] = None
            noted[str(error)].append(program.part)
            continue
        noted[problem.subject.opened.baseline.message].append(program.part)
        with contextlib.suppress(BudgetSpent):
            problem.evaluate(problem.start())
        parts[program.part], spent = _Part(described.weight, problem.subject, problem), spent + problem.evaluations

    def ratio() -> float:
        baseline, value = sum(each.baseline for each in parts.values()), sum(each.value for each in parts.values())
        return evaluator.description.ratio(baseline, value)

    def plans() -> Plans:
        return unusable | {name: each.plan for name, each in parts.items()}

    starts, proposed = plans(), dict[str, str | None]()
    curve = [(spent, ratio())] if parts else []
    ordered = sorted(parts.values(), key=lambda each: each.value)
    for part, share in zip(ordered, shares([each.value for each in ordered]), strict=True):
        left, now = budget.evaluations - spent, time.time()
        if not (evaluations := left if math.isinf(left) else round(share * left)):
            proposals = optimise.unmeasured(search(part.subject, Budget(0, budget.deadline)))
            if proposals and proposals[0].plan not in {*part.problem.measured, *part.problem.failed}:
                proposed[part.subject.program.part] = proposals[0].plan
            continue
        # The first start is measured and counted already, so it is free in the search.
        subject = replace(part.subject, opened=replace(part.subject.opened, start=part.problem.first_start))
        problem = search(subject, Budget(evaluations, now + share * (budget.deadline - now)))
        spent += problem.evaluations
        if problem.best > part.problem.best:
            part.problem = problem
            curve.append((spent, ratio()))
    baseline = dict.fromkeys(each.name for each in whole.opened.parts)
    finalists = dict.fromkeys(
        whole_candidate(each) for each in ({**plans(), **proposed}, plans(), starts) if each != baseline
    )
    notes = [f"{some(names)}: {note}" for note, names in noted.items() if note]
    return optimise.Found(list(finalists), spent, curve, notes=notes, measured=spent > 0)

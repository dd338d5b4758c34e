"""Searches one program by one method, which is the product's own or a peer. Every comparison searches by this."""

import math
import time
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from AE.harness.timing import in_turns
from supersonic.deploy import artifacts, optimise, preparing
from supersonic.deploy.methods import Method
from supersonic.environment.evaluator import Evaluator, Subject
from supersonic.environment.problem import Budget, RealProblem
from supersonic.learning.client import Client
from supersonic.learning.components import Components
from supersonic.protocol import ActionSet, Candidate, Exported, SuperSonicError
from supersonic.protocol.values import DEFAULT_ACTIONS
from supersonic.storage.request import MethodChoice

READINGS = 3


@dataclass(frozen=True)
class Search:
    problem: RealProblem
    times: Sequence[float]
    """The second at which each evaluation ended, after a first 0."""

    @property
    def best(self) -> Candidate:
        return max(self.problem.measured.values(), key=lambda each: each[0].ratio)[1].candidate

    def export_best(self, out: Path) -> Exported:
        """Write the best candidate's artifacts, even if it loses to the baseline, which a deploy would then keep."""
        program = self.problem.subject.program
        exported = self.problem.evaluator.connection.export(program, self.best)
        if not exported.measurement.ok:
            raise SuperSonicError(f"{program.name}: {exported.measurement.message}")
        artifacts.write(exported.artifacts, out.parent, out.name)
        return exported


def search(
    evaluator: Evaluator,
    subject: Subject,
    method: str | Method,
    evaluations: float,
    seconds: float = math.inf,
    seed: int = 0,
    actions: ActionSet | None = None,
) -> Search:
    """Search with a method, or with the product's own of that name. The clock starts once the method is ready."""
    if isinstance(method, str):
        prepared = preparing.prepare(evaluator, MethodChoice(method=method), Components.of([]))
        method, actions = prepared.method, prepared.action_set
    began, times, budget = time.monotonic(), [0.0], Budget(evaluations, time.time() + seconds)
    asked = evaluator, subject, actions or evaluator.description.action_set(DEFAULT_ACTIONS), method, budget, seed
    return Search(optimise.explore(*asked, lambda: times.append(time.monotonic() - began)), times)


def negated(client: Client) -> Client:
    """Return the client with every score's sign turned. It shows how much the policy decides."""
    prior = replace(client.prior, usual_scores=-client.prior.usual_scores)
    return replace(client, network=client.network.negated(), prior=prior)


def best_after(evaluations: int, curve: Sequence[tuple[int, float]]) -> float:
    return max([1.0, *(ratio for spent, ratio in curve if spent <= evaluations)])


def timed_gains(evaluator: Evaluator, subject: Subject, runs: Sequence[tuple[str, int]], seed: int) -> list[float]:
    """Return the ratio that each run, a method with so many evaluations, reaches.

    The bests are timed afresh, since the lowest of many readings is partly luck.
    """
    # The store answers what a shorter search has measured.
    bests = [search(evaluator, subject, method, evaluations, seed=seed).best for method, evaluations in runs]
    values = in_turns(bests, lambda each: evaluator.connection.measure(subject.program, each).value, READINGS)
    return [subject.opened.baseline.value / values[each] for each in bests]

"""A real task as a Gymnasium environment, for training loops of your own."""

import contextlib
import functools
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from supersonic.environment.encoder import Encoder
from supersonic.environment.episode import Episode
from supersonic.environment.evaluator import Evaluator, Subject
from supersonic.environment.gym_env import TaskEnv
from supersonic.environment.problem import Budget, RealProblem
from supersonic.learning.components import Component
from supersonic.learning.training.knobs import defaults
from supersonic.policy_definition.policy_define import SuperOptimizer
from supersonic.policy_definition.programs import Names, find, listed
from supersonic.protocol import BadInput, NothingToTune, Program, SuperSonicError
from supersonic.protocol.connection import task_spec
from supersonic.protocol.values import DEFAULT_ACTIONS
from supersonic.storage.request import check_counts

SLOTS = 256
"""The most listed choices that an environment offers at once. From more, it draws so many at random."""


def make_env(
    task: str,
    programs: Names,
    *,
    state: Component = "Features",
    reward: Component = "relative_measure",
    actions: str = DEFAULT_ACTIONS,
    evals: int = 30,
    **options: Any,
) -> TaskEnv:
    """Make an environment whose episodes each draw one of the programs, and have `evals` real evaluations.

    Close it to end the task's service.
    """
    check_counts(evals=evals)
    if not evals:
        raise BadInput("an environment's episode needs at least one evaluation")
    space = SuperOptimizer([state], [reward])
    with contextlib.ExitStack() as stack:
        evaluator = stack.enter_context(Evaluator(task_spec(task, options), logged=False))
        description = evaluator.description
        action_set = description.action_set(actions)
        subjects = list(_opened(evaluator, find(listed(programs), description.suffixes, description.benchmarks)))
        if not subjects:
            raise BadInput("an environment needs at least one program with something to tune")
        observations = [each.opened.observation for each in subjects]
        fitted = space.components.state(space.StateFunctions[0]).fit(observations, space.bert_model, evaluator.store)
        chosen = space.components.reward(space.RewardFunctions[0])
        function = functools.partial(chosen.function, **chosen.arguments(defaults(chosen.knobs), space.weights))

        def begin(rng: np.random.Generator) -> Episode:
            subject = subjects[rng.integers(len(subjects))]
            budget, seed = Budget(evals + 1), [int(rng.integers(2**63))]  # The start is measured too.
            problem = RealProblem(evaluator, subject, action_set, budget, seed=seed)
            problem.slots = slots
            episode = problem.begin(problem.start())
            if episode is None:
                raise SuperSonicError(f"the start candidate of {subject.program.name} fails")
            return replace(episode, left=evals)

        listed_choices = [RealProblem(evaluator, each, action_set, Budget()).start().choices for each in subjects]
        encoder = Encoder.fit(fitted, action_set.actions, [choice for each in listed_choices for choice in each])
        slots = min(SLOTS, max(map(len, listed_choices)))
        return TaskEnv(begin, encoder, slots, function, stack.pop_all().close)


def _opened(evaluator: Evaluator, programs: Sequence[Program]) -> Iterator[Subject]:
    """Yield each program that has something to tune, or its parts in its place."""
    for program in programs:
        try:
            subject = evaluator.open(program)
        except NothingToTune:
            continue
        yield from _opened(evaluator, subject.parts()) if subject.opened.parts else [subject]

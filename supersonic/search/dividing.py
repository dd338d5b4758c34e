"""Chooses the programs that a search trains and validates on, opens them, and divides them into folds."""

import math
from collections.abc import Collection, Sequence
from pathlib import Path

from supersonic.deploy.context import CommandContext, threads
from supersonic.environment.evaluator import Evaluator, Subject
from supersonic.environment.problem import Budget, RealProblem
from supersonic.learning.collecting import programs_for
from supersonic.policy_definition.folds import by_project, folds, interleaved
from supersonic.policy_definition.programs import find
from supersonic.protocol import ActionSet, BadInput, Description, NothingToTune, Program
from supersonic.protocol.errors import BrokenContract
from supersonic.search.survey import CHEAP_VALIDATION, VALIDATION, Split, Survey
from supersonic.storage.request import SearchRequest


def divide(context: CommandContext, request: SearchRequest, held_out: Collection[str]) -> Survey:
    """Open about as many programs as the request needs, and return a survey of them that has no transitions yet.

    `held_out` are the digests of the test programs. A copy of one is left out.
    """
    evaluator, fold_count, validation = context.evaluator, request.space.folds, request.effort.validation
    action_sets = [evaluator.description.action_set(name) for name in request.space.actions]
    training = request.effort.training or min(programs_for(request.effort.survey, each) for each in action_sets)
    programs = _training_programs(evaluator.description, request.programs)
    marked = interleaved([each for each in programs if each.split == "validation"])
    others = interleaved([each for each in programs if each.split != "validation"])
    if marked and others:
        wanted = [(marked, validation or VALIDATION), (others, max(training, fold_count))]
    else:
        wanted = [(marked or others, max(math.ceil(training * fold_count / (fold_count - 1)), fold_count))]

    subjects: dict[str, Subject] = {}  # By digest, so that a copy of a program cannot stand in another fold.
    errors = []
    with threads(context.jobs) as pool:
        for waiting, count in wanted:
            goal = len(subjects) + count
            while waiting and (missing := goal - len(subjects)):
                # One program of each project at a time, so that a network's parts get their turns with the others.
                size = min(missing, max(len(by_project(waiting)), context.jobs))
                batch, waiting = waiting[:size], waiting[size:]
                for outcome in pool.map(lambda each: _try_to_open(evaluator, each, action_sets, held_out), batch):
                    if not isinstance(outcome, Subject):
                        errors.append(outcome)
                    elif outcome.opened.parts:
                        parts = [each for each in outcome.parts() if each.digest not in held_out]
                        waiting = interleaved([*waiting, *parts])
                    else:
                        subjects.setdefault(outcome.program.digest, outcome)
    failures = [each for each in errors if not isinstance(each, NothingToTune)]
    if failures and len(subjects) < fold_count:
        raise failures[0]
    if errors and not subjects:
        raise NothingToTune(f"no program has anything to tune. {errors[0]}")
    for error in errors:
        context.progress.say(str(error) if isinstance(error, NothingToTune) else f"left out: {error}")
    splits = tuple(
        Split(
            tuple(each.digest for each in interleaved(fold.training)),
            tuple(each.digest for each in fold.validation[: validation or CHEAP_VALIDATION]),
        )
        for fold in folds([each.program for each in subjects.values()], fold_count)
    )
    return Survey(subjects, splits, {})


def _training_programs(description: Description, names: Sequence[str]) -> list[Program]:
    if not names:
        programs = [each for each in description.benchmarks if each.split != "test"]
        if not programs:
            raise BadInput(f"task '{description.name}' has no benchmarks to train on: name some programs")
        return programs
    programs = find(names, description.suffixes, description.benchmarks)
    for program in programs:
        if program.split == "test":
            raise BadInput(f"{program.name} is a test benchmark, which only deploy may see: give it with --test")
    return [program for project in by_project(programs) for program in _typical_first(project)]


def _typical_first(programs: list[Program]) -> list[Program]:
    """Order files outwards from the median size."""
    if not all(each.path for each in programs):
        return programs
    by_size = sorted(programs, key=lambda each: Path(each.path).stat().st_size)
    return [by_size[rank] for rank in sorted(range(len(by_size)), key=lambda rank: abs(rank - len(by_size) // 2))]


def _try_to_open(
    evaluator: Evaluator, program: Program, action_sets: Sequence[ActionSet], held_out: Collection[str]
) -> Subject | BadInput:
    """Return the opened program, or the reason to leave it out."""
    try:
        subject = evaluator.open(program)
        opened = subject.opened
        places = (RealProblem(evaluator, subject, each, Budget()).start() for each in action_sets)
        # A program whose actions are all masked would teach nothing, and would score every client alike.
        if not (opened.parts or any(each.legal.any() or each.choices for each in places)):
            raise NothingToTune(opened.baseline.message or "no action is open")
    except NothingToTune as error:
        return NothingToTune(f"{program.part or program.name} is skipped: {error}")
    except BrokenContract:
        raise
    except BadInput as error:
        return error
    if subject.program.digest in held_out:
        return BadInput(f"{program.name} is also a test program, and cannot be trained on")
    return subject

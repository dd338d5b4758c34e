"""Each task's space for a general tuner. It holds what the task's actions can set, and begins at the task's starts."""

import functools
from collections.abc import Callable, Mapping
from typing import Any

from AE.peers import engine
from AE.peers.space import Parameter, Space
from supersonic.environment.episode import options_at
from supersonic.environment.evaluator import Evaluator, Subject
from supersonic.environment.problem import Budget, RealProblem
from supersonic_tasks.common.builds import toolchain
from supersonic_tasks.flags.table import LTO, PROFILE, knob
from supersonic_tasks.halide.service import HalideTask
from supersonic_tasks.halide.space import choices
from supersonic_tasks.llvm.edits import catalogue
from supersonic_tasks.tvm.metaschedule import decisions, tiles
from supersonic_tasks.tvm.programs.workload import Workload
from supersonic_tasks.tvm.service import TvmTask


def llvm(subject: Subject, evaluator: Evaluator) -> Space:
    """A parameter for each pass or option: its default, or one of its edits."""
    settings, knobs = evaluator.connection.spec.settings, dict[str, list[str]]()
    for edit in catalogue.edits(toolchain.find(settings.get("clang", "")), settings.get("objective", "size")):
        if edit.knob:
            knobs.setdefault(edit.knob, [""]).append(edit.name)
    parameters = {name: Parameter(values) for name, values in knobs.items()}
    return Space.of_plans(parameters, [{}], lambda chosen: "\n".join(sorted(filter(None, chosen.values()))))


def flags(subject: Subject, evaluator: Evaluator) -> Space:
    """A parameter for each flag, bundle and hot unit's setting that the first start offers. LTO and PGO stay on."""
    problem = RealProblem(evaluator, subject, evaluator.description.action_sets[0], Budget())
    start, knobs = problem.start(), dict[str, list[Any]]()
    for choice in options_at(start, problem.actions):
        kind, _, name = choice.action.partition(":")
        if name not in ("", LTO, PROFILE):
            title = {"level": kind, "switch": knob(name)}.get(kind, choice.action)
            knobs.setdefault(f"{title} {choice.site}", [None]).append(choice.key)

    def plan(chosen: Mapping[str, Any]) -> str:
        return problem.move(start, *filter(None, chosen.values())).candidate.plan

    return Space.of_plans({name: Parameter(values) for name, values in knobs.items()}, [{}], plan)


def halide(subject: Subject, evaluator: Evaluator) -> Space:
    """One of the task's starts, the choices for the whole pipeline, and where each of the task's sites is computed."""
    space, starts = (
        HalideTask(evaluator.connection.spec.settings).job(subject.program).space,
        [each.plan for each in subject.opened.starts],
    )
    knobs: dict[tuple[str, str], list[str]] = {}
    for action, edit in choices.EDITS.items():
        for site in [""] if action.startswith(choices.ALL) else space.sites if "place" in edit else []:
            knobs.setdefault((" ".join(edit), site), [""]).append(action)
    names = {f"knob {number}": each for number, each in enumerate(knobs)}

    def plan(chosen: Mapping[str, Any]) -> str:
        edits = ((chosen[name], site) for name, (_, site) in names.items() if chosen[name])
        return functools.reduce(lambda text, edit: space.apply(text, *edit), edits, str(chosen["start"]))

    parameters = {"start": Parameter(starts), **{name: Parameter(knobs[each]) for name, each in names.items()}}
    return Space.of_plans(
        parameters, [{"start": each} for each in starts], plan, lambda text: space.schedule(text).chains
    )


def tvm(subject: Subject, evaluator: Evaluator) -> Space:
    """The sketch, each factor of each loop but the outermost, the unrolling and the locations."""
    operator = TvmTask(evaluator.connection.spec.settings).operator(subject.program)
    assert isinstance(operator, Workload)
    sketches = operator.space.sketches
    starts = [decisions.Plan.parse(each.plan) for each in subject.opened.starts]
    parameters = {"sketch": Parameter(range(len(sketches)))}
    for each in (each for sketch in sketches for each in sketch.decisions):
        if each.kind != "tile":
            parameters[each.key] = Parameter(decisions.UNROLL if each.kind == "unroll" else decisions.LOCATIONS, True)
        for level in range(1, each.levels):
            sizes = tiles.choices(each, [each.extent] + [1] * level, level)
            parameters[f"{each.key} {level}"] = Parameter(sizes, True)

    def decide(decision: decisions.Decision, chosen: Mapping[str, Any]) -> Any:
        if decision.kind != "tile":
            return chosen[decision.key]
        factors = [decision.extent] + [1] * (decision.levels - 1)
        for level in reversed(range(1, decision.levels)):
            size = tiles.nearest(tiles.choices(decision, factors, level), chosen[f"{decision.key} {level}"])
            factors[0], factors[level] = factors[0] // size, size
        return factors

    def plan(chosen: Mapping[str, Any]) -> str:
        values = {each.key: decide(each, chosen) for each in sketches[chosen["sketch"]].decisions}
        return decisions.Plan(starts[0].milliseconds, chosen["sketch"], values).text()

    def flat(start: decisions.Plan) -> dict[str, Any]:
        lists = {key: value for key, value in start.values.items() if isinstance(value, list)}
        factors = {f"{key} {level}": size for key, sizes in lists.items() for level, size in enumerate(sizes)}
        return {"sketch": start.sketch, **start.values, **factors}

    varied = {name: each for name, each in parameters.items() if len(each.values) > 1}
    fixed = {name: each.values[0] for name, each in parameters.items()}
    return Space.of_plans(varied, list(map(flat, starts)), lambda chosen: plan(fixed | dict(chosen)))


ENCODINGS: Mapping[str, Callable[[Subject, Evaluator], Space]] = {
    "llvm": llvm,
    "flags": flags,
    "halide": halide,
    "tvm": tvm,
    "stoke": lambda subject, evaluator: engine.SPACE,
}

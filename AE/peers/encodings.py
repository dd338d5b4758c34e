"""Each task's space for a general tuner. It holds what the task's actions can set, and begins at the task's starts."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any

from AE.peers import engine
from AE.peers.space import Parameter, Space
from supersonic.environment.evaluator import Subject
from supersonic_tasks.common import toolchain
from supersonic_tasks.halide import choices
from supersonic_tasks.halide.service import HalideTask
from supersonic_tasks.llvm import catalogue
from supersonic_tasks.tvm import decisions, tiles
from supersonic_tasks.tvm.service import TvmTask
from supersonic_tasks.tvm.workload import Workload

Settings = Mapping[str, str]


def llvm(subject: Subject, settings: Settings) -> Space:
    """A parameter for each pass or option: its default, or one of its edits."""
    knobs: dict[str, list[str]] = {}
    for edit in catalogue.edits(toolchain.find(settings.get("clang", "")), "size"):
        if edit.knob:
            knobs.setdefault(edit.knob, [""]).append(edit.name)
    parameters = {name: Parameter(values) for name, values in knobs.items()}
    return Space.of_plans(parameters, [{}], lambda chosen: "\n".join(sorted(filter(None, chosen.values()))))


def halide(subject: Subject, settings: Settings) -> Space:
    """The choices for the whole pipeline, and where each of the task's sites is computed."""
    space, usual = HalideTask(settings).job(subject.program).space, vars(choices.Choices())
    starts = [choices.Plan.parse(each.plan) for each in subject.opened.starts]
    values: dict[str, list[Any]] = {}
    for action, edit in choices.EDITS.items():
        for name, value in edit.items():
            if action.startswith(choices.ALL) or name == "place":
                values[name] = list(dict.fromkeys([*values.get(name, [usual[name]]), value]))
    places, sites = (
        values.pop("place"),
        {f"place {number}": site for number, site in enumerate(space.sites.values(), 1)},
    )
    parameters = {
        name: Parameter(sorted(each), True) if type(each[0]) is int else Parameter(each)
        for name, each in values.items()
    }

    def plan(chosen: Mapping[str, Any]) -> str:
        own = {func: {"place": chosen[n]} for n, site in sites.items() if chosen[n] != usual["place"] for func in site}
        common = {name: chosen[name] for name in values if chosen[name] != usual[name]}
        return replace(starts[0], common=common, own=own).text()

    parameters |= dict.fromkeys(sites, Parameter(places))
    return Space.of_plans(parameters, [usual | dict(each.common) for each in starts], plan, space.schedule)


def tvm(subject: Subject, settings: Settings) -> Space:
    """The sketch, each factor of each loop but the outermost, the unrolling and the locations."""
    operator = TvmTask(settings).operator(subject.program)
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


ENCODINGS: Mapping[str, Callable[[Subject, Settings], Space]] = {
    "llvm": llvm,
    "halide": halide,
    "tvm": tvm,
    "stoke": lambda subject, settings: engine.SPACE,
}

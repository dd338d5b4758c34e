"""MetaSchedule's design space for one operator: its sketches, what each leaves to decide, and a schedule from them."""

from collections import Counter
from collections.abc import Sequence
from typing import Any

import tvm
from tvm.s_tir import Schedule, Trace
from tvm.s_tir import meta_schedule as ms

from supersonic_tasks.common.limited import Failed
from supersonic_tasks.tvm.decisions import TRACE, Decision, Sketch

_KINDS = {"SamplePerfectTile": "tile", "SampleCategorical": "unroll", "SampleComputeLocation": "location"}
_TRAITS = {"RFactor": ("rfactor", 0), "ReverseComputeAt": ("cache", 1)}
"""The steps that sketches differ in, and which of a step's inputs is a loop."""


class DesignSpace:
    def __init__(self, module: Any, target: Any) -> None:
        rules, self._postprocs = ms.ScheduleRule.create("llvm"), ms.Postproc.create("llvm")
        generator = ms.space_generator.PostOrderApply(sch_rules=rules, postprocs=self._postprocs, mutator_probs={})
        # TuneContext's own constructor imports every accelerator's tensor intrinsics, which takes 13 s.
        context = ms.TuneContext.__new__(ms.TuneContext)
        context.__init_handle_by_constructor__(ms._ffi_api.TuneContext, module, target, generator, None, "", 1, 1, None)
        ms._ffi_api.TuneContextInitialize(context)
        self._module, self._traces = module, [each.trace.simplified(True) for each in context.generate_design_space()]

    def schedule(self, sketch: int, decisions: Sequence[Any]) -> Schedule:
        schedule, waiting = Schedule(self._module, seed=1), iter(decisions)
        if sketch == TRACE:
            Trace.apply_json_to_schedule(decisions, schedule)
        else:
            self._traces[sketch].apply_to_schedule(
                schedule, True, lambda step, _, __, decided: next(waiting) if step.kind.name in _KINDS else decided
            )
        schedule.enter_postproc()
        for postproc in self._postprocs:
            if not postproc.apply(schedule):
                raise Failed("invalid", f"MetaSchedule's {type(postproc).__name__} refuses it")
        return schedule

    def sketches(self) -> list[Sketch]:
        return list(map(self._describe, self._traces))

    def _describe(self, trace: Any) -> Sketch:
        schedule, axes = Schedule(self._module, seed=1), Counter[str]()
        decisions: list[Decision] = []
        traits: dict[str, int] = {}
        tiled: dict[str, list[str]] = {}

        def note(step: Any, inputs: Any, attributes: Any, decided: Any) -> Any:
            if _KINDS.get(step.kind.name) == "tile":
                block = schedule.get(schedule.get_child_blocks(inputs[0])[0])
                name, extent, (levels, most) = str(block.name_hint), int(schedule.get(inputs[0]).extent), attributes
                if "meta_schedule.tiling_structure" in block.annotations:
                    role = tiled.setdefault(name, _roles(block))[axes[name]]
                    key, stride = f"{name}/{axes[name]}", _stride(block, axes[name]) if role == "vector" else 1
                    axes[name] += 1
                else:
                    role, key, stride = "split", f"{name}/split", 1
                decisions.append(
                    Decision("tile", f"{key}/{extent}", name, role, extent, int(levels), int(most), stride)
                )
            elif _KINDS.get(step.kind.name) == "location":
                name = str(schedule.get(inputs[0]).name_hint)
                decisions.append(Decision("location", f"{name}/location", name))
            elif step.kind.name in _KINDS:
                decisions.append(Decision("unroll", "unroll", ""))
            return decided

        trace.apply_to_schedule(schedule, True, note)
        blocks, block = iter(each.block for each in decisions if each.kind == "tile"), ""
        loops: dict[Any, int] = {}
        for step in trace.insts:
            if _KINDS.get(step.kind.name) == "tile":
                block = next(blocks)
            elif step.kind.name == "Split":
                loops |= {loop: level for level, loop in enumerate(step.outputs)}
            elif step.kind.name in _TRAITS:
                trait, position = _TRAITS[step.kind.name]
                traits[f"{block}/{trait}"] = 1 + loops.get(step.inputs[position], 0)
        return Sketch(tuple(decisions), traits, self._bands(decisions))

    def _bands(self, decisions: Sequence[Decision]) -> tuple[int, int, int]:
        tiles = [each for each in decisions if each.kind == "tile" and each.role != "split"]
        if tiles := [each for each in tiles if each.block == tiles[-1].block]:
            spatial = sum(each.levels > 2 for each in tiles)
            return spatial - 1, 2 * spatial - 1, spatial + len(tiles) - 1
        schedule = Schedule(self._module)
        last = schedule.get(schedule.get_child_blocks(schedule.get_sblock("root"))[-1])
        long = [n for n, each in enumerate(last.iter_vars) if each.iter_type == each.DataPar and _extent(each) > 1] or [
            0
        ]
        return long[0], long[-2:][0], long[-1]


def _extent(axis: Any) -> int:
    return int(axis.dom.extent)


def _uses(index: Any, axis: Any) -> bool:
    return any(each.same_as(axis.var) for each in tvm.tirx.analysis.undefined_vars(index.min))


def _roles(block: Any) -> list[str]:
    """Name each axis by what it does, so that an action means the same in a product and in a convolution."""
    axes = list(block.iter_vars)
    roles = ["batch" if each.iter_type == each.DataPar else "window" for each in axes]
    spatial = [n for n, each in enumerate(axes) if roles[n] == "batch" and _extent(each) > 1]
    if reductions := [n for n, role in enumerate(roles) if role == "window" and _extent(axes[n]) > 1]:
        depth = max(reductions, key=lambda n: _extent(axes[n]))
        # An axis that slides along a spatial one is a window, however long.
        slides = (_uses(i, axes[depth]) and _uses(i, axes[n]) for r in block.reads for i in r.region for n in spatial)
        roles[depth] = "window" if any(slides) else "depth"
    if spatial:
        roles[vector := spatial.pop()] = "vector"
        loaded = [index for r in block.reads if any(_uses(i, axes[vector]) for i in r.region) for index in r.region]
        for n in reversed(spatial):
            role = "column" if any(_uses(index, axes[n]) for index in loaded) else "row"
            if role not in roles and (role == "row" or n == spatial[-1]):
                roles[n] = role
    return roles


def _stride(block: Any, number: int) -> int:
    """1 if the operands that vary along an axis are contiguous along it, and else 2."""
    axis = block.iter_vars[number]
    for read in block.reads:
        used = [n for n, index in enumerate(read.region) if _uses(index, axis)]
        if used:
            linear = tvm.sym.detect_linear_equation(read.region[-1].min, [axis.var])
            if used != [len(read.region) - 1] or not linear or getattr(linear[0], "value", 0) != 1:
                return 2
    return 1

"""Wraps MetaSchedule's design space for one operator.

A sketch is a schedule whose tile sizes, unrolling and compute locations are left open as decisions.
"""

from collections import Counter
from collections.abc import Sequence
from typing import Any

import tvm
from tvm.s_tir import Schedule, Trace
from tvm.s_tir import meta_schedule as ms

from supersonic_tasks.common.process.execution import Failed
from supersonic_tasks.tvm.metaschedule.decisions import TRACE, Decision, Sketch

_KINDS = {"SamplePerfectTile": "tile", "SampleCategorical": "unroll", "SampleComputeLocation": "location"}
_TRAITS = {"RFactor": ("rfactor", 0), "ReverseComputeAt": ("cache", 1)}
"""The instructions that sketches differ in, each with its trait's name and the index of its input that is a loop."""


class DesignSpace:
    """Describes an operator's sketches, and makes a schedule from a sketch and its decisions."""

    def __init__(self, module: Any, target: Any) -> None:
        rules, self._postprocs = ms.ScheduleRule.create("llvm"), ms.Postproc.create("llvm")
        generator = ms.space_generator.PostOrderApply(sch_rules=rules, postprocs=self._postprocs, mutator_probs={})
        # TuneContext's own constructor imports every accelerator's tensor intrinsics, which takes 13 s.
        context = ms.TuneContext.__new__(ms.TuneContext)
        context.__init_handle_by_constructor__(ms._ffi_api.TuneContext, module, target, generator, None, "", 1, 1, None)
        ms._ffi_api.TuneContextInitialize(context)
        self._module = module
        self._traces = [each.trace.simplified(True) for each in context.generate_design_space()]

    def schedule(self, sketch: int, decisions: Sequence[Any]) -> Schedule:
        """Apply a sketch with these decisions, and postprocess it. With the sketch `TRACE`, they are a whole trace."""
        schedule, remaining = Schedule(self._module, seed=1), iter(decisions)
        if sketch == TRACE:
            Trace.apply_json_to_schedule(decisions, schedule)
        else:
            self._traces[sketch].apply_to_schedule(
                schedule, True, lambda step, _, __, decided: next(remaining) if step.kind.name in _KINDS else decided
            )
        schedule.enter_postproc()
        for postproc in self._postprocs:
            if not postproc.apply(schedule):
                raise Failed("invalid", f"MetaSchedule's {type(postproc).__name__} refuses it")
        return schedule

    def sketches(self) -> list[Sketch]:
        return list(map(self._describe, self._traces))

    def _describe(self, trace: Any) -> Sketch:
        decisions = self._decisions(trace)
        return Sketch(tuple(decisions), _traits(trace, decisions), self._bands(decisions))

    def _decisions(self, trace: Any) -> list[Decision]:
        """Replay a trace, and describe each of its sampling instructions."""
        schedule = Schedule(self._module, seed=1)
        decisions: list[Decision] = []
        axes_seen = Counter[str]()
        roles: dict[str, list[str]] = {}

        def tile(loop: Any, levels: int, most: int) -> Decision:
            block = schedule.get(schedule.get_child_blocks(loop)[0])
            name, extent = str(block.name_hint), int(schedule.get(loop).extent)
            if "meta_schedule.tiling_structure" not in block.annotations:  # The split that rfactor makes.
                return Decision("tile", f"{name}/split/{extent}", name, "split", extent, levels, most)
            axis = axes_seen[name]
            axes_seen[name] += 1
            role = roles.setdefault(name, _roles(block))[axis]
            stride = _stride(block, axis) if role == "vector" else 1
            return Decision("tile", f"{name}/{axis}/{extent}", name, role, extent, levels, most, stride)

        def record(step: Any, inputs: Any, attributes: Any, decided: Any) -> Any:
            kind = _KINDS.get(step.kind.name)
            if kind == "tile":
                levels, most = attributes
                decisions.append(tile(inputs[0], int(levels), int(most)))
            elif kind == "location":
                name = str(schedule.get(inputs[0]).name_hint)
                decisions.append(Decision("location", f"{name}/location", name))
            elif kind == "unroll":
                decisions.append(Decision("unroll", "unroll", ""))
            return decided

        trace.apply_to_schedule(schedule, True, record)
        return decisions

    def _bands(self, decisions: Sequence[Decision]) -> tuple[int, int, int]:
        """Return the indices of the loops that the outer, middle and inner compute locations stand for."""
        tiles = [each for each in decisions if each.kind == "tile" and each.role != "split"]
        if tiles:
            of_last_block = [each for each in tiles if each.block == tiles[-1].block]
            spatial = sum(each.levels > 2 for each in of_last_block)
            return spatial - 1, 2 * spatial - 1, spatial + len(of_last_block) - 1
        schedule = Schedule(self._module)
        last = schedule.get(schedule.get_child_blocks(schedule.get_sblock("root"))[-1])
        loops = [n for n, each in enumerate(last.iter_vars) if each.iter_type == each.DataPar and _extent(each) > 1]
        if not loops:
            return 0, 0, 0
        middle = loops[-2] if len(loops) > 1 else loops[0]
        return loops[0], middle, loops[-1]


def _traits(trace: Any, decisions: Sequence[Decision]) -> dict[str, int]:
    """Find at which level of its split loop each block is cached or factored, as `Sketch.traits` records it."""
    tiled_blocks = (each.block for each in decisions if each.kind == "tile")
    block = ""
    levels: dict[Any, int] = {}
    traits = {}
    for step in trace.insts:
        if _KINDS.get(step.kind.name) == "tile":
            block = next(tiled_blocks)
        elif step.kind.name == "Split":
            levels |= {loop: level for level, loop in enumerate(step.outputs)}
        elif step.kind.name in _TRAITS:
            trait, position = _TRAITS[step.kind.name]
            traits[f"{block}/{trait}"] = 1 + levels.get(step.inputs[position], 0)
    return traits


def _extent(axis: Any) -> int:
    return int(axis.dom.extent)


def _uses(index: Any, axis: Any) -> bool:
    return any(each.same_as(axis.var) for each in tvm.tirx.analysis.undefined_vars(index.min))


def _roles(block: Any) -> list[str]:
    """Name each axis by what it does, so that an action means the same in a matrix product and in a convolution."""
    axes = list(block.iter_vars)
    roles = ["batch" if each.iter_type == each.DataPar else "window" for each in axes]
    spatial = [n for n, each in enumerate(axes) if roles[n] == "batch" and _extent(each) > 1]
    if reductions := [n for n, role in enumerate(roles) if role == "window" and _extent(axes[n]) > 1]:
        depth = max(reductions, key=lambda n: _extent(axes[n]))
        # An axis that slides along a spatial one is a window, however long.
        depth_indices = [index for read in block.reads for index in read.region if _uses(index, axes[depth])]
        slides = any(_uses(index, axes[n]) for index in depth_indices for n in spatial)
        roles[depth] = "window" if slides else "depth"
    if spatial:
        vector = spatial.pop()
        roles[vector] = "vector"
        vector_reads = [read for read in block.reads if any(_uses(index, axes[vector]) for index in read.region)]
        vector_indices = [index for read in vector_reads for index in read.region]
        for n in reversed(spatial):
            role = "column" if any(_uses(index, axes[n]) for index in vector_indices) else "row"
            if role not in roles and (role == "row" or n == spatial[-1]):
                roles[n] = role
    return roles


def _stride(block: Any, number: int) -> int:
    """Return 1 if every operand that varies along the axis is contiguous along it, and otherwise 2."""
    axis = block.iter_vars[number]
    for read in block.reads:
        used = [n for n, index in enumerate(read.region) if _uses(index, axis)]
        if used:
            linear = tvm.sym.detect_linear_equation(read.region[-1].min, [axis.var])
            if used != [len(read.region) - 1] or not linear or getattr(linear[0], "value", 0) != 1:
                return 2
    return 1

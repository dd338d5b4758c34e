"""Adds the Funcs that a plan copies with `clone_in` or `in`, so that they are then placed like any other."""

import functools
from dataclasses import replace

from supersonic_tasks.halide.pipeline.analysis import Copy, Func, Read, Stage
from supersonic_tasks.halide.space.choices import Plan

MAX_CONSUMERS = 4
"""A Func with more consumers than this is not copied for them."""


def with_copies(funcs: tuple[Func, ...], plan: Plan) -> list[Func]:
    """Return the Funcs with each copy after its source, and with its consumer reading the copy.

    `clone` gives the consumers after the first a Func of their own, so that one cheap stage is computed twice and never
    stored whole. Halide cannot clone a Func twice. `stage` puts a copy of what each consumer reads between the two,
    which can be stored in another order. `scatter` does so for a histogram or a scan along rows. Their loops are
    scalar, and what they would inline is then computed in vectors.
    """
    copied = (each for each in funcs if "copy" in plan.own.get(each.name, ()))
    factored = frozenset(name for name in plan.own if plan.of(name).rfactor != "none")
    return _with_copies(funcs, tuple((each, plan.of(each.name).copy) for each in copied), factored)


@functools.lru_cache(64)
def _with_copies(funcs: tuple[Func, ...], wanted: tuple[tuple[Func, str], ...], factored: frozenset[str]) -> list[Func]:
    listed = list(funcs)
    for source, kind in reversed(wanted):
        method = "clone_in" if kind == "clone" else "in"
        users = [each for each in listed if any(r.producer == source.name for s in each.stages for r in s.reads)]
        # Halide finds a copy's consumers before it has made the other copies.
        if any(each.made or each.extern for each in users) or source.output or source.at_root:
            continue
        if kind == "scatter":
            users = [each for each in users if any(0 not in stage.pure for stage in each.stages)]
        if len(users) > MAX_CONSUMERS:
            continue
        for sharing in filter(None, [users[1:]] if method == "clone_in" else ([each] for each in users)):
            if factored.intersection(each.name for each in sharing):  # It is then their intermediate that calls it.
                continue
            made = Copy(method, source.name, tuple(each.name for each in sharing))
            copy = replace(source, name=f"{source.name}_for_{sharing[0].name}", made=made)
            if method == "in":
                copy = replace(copy, stages=(_identity(source),), text="func")
            for user in sharing:
                listed[listed.index(user)] = replace(user, stages=tuple(_reading(each, copy) for each in user.stages))
            listed.insert([each.name for each in listed].index(source.name) + 1, copy)
    return listed


def _identity(source: Func) -> Stage:
    axes = range(len(source.extents))
    slopes = tuple(tuple(float(row == column) for column in axes) for row in axes)
    return Stage(tuple(axes), (), 0, (Read(source.name, 1, (1.0,) * len(axes), slopes),), False)


def _reading(stage: Stage, copy: Func) -> Stage:
    assert copy.made
    reads = (replace(each, producer=copy.name) if each.producer == copy.made.source else each for each in stage.reads)
    return replace(stage, reads=tuple(reads))

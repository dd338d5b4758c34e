"""Edits of clang's pipeline, and their translation into arguments for stock `opt` and clang."""

import re
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from supersonic_tasks.llvm.edits import pipeline
from supersonic_tasks.llvm.edits.pipeline import Pass, Pipeline

INLINE = "inline-callee"
"""The only action that takes a site. In a plan it is followed by `@` and the callee's name."""
UNDO = "undo:"
GCC = "gcc"
"""The kind of the edits that are flags of gcc's. A program is offered either these or the others."""
PLACES = ("early", "inlined", "last")
"""Where a pass can be inserted: before the inliner, after it, or before the pipeline's final clean-up."""


class Edit(NamedTuple):
    """One change to the pipeline or to LLVM's options."""

    name: str
    knob: str
    """The setting that it controls. Edits of one knob replace each other. An appended pass has none."""
    kind: str
    subject: str
    """What it acts on: a pass, options separated by commas, the pipeline that it adds, or a callee."""
    value: str = ""
    """The parameter that it gives a pass, or the place at which it inserts one."""

    @property
    def touched(self) -> set[str]:
        """The names of the options that it sets, or of the passes that it adds, drops or changes."""
        if self.kind == INLINE:
            return {"inline", "force-attribute"}
        if self.kind in ("opt", "codegen"):
            return {option.partition("=")[0] for option in self.subject.split(",")}
        return {each.name for each in pipeline.leaves(pipeline.parse(self.subject))}


PROFILE = Edit("profile", "profile", "profile", "profile")
"""For speed: the other edits apply to the bitcode that clang's own PGO and LTO leave."""


class Settings(NamedTuple):
    """What a plan comes to: the pass pipeline, the options of `opt`, and those of the code generator."""

    passes: str
    opt: tuple[str, ...]
    codegen: tuple[str, ...]


def find_edit(name: str, table: Mapping[str, Edit]) -> Edit | None:
    """Return the edit that a name in a plan stands for: one of the table, or the inlining of a callee."""
    if callee := re.fullmatch(rf"{INLINE}@([\w$.]+)", name, re.ASCII):
        return Edit(name, name, INLINE, callee[1])
    return table.get(name)


def settings_of(edits: Sequence[Edit], base: Pipeline) -> Settings:
    """Apply edits to clang's pipeline `base`, and return the arguments for the tools."""
    return settings_of_parts(edits, _split(base))


def settings_of_parts(edits: Sequence[Edit], base: Sequence[Pipeline]) -> Settings:
    """Apply edits to a pipeline that is cut at each of the `PLACES`."""

    def of_kind(kind: str) -> list[Edit]:
        return [edit for edit in edits if edit.kind == kind]

    def options(kind: str) -> tuple[str, ...]:
        return tuple(f"-{option}" for edit in of_kind(kind) for option in edit.subject.split(","))

    dropped, parameters = {edit.subject for edit in of_kind("drop")}, of_kind("param")
    if forced := tuple(f"-force-attribute={edit.subject}:alwaysinline" for edit in of_kind(INLINE)):
        dropped.add("forceattrs")  # It must run only after the normal inliner, so `_forced_inlining` adds it there.

    def change(each: Pass) -> Pass | None:
        for edit in parameters:
            if edit.subject == each.name:
                # LLVM reads parameters from left to right, and the last of a kind wins.
                each = Pass(each.name, ";".join(filter(None, [each.parameters, edit.value])))
        return None if each.name in dropped else each

    parts = []
    for place, part in zip(PLACES, base, strict=False):
        parts.append(pipeline.render(pipeline.rewrite(part, change)))
        if forced and place == "inlined":
            parts.append(_forced_inlining(pipeline.rewrite(part, change)))
        parts += [edit.subject for edit in of_kind("insert") if edit.value == place]
    parts += [edit.subject for edit in of_kind("append")]
    parts.append(pipeline.render(pipeline.rewrite(base[-1], change)))
    return Settings(",".join(filter(None, parts)), (*options("opt"), *forced), options("codegen"))


def _forced_inlining(inliner: Pipeline) -> str:
    """Return passes that inline the forced callees.

    They simplify only the functions that change, so that each choice has a local effect.
    """
    steps = inliner
    while len(steps) == 1 and steps[0].inner:
        steps = steps[0].inner
    simplifying = pipeline.render(tuple(each for each in steps if "no-rerun" in (each.parameters or "")))
    mark_unchanged = "function(require<should-not-run-function-passes>)"
    return f"forceattrs,{mark_unchanged},cgscc(inline<only-mandatory>,{simplifying},{mark_unchanged})"


def _split(base: Pipeline) -> tuple[Pipeline, ...]:
    """Cut clang's pipeline before and after its inliner, and before its final clean-up."""
    names = [each.name for each in base]
    inliner = names.index("cgscc")
    last = len(names) - 1 - names[::-1].index("globaldce")
    return base[:inliner], base[inliner : inliner + 1], base[inliner + 1 : last], base[last:]

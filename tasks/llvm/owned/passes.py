"""The passes of each stage. Those that are not written out here are cut from clang's own `-Oz` pipeline."""

import re
from collections.abc import Sequence

from supersonic_tasks.llvm.edits import pipeline
from supersonic_tasks.llvm.edits.edit import Edit, Settings, settings_of_parts
from supersonic_tasks.llvm.edits.pipeline import Pass, Pipeline

VERSION = 1
"""Part of the task's `toolchain`. Raise it when the same plan comes to give another size."""
_COMBINE = "instcombine<no-verify-fixpoint>"
_LIGHT = f"sroa,early-cse<memssa>,{_COMBINE},simplifycfg<sink-common-insts;hoist-common-insts>"
_UNCHANGED = "function(require<should-not-run-function-passes>)"
_INTERFACES = "ipsccp,globalopt,deadargelim,globaldce"

SIMPLIFY = (
    "internalize,globaldce,annotation2metadata,forceattrs,inferattrs,coro-early,"
    "function(ee-instrument,lower-expect,simplifycfg,sroa,early-cse),ipsccp,called-value-propagation,globalopt,"
    f"always-inline,cgscc(devirt<4>(inline,function-attrs,argpromotion,function<no-rerun>({_LIGHT}),function-attrs,{_UNCHANGED},"
    f"coro-split)),coro-cleanup,{_INTERFACES}"
)
"""Simplifies lightly: nothing is hoisted, widened or unrolled."""
ONLY_TRIVIAL = ("-inline-threshold=1", "-inline-instr-cost=2000", "-inline-call-penalty=0", "-inlinehint-threshold=1")
"""LLVM's bonus for a function's only call is fixed, so it is made small by making instructions dear."""
INLINE = (
    f"forceattrs,{_UNCHANGED},cgscc(devirt<4>(inline,function-attrs,argpromotion,"
    f"function<no-rerun>({_LIGHT},memcpyopt,dse),function-attrs,{_UNCHANGED})),{_INTERFACES},"
    "elim-avail-extern,globaldce,constmerge,rpo-function-attrs"
)
"""Inlines what is marked so, and what LLVM's inliner would of the unmarked. It simplifies only what changes."""
BETWEEN_FUNCTIONS = re.compile(
    "inline.*|ipsccp|argpromotion|deadargelim|globalopt|function-attrs|inferattrs|lower-expect"
)
"""No plan has an edit of these passes and options. They belong to the stages before interfaces are frozen."""


def of_plan(edits: Sequence[Edit], clang: Pipeline) -> Settings:
    """Return the settings of the last stage, in which no pass looks beyond one function."""
    inliner = next(at for at, each in enumerate(clang) if each.name == "cgscc")
    steps = clang[inliner].inner or ()
    while len(steps) == 1:
        steps = steps[0].inner or ()
    simplifying = next(each.inner for each in steps if "no-rerun" in (each.parameters or ""))
    optimising = next(each for each in clang[inliner:] if each.name == "function")
    first = (
        *pipeline.parse("require<globals-aa>,require<profile-summary>"),
        Pass("function", "eager-inv", simplifying),
    )
    last = pipeline.parse("constmerge,rel-lookup-table-converter")
    return settings_of_parts(edits, ((), first, (optimising,), last))

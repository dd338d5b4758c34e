"""Finds the edits that are sound in general but that one unit must not have, because of its flags or its code."""

import re
from collections.abc import Collection

from supersonic_tasks.common.binary import assembly
from supersonic_tasks.llvm.clang import forced_inlining
from supersonic_tasks.llvm.clang.cc1 import Job
from supersonic_tasks.llvm.clang.module import CALL, Module
from supersonic_tasks.llvm.edits.edit import GCC, INLINE, Edit

_OUTLINER = "enable-machine-outliner"
_CONFLICTS = {
    "align-functions": "align-all-functions",
    "align-loops": "align-all-nofallthru-blocks|.*loop-alignment",
    "inline-functions|inline-hint-functions|inline|inline-max-stacksize": "inline.*",
    "jump-tables": ".*jump-table.*",
    "omit-frame-pointer|omit-leaf-frame-pointer": "frame-pointer",
    "optimize-sibling-calls": "tailcallelim",
    "outline": _OUTLINER,
    "slp-vectorize|tree-slp-vectorize": "slp-.*",
    "strict-aliasing": "enable-tbaa",
    "unroll-loops": "(loop-)?unroll.*",
    "vectorize|tree-vectorize": "loop-vectorize|force-vector.*|vectorizer-.*",
}
"""Maps the driver's `-f` and `-m` options to the passes and LLVM options that decide the same thing."""
_INLINING = "inline.*|ipsccp|argpromotion"


def forbidden(edits: Collection[Edit], job: Job, module: Module, linked: bool = False) -> dict[str, str]:
    """Map each edit that a module must not have to the reason.

    In a `linked` one, frame pointers are added function by function, so `frame_users` are simply left out.
    """
    by_user = {re.escape(each.lstrip("-").partition("=")[0]): f"-mllvm {each} is set" for each in job.values("-mllvm")}
    for word in job.words:
        for options, touched in _CONFLICTS.items():
            if re.fullmatch(f"-[fm](no-)?({options})(=.*)?", word):
                by_user[touched] = f"{word} is set"
    by_code, reasons = _rules_of_code(job, module, linked), {}
    forcible = forced_inlining.eligible(module) if any(edit.kind == INLINE for edit in edits) else frozenset()
    for edit in edits:
        if edit.kind == GCC:
            reasons[edit.name] = "it is not compiled by gcc"
            continue
        if edit.kind == INLINE and edit.subject not in forcible:
            reasons[edit.name] = "the unit has no such function that may be forced inline"
        for pattern, reason in (by_user if edit.kind == INLINE else by_code | by_user).items():
            if any(re.fullmatch(pattern, name) for name in edit.touched):
                reasons[edit.name] = reason
    return reasons


def frame_users(module: Module) -> set[str]:
    """Return the functions that must not be given a frame pointer, since their assembly may use its register."""
    return module.with_hosts(
        name
        for name, each in module.functions.items()
        if assembly.uses_frame_register(each.assembly) or re.search(r"\bnaked\b", each.attributes)
    )


def stack_users(job: Job, module: Module) -> bool:
    """Return whether the assembly of a function that has calls could tell if it had none."""
    return job.values("-triple")[-1].startswith("x86_64") and any(
        assembly.uses_stack(each.assembly) and not re.search(r"\bnaked\b", each.attributes)
        for each in module.functions.values()
    )


def folds_contraction(module: Module) -> bool:
    """Return whether a floating-point constant is passed to a function that is `forced_inlining.contracted`."""
    rounding = forced_inlining.contracted(module)
    return bool(rounding) and any(
        call[3] in rounding and re.search(r"\b(half|float|double)( [a-z]+)* -?\d", call[4])
        for call in CALL.findall(module.text)
    )


def _rules_of_code(job: Job, module: Module, linked: bool) -> dict[str, str]:
    """Map the patterns of passes and options that the module's own code rules out to the reason."""
    rules = {}
    if "\n!llvm.named.register" in module.text or (not linked and frame_users(module)):
        rules["frame-pointer"] = "its assembly may use the frame pointer's register"
    if folds_contraction(module):
        rules[_INLINING] = "what is inlined would decide how an a * b + c rounds"
    if stack_users(job, module):
        rules[f"{_INLINING}|enable-shrink-wrap"] = "its assembly uses the stack"
    if module.recursive or any(
        re.search(r"\bcall [^@\n]*%[\w.]+\(", each.body) and module.has_other_uses(name)
        for name, each in module.functions.items()
    ):
        rules["tailcallelim"] = "its recursion may rely on tail calls"
    if reason := _reason_against_outlining(job, module):
        rules[_OUTLINER] = reason
    return rules


def _reason_against_outlining(job: Job, module: Module) -> str:
    """Return why the machine outliner must not be forced on this unit, or "" if it may be.

    Outlined functions go to `.text`, are reached by a 32-bit call, and have none of their callers' hardening. Arm and
    RISC-V already outline at -Oz, and LLVM has reports of wrong code there when it is forced further (llvm-project
    177126, 188076, 221041).
    """
    ir = module.text
    if not job.values("-triple")[-1].startswith("x86_64"):
        return "outlining is forced only on x86-64"
    if "large" in job.values("-mcmodel"):
        return "outlined code may be out of a call's reach in the large code model"
    if re.search(r'^define .* section "|^attributes .*"implicit-section-name"', ir, re.M):
        return "outlined code would leave its named section"
    if re.search(r'^attributes .*(fn_ret_thunk_extern|lvi-|harden-sls)|^!\d.*"(cf-protection-branch|kcfi)"', ir, re.M):
        return "outlined code would lack the unit's hardening"
    if module.handlers or "@llvm.experimental.stackmap" in ir:
        return "an interrupt handler or a naked function must stay whole"
    return ""

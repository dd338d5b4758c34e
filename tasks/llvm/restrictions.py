"""Finds the edits that are sound in general but that one unit must not have, because of its flags or its code."""

import re
from collections.abc import Collection

from supersonic_tasks.common.binary.registers import FRAME_POINTER
from supersonic_tasks.llvm import inlining
from supersonic_tasks.llvm.driver import Job
from supersonic_tasks.llvm.edits import GCC, INLINE, Edit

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
_HANDLER = re.compile(r'\bnaked\b|"interrupt"|"signal"|"cmse_nonsecure_entry"|"no_caller_saved_registers"|_intrcc\b')
_DEFINITION = re.compile(r'^define ([^@\n]*)@("[^"]+"|[-\w$.]+)\(.*$', re.M)


def forbidden(edits: Collection[Edit], job: Job, ir: str) -> dict[str, str]:
    """Map each edit that the unit must not have to the reason. `ir` is the module before optimisation."""
    rules = {re.escape(each.lstrip("-").partition("=")[0]): f"-mllvm {each} is set" for each in job.values("-mllvm")}
    for word in job.words:
        for options, touched in _CONFLICTS.items():
            if re.fullmatch(f"-[fm](no-)?({options})(=.*)?", word):
                rules[touched] = f"{word} is set"
    if re.search(rf" asm .*\{{({FRAME_POINTER})\}}|^!llvm\.named\.register|^attributes .*\bnaked\b", ir, re.M):
        rules["frame-pointer"] = "its assembly may use the frame pointer's register"
    if reason := _reason_against_outlining(job, ir):
        rules[_OUTLINER] = reason
    allowed = inlining.eligible(ir)
    ineligible = [edit.name for edit in edits if edit.kind == INLINE and edit.subject not in allowed]
    reasons = dict.fromkeys(ineligible, "the unit has no such function that may be forced inline")
    for edit in edits:
        if edit.kind == GCC:
            reasons[edit.name] = "it is not compiled by gcc"
            continue
        for pattern, reason in rules.items():
            if any(re.fullmatch(pattern, name) for name in edit.touched):
                reasons[edit.name] = reason
    return reasons


def handlers(ir: str) -> frozenset[str]:
    """Return the names of the interrupt handlers and naked functions.

    They are read from the IR, since on some processors their machine code looks like any other function's.
    """
    groups = {number for number, text in re.findall(r"^attributes (#\d+) = (.*)", ir, re.M) if _HANDLER.search(text)}
    return frozenset(
        found[2].strip('"').removeprefix("\\01")
        for found in _DEFINITION.finditer(ir)
        if _HANDLER.search(found[1]) or not groups.isdisjoint(re.findall(r"#\d+", found[0]))
    )


def _reason_against_outlining(job: Job, ir: str) -> str:
    """Return why the machine outliner must not be forced on this unit, or "" if it may be.

    Outlined functions go to `.text`, are reached by a 32-bit call, and have none of their callers' hardening. Arm and
    RISC-V already outline at -Oz, and LLVM has reports of wrong code there when it is forced further (llvm-project
    177126, 188076, 221041).
    """
    if not job.values("-triple")[-1].startswith("x86_64"):
        return "outlining is forced only on x86-64"
    if "large" in job.values("-mcmodel"):
        return "outlined code may be out of a call's reach in the large code model"
    if re.search(r'^define .* section "|^attributes .*"implicit-section-name"', ir, re.M):
        return "outlined code would leave its named section"
    if re.search(r'^attributes .*(fn_ret_thunk_extern|lvi-|harden-sls)|^!\d.*"(cf-protection-branch|kcfi)"', ir, re.M):
        return "outlined code would lack the unit's hardening"
    if handlers(ir) or "@llvm.experimental.stackmap" in ir:
        return "an interrupt handler or a naked function must stay whole"
    return ""

"""Lists the callees that can be inlined at all their calls, each with features that predict the effect."""

import math
import re
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import dataclass
from statistics import fmean

from supersonic.protocol import Choice, Observation
from supersonic_tasks.common.binary.promises import Code
from supersonic_tasks.llvm.clang import features
from supersonic_tasks.llvm.clang.module import CALL, OPCODE, Function, Module
from supersonic_tasks.llvm.clang.sizes import by_function, site_key
from supersonic_tasks.llvm.edits.actions import Actions
from supersonic_tasks.llvm.edits.edit import INLINE, Edit

MAX_GROWTH = 1500
"""A callee is not offered if its copies would add more instructions than this. No such callee has been a gain."""
TEXT_WORDS = 60
FEATURES = (
    *("module bytes", "bytes", "share", "instructions", "blocks", "calls to it", "callers", "dies", "other uses"),
    *("copied instructions", "bytes for each call", "parameters", "constant arguments", "local arguments"),
    *("constant in all calls", "invoked", "tail called", "result used", "calls in it", "invokes in it"),
    *("only passes on", "allocas", "loads", "stores", "comparisons", "phis", "loops", "may throw", "never returns"),
    *("caller instructions", "smallest caller", "calls in its callers", "callers catch"),
)

_CONSTANT = re.compile(r"(?:^| )(?:-?\d[\d.e+]*|null|true|false|@[\w$.]+)$")


@dataclass(frozen=True)
class _Call:
    caller: str
    invoked: bool
    tail: bool
    result_used: bool
    arguments: list[str]
    local_arguments: int
    """How many of its arguments are the caller's local variables."""


def restricted(
    actions: Actions, functions: Iterable[str], forbidden: Callable[[Sequence[Edit]], dict[str, str]]
) -> tuple[dict[str, str], frozenset[str]]:
    """Return what is `forbidden` of the actions' edits, and those of the functions whose inlining is not."""
    forced = [Edit(f"{INLINE}@{name}", "", INLINE, name) for name in functions if re.fullmatch(r"[\w$.]+", name)]
    reasons = forbidden([*actions.edits.values(), *forced])
    callees = frozenset(each.subject for each in forced if not reasons.pop(each.name, ""))
    return reasons, callees


def view(
    module: Module, allowed: Collection[str], baseline: Code, linked: bool = False
) -> tuple[Observation, list[Choice]]:
    """Return the features of an optimised module, and its choices.

    A `linked` module's owner keeps branch-free functions so, and finds out whether its link has `bcmp`. The text is
    left empty, which keeps the opened program's: embedding it again would cost more than an evaluation.
    """
    return Observation("", features.observe(module.text, baseline.file).features), _choices(
        module, allowed, baseline, linked
    )


def _choices(module: Module, allowed: Collection[str], baseline: Code, linked: bool) -> list[Choice]:
    """Return the inlining choices that are left in an optimised module."""
    functions, calls, sizes = module.functions, _calls(module), by_function(baseline.file)
    branch_free, has_bcmp = set() if linked else baseline.branch_free, linked or "bcmp" in baseline.file.needed
    total = max(sum(sizes.values()), 1)
    bytes_per_instruction = total / max(sum(each.instructions for each in functions.values()), 1)
    found = []
    for name, callee in functions.items():
        callers = list(dict.fromkeys(each.caller for each in calls[name]))
        if name not in allowed or not callers or name in callers:
            continue
        other_uses = module.uses[name] - 1 - len(calls[name])
        removable = callee.local and not other_uses
        if _added_copies(calls[name], removable) * callee.instructions > MAX_GROWTH:
            continue
        if name not in branch_free and any(each in branch_free for each in callers):
            continue  # A branch-free caller must not gain a branch.
        if "@memcmp(" in callee.body and not has_bcmp:
            continue  # Where its caller only tests for equality it would become bcmp, which the link may lack.
        size = sizes.get(name, bytes_per_instruction * callee.instructions)
        numbers = (
            *map(math.log1p, (total, size)),
            math.log(size / total + 1e-6),
            *_callee_features(callee, calls[name], callers, removable, other_uses, size),
            *_caller_features([functions[each] for each in callers]),
        )
        text = " ".join(OPCODE.findall(callee.body)[:TEXT_WORDS])
        found.append(Choice(INLINE, name, tuple(map(float, numbers)), text, tuple(map(site_key, (name, *callers)))))
    return found


def _calls(module: Module) -> dict[str, list[_Call]]:
    """Return the calls of each function."""
    calls = defaultdict[str, list[_Call]](list)
    for name, caller in module.functions.items():
        locals_ = set(re.findall(r"^  (%\S+) = alloca", caller.body, re.M))
        for result, tail, kind, callee, listed in CALL.findall(caller.body):
            arguments = listed.split(", ") if listed else []
            local_arguments = sum(each.rpartition(" ")[2] in locals_ for each in arguments)
            calls[callee].append(_Call(name, kind == "invoke", bool(tail), bool(result), arguments, local_arguments))
    return calls


def _added_copies(calls: list[_Call], removable: bool) -> int:
    """Return how many copies of a callee's body inlining adds: one for each call, less the original if it goes."""
    return len(calls) - 1 if removable else len(calls)


def _callee_features(
    callee: Function, calls: list[_Call], callers: list[str], removable: bool, other_uses: int, size: float
) -> list[float]:
    """Return the features from "instructions" to "never returns", in the order of `FEATURES`."""
    opcodes, count, copies = callee.opcodes, len(calls), _added_copies(calls, removable)
    inner_calls = (
        opcodes["call"] + opcodes["invoke"] - callee.body.count("@llvm.lifetime") - callee.body.count("@llvm.assume")
    )
    constants = [[bool(_CONSTANT.search(each)) for each in call.arguments] for call in calls]
    blocks = sum(opcodes[each] for each in ("br", "switch", "ret", "unreachable", "invoke", "resume"))
    return [
        *map(math.log1p, (callee.instructions, blocks, count, len(callers))),
        removable,
        other_uses > 0,
        math.log1p(copies * callee.instructions),
        math.log1p(size * copies / count),
        math.log1p(len(re.findall(r"%\w+[,)]", callee.rest))),
        fmean(map(sum, constants)),
        fmean(each.local_arguments for each in calls),
        sum(map(all, zip(*constants, strict=False))),
        *(fmean(getattr(each, kind) for each in calls) for kind in ("invoked", "tail", "result_used")),
        *map(math.log1p, (max(inner_calls, 0), opcodes["invoke"])),
        inner_calls == 1 and blocks == 1,
        *(math.log1p(opcodes[each]) for each in ("alloca", "load", "store", "icmp", "phi")),
        "!llvm.loop" in callee.body,
        "nounwind" not in callee.attributes,
        "noreturn" in callee.attributes,
    ]


def _caller_features(callers: list[Function]) -> list[float]:
    """Return the last four features of `FEATURES`."""
    lengths = [math.log1p(each.instructions) for each in callers]
    calls = fmean(math.log1p(each.opcodes["call"] + each.opcodes["invoke"]) for each in callers)
    return [fmean(lengths), min(lengths), calls, fmean(each.opcodes["landingpad"] > 0 for each in callers)]

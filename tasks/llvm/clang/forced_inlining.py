"""Finds the functions that may be forced inline.

`alwaysinline` skips the checks by which LLVM's inliner refuses a call, so they are made here. They are those of
`getAttributeBasedInliningDecision` and `CallAnalyzer`, in LLVM's InlineCost.cpp. What `isInlineViable` and
`InlineFunction` refuse, such as `va_start`, `setjmp` or another personality, LLVM still refuses by itself.
"""

import re

from supersonic_tasks.common.binary import assembly, call_graph
from supersonic_tasks.llvm.clang.module import Function, Module

RECURSIVE_FRAME_BYTES = 1024
"""LLVM does not inline a larger frame into a recursive function."""
_OWN_RULES = re.compile(
    r"\b(noinline|optnone|naked|alwaysinline|returns_twice|presplitcoroutine)\b"
    r'|"(interrupt|signal|implicit-section|loader-replaceable)'
)
_MUST_MATCH = re.compile(
    r'"(?!frame-pointer|min-legal-vector-width|alloc-family)[^"]*"(?:="[^"]*")?|"[^"]*"="[^"]*"()'
    r"|\b(?:strictfp|null_pointer_is_valid|sanitize_\w+|shadowcallstack|safestack|ssp\w*|noprofile|noredzone"
    r"|noimplicitfloat|speculative_load_hardening|optnone)\b"
)
_CANNOT_MOVE = re.compile(r"= alloca .*, i\d+ %|\bbyval\(.*addrspace")


def eligible(module: Module) -> frozenset[str]:
    """Return the functions of a module that may be forced inline at all their calls.

    One that the linker could replace is not among them. Nor is a C++ inline function, as the linker may keep another
    unit's copy, and then nothing is saved.
    """
    functions = module.functions
    rules = {name: _rules(each) for name, each in functions.items()}
    uniform = len(set(rules.values())) == 1
    watched = module.with_hosts(name for name, each in functions.items() if _is_seen_by_assembly(each))
    rounding = contracted(module)
    heavy = module.with_hosts(
        name
        for name in call_graph.reached(module.callees, module.recursive) & functions.keys()
        if module.frame_bytes(name) > RECURSIVE_FRAME_BYTES
    )
    undividable = re.search(r"^attributes .*\bnoduplicate\b", module.text, re.M)

    def may_be_forced(name: str, callee: Function) -> bool:
        callers = module.callers.get(name, set())
        return (
            not (undividable or name in watched or name in heavy or name in rounding or name.startswith('"'))
            and bool(re.match(r"internal |private |dso_local |hidden ", callee.start))
            and not ("_intrcc" in callee.start or ' section "' in callee.rest or _OWN_RULES.search(callee.attributes))
            and not _CANNOT_MOVE.search(callee.rest + callee.body)
            and callers.isdisjoint(watched)
            and (callers.isdisjoint(rounding) or not re.search(r"\b(half|float|double) $", callee.start))
            and all(rules[each] == rules[name] for each in callers)
            and (uniform or not module.has_other_uses(name))
        )

    return frozenset(name for name, each in functions.items() if may_be_forced(name, each))


def contracted(module: Module) -> set[str]:
    """Return the functions that may compute an `a * b + c` which clang is free to round once or twice.

    LLVM rounds it in one way if it can work it out from constants, and may do so in the other way at run time. So its
    value can depend on what is inlined.
    """
    return module.with_hosts(name for name, each in module.functions.items() if "@llvm.fmuladd" in each.body)


def _rules(function: Function) -> frozenset[str]:
    """Return the attributes that a caller must share: its processor, its hardening, its `-fno-builtin` and so on."""
    return frozenset(found[0] for found in _MUST_MATCH.finditer(function.attributes) if found[1] is None)


def _is_seen_by_assembly(function: Function) -> bool:
    text = function.assembly
    return assembly.uses_frame_register(text) or assembly.uses_stack(text) or bool(re.search(r"[a-zA-Z_]\w*: ", text))

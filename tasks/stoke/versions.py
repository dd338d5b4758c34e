"""The ways in which a rewrite can be given to the user, and how each compares with the original."""

import contextlib
import functools
import statistics
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

from supersonic.protocol import BadInput
from supersonic_tasks.common.process.execution import Failed
from supersonic_tasks.stoke import callers, inline_assembly, portable, proof, reader
from supersonic_tasks.stoke.compilers import Compilers
from supersonic_tasks.stoke.computation import Form
from supersonic_tasks.stoke.kernel import Kernel, Rewrite
from supersonic_tasks.stoke.loops import standalone
from supersonic_tasks.stoke.native import Timings, Variant

LAYOUT_NOISE = {"latency": 0.03, "throughput": 0.1, "call": 0.1, "array": 0.1}
"""For each kind of timing, the least relative half-width of a confidence interval, which allows for code layout."""
NOISE = LAYOUT_NOISE | {"both": 0.05}
PROOF_SECONDS = 5
_PLAIN = ("-fcf-protection=none", "-fno-stack-protector")
Timed = Mapping[str, Timings]
"""A version's timings, by the compiler that built it."""


@dataclass(frozen=True)
class Version:
    form: Form
    is_portable: bool
    variants: Mapping[str, Variant]
    """By the name of the baseline that each is to be compared with."""


def as_assembly(kernel: Kernel, rewrite: Rewrite, compilers: Compilers) -> Version:
    form = functools.partial(inline_assembly.computation, rewrite.code, kernel.interface)
    if not kernel.source.original:
        return Version(form, False, dict.fromkeys(kernel.source.baselines, rewrite.variant))
    listings = _listings(kernel, form, compilers)
    arrays = {compiler: callers.array_in(text, kernel.name) for compiler, text in listings.items()}
    return Version(form, False, {compiler: replace(rewrite.variant, array=text) for compiler, text in arrays.items()})


def as_portable(kernel: Kernel, rewrite: Rewrite, compilers: Compilers) -> Version | None:
    """Return the rewrite in C, if the code that each compiler makes of that is proved equal to it."""
    form, variants = functools.partial(portable.computation, rewrite.graph.pruned(), kernel.interface), {}
    specification = replace(kernel.specification, reference=rewrite.graph)
    if not kernel.source.original:
        return None
    with contextlib.suppress(portable.Inexpressible, BadInput, Failed):
        for compiler, text in _listings(kernel, form, compilers).items():
            function = replace(reader.read_compiled(text, kernel.name, callers.SCALAR), name=kernel.source.symbol)
            graph = kernel.lifted(function)
            variants[compiler] = Variant(standalone(function), function, callers.array_in(text, kernel.name))
            if proof.solve(specification.difference(graph), PROOF_SECONDS).answer != "unsat":
                return None
            if kernel.native_failure(variants[compiler]):
                return None
        return Version(form, True, variants)
    return None


def cycles(timings: Timings, kind: str) -> float:
    return statistics.geometric_mean(getattr(timings, kind))


def fastest(timed: Timed, kind: str) -> str:
    return min(timed, key=lambda name: cycles(timed[name], kind))


def losses(ours: Timed, theirs: Timed, kinds: Sequence[str]) -> dict[str, str]:
    """For each compiler under which ours is slower beyond noise, name the first such kind of timing."""
    return {
        name: kind
        for name in theirs
        for kind in reversed(kinds)
        if cycles(ours[name], kind) > cycles(theirs[name], kind) * (1 + NOISE[kind])
    }


def _listings(kernel: Kernel, form: Form, compilers: Compilers) -> dict[str, str]:
    statements = callers.of_rewrite(form)
    text = (callers.scalar(kernel.interface, statements) + callers.array(kernel.interface, statements)).encode()
    return {
        each: compilers.without_flags().assembly(each, text, kernel.name, "", *_PLAIN, *kernel.source.target)
        for each in compilers.commands
    }

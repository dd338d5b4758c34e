"""The ways in which a rewrite can be given to the user, and how each compares with the original."""

import contextlib
import functools
import statistics
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

from supersonic.protocol import BadInput
from supersonic_tasks.common.process.execution import Failed
from supersonic_tasks.stoke.compile.compilers import Compilers
from supersonic_tasks.stoke.export import inline_assembly, portable_c
from supersonic_tasks.stoke.frontend import callers
from supersonic_tasks.stoke.frontend.computation import Form
from supersonic_tasks.stoke.measure.loops import standalone
from supersonic_tasks.stoke.measure.native import Timings, Variant
from supersonic_tasks.stoke.search.kernel import Kernel, Rewrite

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
    arrays = {compiler: each.array() for compiler, each in _compiled(kernel, form, compilers).items()}
    return Version(
        form, False, {name: replace(rewrite.variant, array=arrays.get(name, "")) for name in kernel.source.baselines}
    )


def as_portable(kernel: Kernel, rewrite: Rewrite, compilers: Compilers) -> Version | None:
    """Return the rewrite in C, if the code that each compiler makes of that is proved equal to it."""
    form, variants = functools.partial(portable_c.computation, rewrite.graph.pruned(), kernel.interface), {}
    with contextlib.suppress(portable_c.Inexpressible, BadInput, Failed):
        for compiler, each in _compiled(kernel, form, compilers).items():
            function = replace(each.scalar(), name=kernel.source.symbol)
            variants[compiler] = Variant(standalone(function), function, each.array())
            if kernel.compared(rewrite, function, PROOF_SECONDS) != "unsat" or kernel.native_failure(
                variants[compiler]
            ):
                return None
        return Version(form, True, variants) if variants else None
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


def _compiled(kernel: Kernel, form: Form, compilers: Compilers) -> dict[str, callers.Original]:
    """Return a rewrite under each compiler of the baselines. Assembly has none."""
    flags, statements = (*_PLAIN, *kernel.source.target), callers.of_rewrite(form)
    return {
        each: callers.Original(
            compilers.without_flags(each, kernel.name).with_flags(*flags), kernel.interface, statements
        )
        for each in kernel.source.originals
    }

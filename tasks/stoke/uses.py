"""Checks a patch on the patched tree, with each command that compiles it."""

import functools
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from supersonic.protocol import BadInput
from supersonic_tasks.common.process.execution import Failed
from supersonic_tasks.stoke import patching, proof
from supersonic_tasks.stoke.accesses import Ineligible
from supersonic_tasks.stoke.agreement import disagreement
from supersonic_tasks.stoke.compilers import Compilers
from supersonic_tasks.stoke.computation import Form
from supersonic_tasks.stoke.kernel import Kernel, Rewrite
from supersonic_tasks.stoke.loops import standalone
from supersonic_tasks.stoke.patching import Insertion
from supersonic_tasks.stoke.reader import Function
from supersonic_tasks.stoke.routine_sources import Original, Use
from supersonic_tasks.stoke.units import Unit


def proved_changes(
    kernel: Kernel, original: Original, rewrite: Rewrite, form: Form, seconds: int
) -> tuple[Sequence[Insertion], str]:
    """Return the changes that put a rewrite into a routine's file, and any remark for the user. Or raise `Failed`.

    Under every use, the routine's code either stays as it was, or meant the reference and is now proved the rewrite.
    """
    routine, compilers = original.routine, original.compilers
    real = [use for unit in routine.units for use in _real_uses(unit, compilers)]
    uses = [*(Use(routine.unit, compilers, each) for each in compilers.commands), *real]
    specification = replace(kernel.specification, reference=rewrite.graph)
    answer = functools.cache(lambda code: proof.solve(specification.difference(kernel.lifted(code)), seconds).answer)
    try:
        before = {use: use.scalar(routine) for use in uses if use.is_for_x86_64}
        for code, use in {_bare(code): use for use, code in before.items()}.items():
            _require_same_meaning(kernel, original, use, code)
        guards = [use.guard(routine, original.includes) for use in before]
        changes, changed = patching.insertions(routine, form, guards), set()
        for use in uses:
            patched = use.seeing(original.root, patching.applied(changes))
            if failure := _new_failure(use, patched):
                raise BadInput(failure)
            if use in before and (after := _bare(patched.scalar(routine))) != _bare(before[use]):
                changed.add(use)
                if answer(after) != "unsat":
                    outcome = "wrong-output" if answer(after) == "sat" else "invalid"
                    raise Failed(outcome, f"the patched function is not proved equal {use}")
    except (BadInput, Ineligible) as error:
        raise Failed("invalid", f"its file cannot be patched: {error}") from None
    is_unused = real and changed.isdisjoint(real)
    return changes, f"your commands keep its own code: it was timed with -march={kernel.march}" if is_unused else ""


def build_failure(unit: Unit, compilers: Compilers, root: Path, patched: Mapping[Path, bytes]) -> str:
    """Return why a unit no longer compiles with these files in place of the user's, or "" if it does."""
    uses = [*_real_uses(unit, compilers)] or [Use(unit, compilers, "clang")]
    return next(filter(None, (_new_failure(use, use.seeing(root, patched)) for use in uses)), "")


def _real_uses(unit: Unit, compilers: Compilers) -> Iterator[Use]:
    """Yield a use for each of the database's commands. Our clang stands in for one that does not run here."""
    for entry in unit.commands:
        try:
            real = compilers.of_command(entry)
            use = Use(replace(unit, flags=()), real, *real.commands)
            yield use if not use.failure() else Use(unit, compilers, "clang")
        except BadInput:
            yield Use(unit, compilers, "clang")


def _new_failure(use: Use, patched: Use) -> str:
    failure = patched.failure()
    return failure if failure and not use.failure() else ""


def _require_same_meaning(kernel: Kernel, original: Original, use: Use, code: Function) -> None:
    """A command may have a flag that the scan does not know."""
    try:
        graph = kernel.lifted(code)
    except BadInput:
        graph = None
    if case := disagreement(kernel, standalone(code), graph, functools.partial(use.checked, original.routine)):
        raise BadInput(f"it means something else {use}, for {case}")


def _bare(function: Function) -> Function:
    """Number a function's labels in order, and drop its line numbers, so that equal code is equal."""
    numbers: dict[str, int] = {}

    def renamed(text: str) -> str:
        return re.sub(r"\.L[\w.$]+", lambda found: f".L{numbers.setdefault(found[0], len(numbers))}", text)

    statements = [
        type(each)(0, renamed(each.mnemonic), tuple(map(renamed, each.operands))) for each in function.statements
    ]
    return Function(function.name, tuple(statements), tuple((renamed(name), data) for name, data in function.constants))

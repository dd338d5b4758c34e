"""Checks a patch on the patched tree, with each command that compiles it."""

import functools
import re
from collections.abc import Sequence
from dataclasses import replace

from supersonic.protocol import BadInput
from supersonic_tasks.common.process.execution import Failed
from supersonic_tasks.stoke.compile.compilation import Compilation
from supersonic_tasks.stoke.compile.compilers import Compilers
from supersonic_tasks.stoke.export import patches
from supersonic_tasks.stoke.frontend.computation import Form
from supersonic_tasks.stoke.frontend.definition import Insertion
from supersonic_tasks.stoke.frontend.routine import Routine
from supersonic_tasks.stoke.measure.loops import standalone
from supersonic_tasks.stoke.search.agreement import disagreement
from supersonic_tasks.stoke.search.kernel import Kernel, Rewrite
from supersonic_tasks.stoke.x86.march import X86_64
from supersonic_tasks.stoke.x86.reader import Function


def proved_changes(
    kernel: Kernel, routine: Routine, rewrite: Rewrite, form: Form, compilers: Compilers, seconds: int
) -> tuple[Sequence[Insertion], str]:
    """Return the changes that put a rewrite into a routine's file, and any remark for the user. Or raise `Failed`.

    In every use, the routine's code either stays as it was, or meant the reference and is now proved the rewrite.
    """
    real = [use for unit in routine.units for use in unit.real_compilations(compilers)]
    uses = [*(routine.unit.compilation(compilers, each) for each in compilers.commands), *real]
    answer = functools.cache(lambda code: kernel.compared(rewrite, code, seconds))
    try:
        before = {use: _bare(routine.under(use).scalar()) for use in uses if use.macros() >= X86_64}
        for code, use in {code: use for use, code in before.items()}.items():  # It may have a flag that we do not know.
            if case := disagreement(kernel, standalone(code), code, routine.under(use)):
                raise BadInput(f"it means something else {use}, for {case}")
        guarded = [routine.under(use).compilation for use in before]
        changes, changed = routine.insertions(routine.file.read_bytes(), form, guarded), set()
        for use in uses:
            patched = use.with_patch(routine.includes.root, patches.applied(changes))
            if failure := new_failure(patched):
                raise BadInput(failure)
            if use in before and (after := _bare(routine.under(patched).scalar())) != before[use]:
                changed.add(use)
                if answer(after) != "unsat":
                    outcome = "wrong-output" if answer(after) == "sat" else "invalid"
                    raise Failed(outcome, f"the patched function is not proved equal {use}")
    except BadInput as error:
        raise Failed("invalid", f"its file cannot be patched: {error}") from None
    is_unused = real and changed.isdisjoint(real)
    return changes, f"your commands keep its own code: it was timed with -march={kernel.march}" if is_unused else ""


def new_failure(patched: Compilation) -> str:
    """Return why a compilation fails with its patch, or "" if it does not, or fails without it too."""
    failure = patched.failure()
    return failure if failure and not replace(patched, patched=()).failure() else ""


def _bare(function: Function) -> Function:
    """Number a function's labels in order, and drop its line numbers, so that equal code is equal."""
    numbers: dict[str, int] = {}

    def renamed(text: str) -> str:
        return re.sub(r"\.L[\w.$]+", lambda found: f".L{numbers.setdefault(found[0], len(numbers))}", text)

    statements = [
        replace(each, line=0, mnemonic=renamed(each.mnemonic), operands=tuple(map(renamed, each.operands)))
        for each in function.statements
    ]
    return Function(function.name, tuple(statements), tuple((renamed(name), data) for name, data in function.constants))

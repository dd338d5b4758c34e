"""Checks that a candidate's machine code keeps the guarantees, or "promises", of the baseline's.

These are properties that no test of the program's output shows: where its code lies, how it is relocated, how it is
hardened, and which functions run without branching. Each check errs on the side of refusing.
"""

import functools
import re
import tempfile
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass

from supersonic_tasks.common.binary import disassembly
from supersonic_tasks.common.binary.disassembly import Function
from supersonic_tasks.common.binary.objects import Object
from supersonic_tasks.common.process import execution
from supersonic_tasks.common.process.execution import Failed, Limits

VERSION = 1
"""Part of each task's `toolchain`. Raise it when a check changes, since stored verdicts may then no longer hold."""

_OUTLINED = re.compile(r"OUTLINED_FUNCTION_.*")
_USUAL_SECTION = re.compile(r"\.([ls]?(text|rodata|data|bss)|tdata|tbss|eh_frame|gcc_except_table|ARM\.ex(idx|tab))")
_USUAL_CODE = re.compile(r"\.l?text(\.(unlikely|startup|hot|exit|split)\b)?\.?")
_CANARY = "its stack canary"
_RETURN_THUNK, _INDIRECT_THUNK = "a return thunk", "an indirect thunk"
_BY_REFERENCE = {
    _CANARY: re.compile(r"__stack_chk_fail"),
    _RETURN_THUNK: re.compile(r"__x86_return_thunk"),
    _INDIRECT_THUNK: re.compile(r"__x86_indirect_|__llvm_(retpoline|external_retpoline|lvi_thunk|slsblr_thunk)"),
}
_PROTECTIONS = {_CANARY, disassembly.LANDING_PAD, disassembly.SIGNED_RETURN, disassembly.INTERRUPT_RETURN}
_RULED_OUT_BY = {
    _RETURN_THUNK: disassembly.BARE_RETURN,
    _INDIRECT_THUNK: disassembly.BARE_INDIRECT,
    disassembly.BARRIER: disassembly.NO_BARRIER,
}
"""Maps a mitigation to the kind of instruction that no function may gain if the baseline uses that mitigation."""


@dataclass(frozen=True)
class Code:
    """An ELF file with its disassembly."""

    file: Object
    functions: Mapping[str, Function]

    @classmethod
    def of(cls, file: Object, listing: str) -> "Code":
        return cls(file, disassembly.functions(file, listing))

    @classmethod
    def disassembled(cls, file: Object, objdump: str) -> "Code":
        """Run an objdump on the file. Raise `Failed` if it cannot read it."""
        with tempfile.NamedTemporaryFile() as copy:
            copy.write(file.content)
            copy.flush()
            done = execution.run([objdump, *disassembly.OPTIONS, copy.name], Limits(), variables={"LC_ALL": "C"})
        if (outcome := done.outcome()) != "ok":
            raise Failed(outcome, done.message)
        return cls.of(file, done.stdout.decode(errors="replace"))

    @functools.cached_property
    def traits(self) -> Mapping[str, frozenset[str]]:
        """Each function's kinds of instruction, with the protections that show in what it calls."""
        return {
            name: each.traits.union(
                trait for trait, pattern in _BY_REFERENCE.items() if any(map(pattern.match, each.references))
            )
            for name, each in self.functions.items()
        }

    @functools.cached_property
    def placed(self) -> Mapping[str, str]:
        """Maps each function that the source put in a section of its own choice to that section."""
        names = {each.name for each in self.file.symbols if each.function}

        def usual(section: str) -> bool:
            if self.file.linked and ".text" not in self.file.sections:  # Its linker script has another name for that.
                return section == max(self.file.table, key=lambda each: each.executable * each.size).name
            prefix = _USUAL_CODE.match(section)
            return prefix is not None and (section[prefix.end() :] in names or prefix.end() == len(section))

        # gcc names the section of a function's cold part after the function itself.
        names |= {name.removesuffix(".cold") for name in names}
        return {name: each.section for name, each in self.functions.items() if not usual(each.section)}

    def with_pieces(self, name: str, shared: Collection[str]) -> set[str]:
        """Return a function and all that it reaches through functions that are not in `shared`.

        Those are the functions that the other build has inlined, or has not outlined.
        """
        found, waiting = {name}, [name]
        while waiting:
            for other in self.functions[waiting.pop()].references:
                if other in self.functions and other not in shared and other not in found:
                    found.add(other)
                    waiting.append(other)
        return found

    def references(self, names: Iterable[str]) -> Counter[str]:
        total: Counter[str] = Counter()
        for name in names:
            total.update(self.functions[name].references)
        return total


def broken(baseline: Code, candidate: Code, whole: Collection[str] = ()) -> str:
    """Describe one promise that the candidate breaks, or return "" if it keeps them all.

    `whole` names the interrupt handlers and naked functions that cannot be recognised by their instructions.
    """
    return next(reasons(baseline, candidate, whole), "")


def reasons(baseline: Code, candidate: Code, whole: Collection[str] = ()) -> Iterator[str]:
    """Yield a description of every promise that the candidate breaks."""
    yield from _check_file(baseline, candidate)
    yield from displaced(baseline, candidate, whole)
    yield from _check_functions(baseline, candidate)


def displaced(baseline: Code, candidate: Code, whole: Collection[str]) -> Iterator[str]:
    """Yield only the broken promises about where code lies: in named sections and in handlers."""
    yield from _check_sections(baseline, candidate)
    yield from _check_handlers(baseline, candidate, whole)


def _check_file(baseline: Code, candidate: Code) -> Iterator[str]:
    before, after = baseline.file, candidate.file
    if before.properties != after.properties:
        yield "its property note is not the baseline's"
    for writable, kind in sorted(after.relocations - before.relocations):
        yield f"it has a new kind of relocation, type {kind}, in {'writable' if writable else 'read-only'} memory"
    if not before.linked:
        old, new = ({each.name for each in file.table if each.allocated} for file in (before, after))
        for name in sorted(old ^ new):
            if not _USUAL_SECTION.match(name):
                yield f"it differs from the baseline in having the section {name}"


def _check_sections(baseline: Code, candidate: Code) -> Iterator[str]:
    """Check that code in a named section stays there, and needs nothing new outside it.

    Such code may have to run while the rest is out of reach, as from RAM while flash is written.
    """
    for name, section in baseline.placed.items():
        if candidate.placed.get(name) != section:
            yield f"{name} is no longer in {section}"
    for section in dict.fromkeys(baseline.placed.values()):
        old, new = (
            {name for name, each in code.functions.items() if each.section == section} for code in (baseline, candidate)
        )
        for name in sorted(candidate.references(new).keys() - baseline.references(old).keys() - new):
            yield f"code in {section} now needs {name}, which lies outside it"
        calls_before = baseline.references(baseline.functions.keys() - old)
        calls_after = candidate.references(candidate.functions.keys() - new)
        for name in sorted(old):
            if calls_after[name] < calls_before[name]:
                yield f"{name} was copied out of {section}, into a caller"


def _shared(baseline: Code, candidate: Code) -> set[str]:
    """Return the functions that both builds have, except outlined ones, which each build numbers differently."""
    return {name for name in baseline.functions.keys() & candidate.functions.keys() if not _OUTLINED.match(name)}


def _check_functions(baseline: Code, candidate: Code) -> Iterator[str]:
    """Check that each function keeps its hardening, and that a branch-free one stays so."""
    shared = _shared(baseline, candidate)
    present = frozenset[str]().union(*baseline.traits.values())
    ruled_out = {exposure for protection, exposure in _RULED_OUT_BY.items() if protection in present}
    for name in sorted(shared):
        before, after = (
            frozenset[str]().union(*(code.traits[each] for each in code.with_pieces(name, shared)))
            for code in (baseline, candidate)
        )
        for trait in sorted((before - after) & _PROTECTIONS):
            yield f"{name} has lost {trait}"
        if disassembly.LANDING_PAD in baseline.traits[name] - candidate.traits[name]:
            yield f"{name} has lost {disassembly.LANDING_PAD}"
        for trait in sorted((after - before) & ruled_out):
            yield f"{name} has gained {trait}"
        # A branch-free function may be meant to run in constant time.
        if disassembly.BRANCH not in baseline.traits[name]:
            gained = candidate.traits[name] if disassembly.BRANCH in before else after
            if disassembly.BRANCH in gained:
                yield f"{name} has gained {disassembly.BRANCH}, and had none"


def _check_handlers(baseline: Code, candidate: Code, whole: Collection[str]) -> Iterator[str]:
    """Check that no interrupt handler or naked function calls anything new.

    A handler saves only the registers that its own code uses, and a naked function saves none.
    """
    shared = _shared(baseline, candidate)
    for name, old in baseline.functions.items():
        if name in whole or disassembly.INTERRUPT_RETURN in old.traits:
            if not (new := candidate.functions.get(name)):
                yield f"the handler {name} is gone"
                continue
            known = baseline.references(baseline.with_pieces(name, shared))
            outlined = any(map(_OUTLINED.match, known))
            for other in sorted(new.references.keys() & candidate.functions.keys()):
                if not (outlined if _OUTLINED.match(other) else other in known):
                    yield f"{name} is no longer whole: it calls {other}"

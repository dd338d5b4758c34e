"""Checks that a candidate's machine code keeps the guarantees, or "promises", of the baseline's.

These are properties that no test of the program's output shows: where its code lies, how it is relocated, how it is
hardened, which functions run without branching or in bounded stack, and how they round. Each check errs on the side of
refusing.
"""

import functools
import re
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import NamedTuple

from supersonic_tasks.common.binary import call_graph, disassembly
from supersonic_tasks.common.binary.disassembly import Function
from supersonic_tasks.common.binary.objects import Object

VERSION = 2
"""Part of each task's `toolchain`. Raise it when a check changes, since stored verdicts may then no longer hold."""

_OUTLINED = re.compile(r"OUTLINED_FUNCTION_.*")
_USUAL_SECTION = re.compile(r"\.([ls]?(text|rodata|data|bss)|tdata|tbss|eh_frame|gcc_except_table|ARM\.ex(idx|tab))")
_USUAL_CODE = re.compile(r"\.l?text(\.(unlikely|startup|hot|exit|split)\b)?\.?")
_LIBRARY = re.compile(r"(?:__wrap_(?=.)|(?=(?:(?:w?mem|st[rp]|wcs)[a-z]{3,4}|b(?:cmp|copy|zero)|calloc)$))(.*)")
"""Matches a function that a compiler may call for a loop, or a wrapper of any function. The group is the one called."""
_CANARY = "its stack canary"
_RETURN_THUNK, _INDIRECT_THUNK = "a return thunk", "an indirect thunk"
_BY_REFERENCE = {
    _CANARY: re.compile(r"__stack_chk_fail"),
    _RETURN_THUNK: re.compile(r"__x86_return_thunk"),
    _INDIRECT_THUNK: re.compile(r"__x86_indirect_|__llvm_(retpoline|external_retpoline|lvi_thunk|slsblr_thunk)"),
}
_INDIRECT = {disassembly.INDIRECT_CALL, disassembly.INDIRECT_JUMP}
_UNKNOWN_TARGET = {*_INDIRECT, disassembly.BARE_INDIRECT}
_PROTECTIONS = {_CANARY, disassembly.LANDING_PAD, disassembly.SIGNED_RETURN, disassembly.INTERRUPT_RETURN}
_RULED_OUT_BY = {
    _RETURN_THUNK: disassembly.BARE_RETURN,
    _INDIRECT_THUNK: disassembly.BARE_INDIRECT,
    disassembly.BARRIER: disassembly.NO_BARRIER,
}
"""Maps a mitigation to the kind of instruction that no function may gain if the baseline uses that mitigation."""


class Breach(NamedTuple):
    """A broken promise."""

    reason: str
    functions: Collection[str] = ()
    """Those whose code may be to blame, if any can be named."""


@dataclass(frozen=True)
class Code:
    """An ELF file with its disassembly."""

    file: Object
    functions: Mapping[str, Function]

    @classmethod
    def of(cls, file: Object, listing: str) -> "Code":
        return cls(file, disassembly.functions(file, listing))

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
    def listed_as(self) -> Mapping[str, str]:
        """Maps each of a function's names to the one in `functions`. A constructor often has two."""
        places = {
            each.name: (each.section.offset, each.address)
            for each in self.file.symbols
            if each.function and each.section
        }
        listed = {places[name]: name for name in self.functions}
        return {name: listed[place] for name, place in places.items() if place in listed}

    @functools.cached_property
    def branch_free(self) -> set[str]:
        """The functions that have no conditional branch, under all their names."""
        return {name for name, listed in self.listed_as.items() if disassembly.BRANCH not in self.traits[listed]}

    @functools.cached_property
    def selecting(self) -> set[str]:
        """The branch-free functions that select between values. A profile could turn that into a branch."""
        return {
            name for name in self.branch_free if disassembly.SELECT.search(self.functions[self.listed_as[name]].code)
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

    @functools.cached_property
    def transfers(self) -> Mapping[str, frozenset[str]]:
        """The functions that each one calls or jumps to."""
        return {name: each.calls | each.jumps for name, each in self.functions.items()}

    @functools.cached_property
    def recursive(self) -> set[str]:
        """The functions whose stack grows as they reach themselves again. A tail call makes it no deeper."""
        return call_graph.recursive(self.transfers, {name: each.calls for name, each in self.functions.items()})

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


@dataclass(frozen=True)
class Promises:
    """What a baseline's code promises, and so each candidate must keep."""

    baseline: Code
    handlers: Collection[str] = ()
    """The interrupt handlers and naked functions that cannot be recognised by their instructions."""
    contracts: bool = False
    """Whether the optimiser decides which multiplications to fuse, though the user did not ask for fast math."""
    own: Code | None = None
    """The user's own build, if the baseline has another `-O` level."""
    wrapped: Collection[str] = ()
    """The functions whose calls the linker redirects, and that must therefore stay calls."""
    relocations: bool = True
    """Whether to check the kinds of relocation. Of an object whose link we make, only the linked file's matter."""
    whole: bool = False
    """Whether the candidate may inline any function into any other, as with LTO or a profile. A function is then
    judged with all that it calls."""

    def broken_by(self, candidate: Code) -> str:
        """Describe one promise that a candidate breaks, or return "" if it keeps them all."""
        return next((each.reason for each in self.breaches(candidate)), "")

    def breaches(self, candidate: Code) -> Iterator[Breach]:
        """Yield every promise that a candidate breaks."""
        yield from map(Breach, _check_file(self.baseline, candidate, self.relocations))
        yield from _check_hardening(self.baseline, candidate, self.whole)
        yield from self._check_behaviour(self.baseline, candidate)
        if self.own:
            yield from self._check_behaviour(self.own, candidate)

    def lost_by_level(self) -> list[str]:
        """Describe each promise of the user's own build that the baseline already breaks."""
        return [each.reason for each in self._check_behaviour(self.own, self.baseline)] if self.own else []

    def self_calls(self) -> list[str]:
        """Describe each function of the baseline that calls what it implements, as optimising its loop may cause."""
        functions = self.baseline.functions
        found = ((name, library[1]) for name in functions if (library := _LIBRARY.match(name)))
        return [f"{name} calls {own}, which it implements" for name, own in found if _enters([functions[name]], own)]

    def _check_behaviour(self, before: Code, after: Code) -> Iterator[Breach]:
        yield from _check_sections(before, after)
        yield from _check_handlers(before, after, self.handlers)
        yield from _check_functions(before, after, self.contracts, self.whole)
        for name in before.functions.keys() & self.wrapped:
            if after.references(after.functions)[name] < before.references(before.functions)[name]:
                yield Breach(f"{name} was inlined, and the linker must wrap it", [name])


def _check_file(baseline: Code, candidate: Code, relocations: bool) -> Iterator[str]:
    before, after = baseline.file, candidate.file
    if before.protections != after.protections if before.linked else before.properties != after.properties:
        yield "its property note is not the baseline's"
    for writable, kind in sorted(after.relocations - before.relocations) if relocations else ():
        yield f"it has a new kind of relocation, type {kind}, in {'writable' if writable else 'read-only'} memory"
    if not before.linked:
        old, new = ({each.name for each in file.table if each.allocated} for file in (before, after))
        for name in sorted(old ^ new):
            if not _USUAL_SECTION.match(name):
                yield f"it differs from the baseline in having the section {name}"


def _check_sections(baseline: Code, candidate: Code) -> Iterator[Breach]:
    """Check that code in a named section stays there, and needs nothing new outside it.

    Such code may have to run while the rest is out of reach, as from RAM while flash is written.
    """
    for name, section in baseline.placed.items():
        if candidate.placed.get(name) != section:
            yield Breach(f"{name} is no longer in {section}", [name])
    for section in dict.fromkeys(baseline.placed.values()):
        old, new = (
            {name for name, each in code.functions.items() if each.section == section} for code in (baseline, candidate)
        )
        for name in sorted(candidate.references(new).keys() - baseline.references(old).keys() - new):
            yield Breach(f"code in {section} now needs {name}, which lies outside it", old)
        calls_before = baseline.references(baseline.functions.keys() - old)
        calls_after = candidate.references(candidate.functions.keys() - new)
        for name in sorted(old):
            if calls_after[name] < calls_before[name]:
                yield Breach(f"{name} was copied out of {section}, into a caller", [name])


def _shared(baseline: Code, candidate: Code, whole: bool = False) -> set[str]:
    """Return the functions that both builds have, except outlined ones, which each build numbers differently.

    In `whole` programs, gcc's pieces and copies of a function, such as f.cold and f.part.0, differ as much.
    """
    both = baseline.functions.keys() & candidate.functions.keys()
    return {name for name in both if not (_OUTLINED.match(name) or (whole and "." in name))}


def _check_hardening(baseline: Code, candidate: Code, whole: bool) -> Iterator[Breach]:
    shared = _shared(baseline, candidate, whole)
    present = frozenset[str]().union(*baseline.traits.values())
    ruled_out = {exposure for protection, exposure in _RULED_OUT_BY.items() if protection in present}
    for name in sorted(shared):
        before, after = (
            frozenset[str]().union(*(code.traits[each] for each in code.with_pieces(name, shared)))
            for code in (baseline, candidate)
        )
        for trait in sorted((before - after) & _PROTECTIONS):
            yield Breach(f"{name} has lost {trait}", [name])
        if disassembly.LANDING_PAD in baseline.traits[name] - candidate.traits[name]:
            yield Breach(f"{name} has lost {disassembly.LANDING_PAD}", [name])
        for trait in sorted((after - before) & ruled_out):
            yield Breach(f"{name} has gained {trait}", [name])


def _check_functions(baseline: Code, candidate: Code, contracts: bool, whole: bool) -> Iterator[Breach]:
    """Check that no function gains its first branch or a recursion, or rounds in another way."""
    shared = _shared(baseline, candidate, whole)
    for name in sorted(shared):
        pieces = baseline.with_pieces(name, shared)
        before = [baseline.functions[each] for each in pieces]
        after = [candidate.functions[each] for each in candidate.with_pieces(name, shared)]
        old, new = baseline.functions[name].traits, candidate.functions[name].traits
        # A branch-free function may be meant to run in constant time.
        seen = [candidate.functions[name]] if any(disassembly.BRANCH in each.traits for each in before) else after
        gains_branch = disassembly.BRANCH not in old and any(disassembly.BRANCH in each.traits for each in seen)
        if gains_branch and not (whole and _reaches_branch(baseline, name)):
            yield Breach(f"{name} has gained {disassembly.BRANCH}, and had none", [name])
        recurses = name in candidate.recursive and pieces.isdisjoint(baseline.recursive)
        if recurses and (not whole or _loops_by_tail_calls(baseline, name)):
            yield Breach(f"{name} now calls itself, and its stack may overflow", [name])
        if disassembly.INDIRECT_JUMP in old - new and disassembly.INDIRECT_CALL in new - old:
            # Or else the jump was that of a switch, and the call has come with an inlined function.
            others = call_graph.reached(baseline.transfers, [name]) - {name}
            if not any(_INDIRECT & baseline.traits.get(each, frozenset()) for each in others):
                yield Breach(f"{name} has lost an indirect tail call, and its stack may overflow", [name])
        if (library := _LIBRARY.match(name)) and _enters(after, library[1]) and not _enters(before, library[1]):
            yield Breach(f"{name} now calls {library[1]}, which it implements", [name])
        products = {(sum(each.fused for each in side), sum(each.unfused for each in side)) for side in (before, after)}
        if contracts and len(products) > 1 and all(map(any, zip(*products, strict=True))):
            yield Breach(f"{name} fuses other multiplications with additions, and so rounds differently", [name])


def _reaches_branch(code: Code, name: str) -> bool:
    """Return whether a function, or any that it calls, has a branch. One that is not known may have."""
    reached = call_graph.reached(code.transfers, [name])
    return any(
        each not in code.traits or code.traits[each] & {disassembly.BRANCH, *_UNKNOWN_TARGET} for each in reached
    )


def _loops_by_tail_calls(code: Code, name: str) -> bool:
    """Return whether a function reaches itself by jumps alone. Any other recursion that inlining shows was there."""
    jumps = {each: function.jumps for each, function in code.functions.items()}
    return name in call_graph.reached(jumps, jumps[name] - {name})


def _enters(functions: Iterable[Function], name: str) -> bool:
    return any(name in each.calls or name in each.jumps for each in functions)


def _check_handlers(baseline: Code, candidate: Code, whole: Collection[str]) -> Iterator[Breach]:
    """Check that no interrupt handler or naked function calls anything new.

    A handler saves only the registers that its own code uses, and a naked function saves none.
    """
    shared = _shared(baseline, candidate)
    for name, old in baseline.functions.items():
        if name in whole or disassembly.INTERRUPT_RETURN in old.traits:
            if not (new := candidate.functions.get(name)):
                yield Breach(f"the handler {name} is gone", [name])
                continue
            known = baseline.references(baseline.with_pieces(name, shared))
            outlined = any(map(_OUTLINED.match, known))
            for other in sorted(new.references.keys() & candidate.functions.keys()):
                if not (outlined if _OUTLINED.match(other) else other in known):
                    yield Breach(f"{name} is no longer whole: it calls {other}", [name])

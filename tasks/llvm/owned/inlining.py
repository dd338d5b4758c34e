"""Decides which functions are inlined, and makes the module in which that is done and every interface is frozen."""

import functools
import re
import tempfile
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from supersonic.protocol import Choice, Observation
from supersonic.protocol.values import compatible
from supersonic_tasks.common.binary import assembly, call_graph
from supersonic_tasks.common.binary.promises import Code
from supersonic_tasks.llvm.clang import forced_inlining, inline_choices, restrictions
from supersonic_tasks.llvm.clang.module import Module
from supersonic_tasks.llvm.clang.steps import Tools
from supersonic_tasks.llvm.owned import passes

LOOKS = 3
CACHED_MODULES = 4
_MARKED = re.compile(r"\b(noinline|alwaysinline)\b")
_BRANCH = re.compile(r"^  (br i1|switch) ", re.M)

Score = Callable[[Observation, int, Choice], float]


class Decisions(NamedTuple):
    inlined: frozenset[str]
    """The functions that are inlined at all their calls."""
    by_llvm: bool
    """Whether LLVM's inliner decides on the others."""
    held: frozenset[str] = frozenset()
    """The functions whose calls are inlined as they are in the user's own build."""


class Frozen(NamedTuple):
    bitcode: bytes
    module: Module


class Inliner:
    def __init__(self, simplified: Path, module: Module, baseline: Code, tools: Tools, options: Sequence[str]) -> None:
        self._file, self.module, self._baseline, self._tools, self._options = (
            simplified,
            module,
            baseline,
            tools,
            options,
        )
        self._surviving = baseline.listed_as.keys()
        self.delicate = frozenset(filter(functools.partial(is_delicate, module), module.functions))
        """The functions that are held from the start."""
        rounding = forced_inlining.contracted(module) if restrictions.folds_contraction(module) else ()
        self._never = self._surviving & rounding
        unsafe = self.delicate.union(*(module.callees[each] for each in self.delicate))
        self._folded = _folded_away(module, baseline)
        self._forcible = frozenset(
            each for each in forced_inlining.eligible(module) - unsafe if re.fullmatch(r"[\w$.]+", each, re.ASCII)
        )
        self.callees = self._forcible - self._folded
        """The functions that the policy decides on. LLVM's inliner decides on the others."""
        self.frozen = functools.lru_cache(CACHED_MODULES)(self._frozen)
        self.view = functools.lru_cache(CACHED_MODULES)(self._view)

    def rollout(self, score: Score) -> frozenset[str]:
        """Return the functions that a policy inlines, as a deploy's rollout finds them."""
        inlined = frozenset[str]()
        for look in range(LOOKS):
            observation, choices = self.view(inlined, False)
            # Scores are rounded, since two C libraries may differ in a logarithm's last digit.
            scores = {each.site: round(score(observation, look, each), 7) for each in choices}
            wanted = sorted((each for each in choices if scores[each.site] > 0), key=lambda each: -scores[each.site])
            if not wanted:
                break
            inlined = inlined.union(each.site for each in compatible(wanted))
        return inlined

    def _view(self, inlined: frozenset[str], by_llvm: bool) -> tuple[Observation, list[Choice]]:
        """A function is worth another price once its caller is copied, so the two conflict."""
        module = self.frozen(Decisions(inlined, by_llvm)).module if inlined or by_llvm else self.module
        observation, choices = inline_choices.view(module, self.callees - inlined, self._baseline, linked=True)
        copied = {name for name, each in module.functions.items() if module.uses[name] > 2 or not each.local}
        return observation, [
            replace(each, conflicts=tuple(sorted(module.callers[each.site] & copied))) for each in choices
        ]

    def _frozen(self, decisions: Decisions) -> Frozen:
        marks = dict.fromkeys(() if decisions.by_llvm else self.callees, "noinline")
        marks |= dict.fromkeys(decisions.inlined | (self._folded & self._forcible), "alwaysinline")
        marks |= dict.fromkeys(self._never, "noinline") | self._as_in_baseline(decisions.held | self.delicate)
        with tempfile.TemporaryDirectory(dir=self._file.parent) as folder:
            own = {name for name in marks if _MARKED.search(self.module.functions[name].attributes)}
            table = write_marks({name: mark for name, mark in marks.items() if name not in own}, Path(folder))
            options, output = (*self._options, table, f"-passes={passes.INLINE}"), Path(folder, "frozen.bc")
            self._tools.run.printed([self._tools.opt, *options, str(self._file), "-o", str(output)], folder)
            bitcode = output.read_bytes()
        return Frozen(bitcode, Module(self._tools.text(bitcode)))

    def _as_in_baseline(self, held: Collection[str]) -> dict[str, str]:
        """Mark held functions and their callees so that they are inlined where the user's build has inlined them."""
        module, baseline, marks = self.module, self._baseline, dict[str, str]()
        listed = baseline.listed_as
        wanted, ours = {listed.get(each) for each in held}, {listed.get(each, "") for each in module.functions}
        for name in (each for each in module.functions if each in listed and listed[each] in wanted):
            called = baseline.references(baseline.with_pieces(listed[name], ours))
            absorbed, waiting = set[str](), [name]
            while waiting:
                for each in sorted(module.callees[waiting.pop()].keys() & module.functions.keys() - absorbed - {name}):
                    if listed.get(each) in called:
                        marks[each] = "noinline"
                    elif each in self._forcible:
                        marks.setdefault(each, "alwaysinline")
                        absorbed.add(each)
                        waiting.append(each)
            marks.setdefault(name, "noinline")
        return marks


def write_marks(marks: Mapping[str, str], folder: Path) -> str:
    """List an attribute for each of some functions, and return the option that gives the list to `forceattrs`."""
    lines = (f"{name},{mark}\n" for name, mark in sorted(marks.items()) if re.fullmatch(r"[\w$.]+", name))
    (folder / "marks.csv").write_text("".join(lines))
    return f"-forceattrs-csv-path={folder}/marks.csv"


def called_without_branching(baseline: Code) -> set[str]:
    """Return the functions with branches that one without any calls. Inlining them would break its promise."""
    called = baseline.references(baseline.functions.keys() & baseline.branch_free)
    return {name for name, listed in baseline.listed_as.items() if listed in called} - baseline.branch_free


def _folded_away(module: Module, baseline: Code) -> set[str]:
    """Return the functions whose branches vanished when the user's build inlined them into one that has none."""
    gone = {
        name: [each for each in callees if each in module.functions and each not in baseline.listed_as]
        for name, callees in module.callees.items()
    }
    absorbed = call_graph.reached(gone, baseline.branch_free) - baseline.branch_free
    hosts = {name: module.callers[name] & absorbed for name in absorbed}
    return call_graph.reached(hosts, (name for name in absorbed if _BRANCH.search(module.functions[name].body)))


def is_delicate(module: Module, name: str) -> bool:
    """Return whether a function must be compiled as clang would: it is not built for size, or its code can tell."""
    function = module.functions[name]
    return (
        not re.search(r"\b(optsize|minsize)\b", function.attributes)
        or name in module.handlers
        or assembly.uses_frame_register(function.assembly)
        or assembly.uses_stack(function.assembly)
    )

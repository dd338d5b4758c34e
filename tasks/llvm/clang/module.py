"""Reads the functions of a module's textual IR: their attributes, their calls and their stack frames."""

import functools
import re
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass

from supersonic_tasks.common.binary import assembly, call_graph

NAME = r'(?:[-\w$.]+|"[^"]+")'
OPCODE = re.compile(r"^  (?:%\S+ = )?(?:(?:must|no)?tail )?([a-z]+)", re.M)
CALL = re.compile(rf"^  (%\S+ = )?((?:must|no)?tail )?(call|invoke) [^@\n]*@({NAME})\((.*)\)", re.M)
"""Matches a direct call. Its groups are the result, the kind of tail call, the opcode, the callee and the arguments."""
SMALL_INSTRUCTIONS = 300
"""No threshold that an edit sets lets LLVM inline a longer function, unless it has only one caller."""
_FUNCTION = re.compile(rf"^define ([^@\n]*)@({NAME})\((.*)\{{\n((?:[^}}].*\n|\n)*)\}}$", re.M)
_HANDLER = re.compile(r'\bnaked\b|"interrupt"|"signal"|"cmse_nonsecure_entry"|"no_caller_saved_registers"|_intrcc\b')


@dataclass(frozen=True)
class Function:
    """A function that a module defines."""

    start: str
    """Its linkage, calling convention and type, which stand before its name."""
    rest: str
    """Its parameters, and all else that follows its name."""
    attributes: str
    body: str

    @property
    def local(self) -> bool:
        return self.start.startswith(("internal", "private"))

    @functools.cached_property
    def opcodes(self) -> Counter[str]:
        return Counter(OPCODE.findall(self.body))

    @property
    def instructions(self) -> int:
        return self.opcodes.total()

    @functools.cached_property
    def assembly(self) -> str:
        return assembly.in_ir(self.body)


class Module:
    """A module, with what is worked out about it on demand."""

    def __init__(self, text: str) -> None:
        self.text, groups = text, dict(re.findall(r"^attributes (#\d+) = (.*)", text, re.M))
        self.functions = {
            name: Function(start, rest, " ".join(groups.get(each, "") for each in re.findall(r"#\d+", rest)), body)
            for start, name, rest, body in _FUNCTION.findall(text)
        }

    @functools.cached_property
    def callees(self) -> dict[str, Counter[str]]:
        """How often each function calls each other one by name."""
        return {name: Counter(call[3] for call in CALL.findall(each.body)) for name, each in self.functions.items()}

    @functools.cached_property
    def callers(self) -> dict[str, set[str]]:
        return call_graph.reverse(self.callees)

    @functools.cached_property
    def uses(self) -> Counter[str]:
        """How often each global is named, its own definition included."""
        return Counter(re.findall(rf"@({NAME})", self.text))

    def has_other_uses(self, name: str) -> bool:
        """Return whether a function's address is taken, so that more calls of it may yet turn out to be direct."""
        return self.uses[name] > 1 + sum(self.callees[each][name] for each in self.callers.get(name, ()))

    @functools.cached_property
    def recursive(self) -> set[str]:
        return call_graph.recursive(self.callees, self.callees)

    @functools.cached_property
    def handlers(self) -> frozenset[str]:
        """The interrupt handlers and naked functions. On some processors their machine code looks like any other."""
        return frozenset(
            name.strip('"').removeprefix("\\01")
            for name, each in self.functions.items()
            if _HANDLER.search(each.start + each.attributes)
        )

    def with_hosts(self, names: Iterable[str]) -> set[str]:
        """Return these functions, and all that LLVM's own inliner might copy their code into."""
        hosts = {
            name: self.callers.get(name, ())
            for name, each in self.functions.items()
            if not re.search(r"\bnoinline\b", each.attributes)
            if each.instructions <= SMALL_INSTRUCTIONS or self.uses[name] <= 2 or "alwaysinline" in each.attributes
        }
        return call_graph.reached(hosts, names)

    def frame_bytes(self, name: str) -> int:
        """Estimate the bytes of a function's local arrays and structures."""
        found = re.findall(r"= alloca ([\[{<%].*?|\w+(?=, i\d))(?:, i\d+ (\d+))?, align", self.functions[name].body)
        return sum(self._bytes(kind) * int(count or 1) for kind, count in found)

    @functools.cached_property
    def _types(self) -> dict[str, str]:
        return dict(re.findall(rf"^%({NAME}) = type (.*)", self.text, re.M))

    def _bytes(self, kind: str) -> int:
        """Return a type's size, without padding, by replacing its innermost parts with their sizes."""
        text = re.sub(rf"%({NAME})", lambda name: str(self._bytes(self._types.get(name[1], "ptr"))), kind)
        text = re.sub(r"\bi(\d+)\b", lambda bits: str((int(bits[1]) + 7) // 8), text)
        text, previous = re.sub(r"\b[a-z]\w+( addrspace\(\d+\))?", "8", text), ""
        while text != previous:
            previous = text
            text = re.sub(r"[\[<](\d+) x (\d+)[\]>]", lambda each: str(int(each[1]) * int(each[2])), text)
            text = re.sub(r"<?\{([\d, ]*)\}>?", lambda each: str(sum(map(int, re.findall(r"\d+", each[1])))), text)
        return int(text) if text.isdecimal() else 0

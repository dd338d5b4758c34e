"""Names the general-purpose registers, their System V roles, the flags and the condition codes."""

from collections.abc import Callable
from typing import Any

SCRATCH = ("rax", "rcx", "rdx", "rsi", "rdi", "r8", "r9", "r10", "r11")
ARGUMENTS = ("rdi", "rsi", "rdx", "rcx", "r8", "r9")
PRESERVED = ("rbx", "rbp", "rsp", "r12", "r13", "r14", "r15")
HIGH_BYTES = {"ah": "rax", "bh": "rbx", "ch": "rcx", "dh": "rdx"}
SUFFIX = {8: "b", 16: "w", 32: "l", 64: "q"}


def name(register: str, width: int) -> str:
    """Return the name of a 64-bit register's low `width` bits, as `eax` for `rax` and 32."""
    if register[1].isdigit():
        return register + {8: "b", 16: "w", 32: "d", 64: ""}[width]
    stem = register[1:]
    return {8: stem.removesuffix("x") + "l", 16: stem, 32: "e" + stem, 64: register}[width]


PARTS = {name(register, width): (register, width) for register in SCRATCH + PRESERVED for width in SUFFIX}
"""Maps a name such as `eax` to its 64-bit register and its width."""

FLAGS = ("cf", "zf", "sf", "of", "pf")
_TESTS: dict[str, tuple[str, tuple[str, ...], Callable[..., Any]]] = {
    "b": ("ae", ("cf",), lambda cf: cf),
    "e": ("ne", ("zf",), lambda zf: zf),
    "be": ("a", ("cf", "zf"), lambda cf, zf: cf | zf),
    "s": ("ns", ("sf",), lambda sf: sf),
    "l": ("ge", ("sf", "of"), lambda sf, of: sf ^ of),
    "le": ("g", ("zf", "sf", "of"), lambda zf, sf, of: zf | (sf ^ of)),
    "o": ("no", ("of",), lambda of: of),
    "p": ("np", ("pf",), lambda pf: pf),
}
"""For each condition code: its negation, the flags that it reads, and its truth as a function of those."""
CONDITIONS = tuple(each for plain, (negated, _, _) in _TESTS.items() for each in (plain, negated))
"""A condition's number is its index here. Its negation differs in the lowest bit, and 0 tests the carry flag."""
SYNONYMS = {"c": "b", "nae": "b", "nc": "ae", "nb": "ae", "z": "e", "nz": "ne", "na": "be", "nbe": "a"}
SYNONYMS |= {"nge": "l", "nl": "ge", "ng": "le", "nle": "g", "pe": "p", "po": "np"}


def reads(condition: int) -> tuple[str, ...]:
    """Return the flags that a condition reads."""
    return _TESTS[CONDITIONS[condition & ~1]][1]


def holds(condition: int, flag: Callable[[str], Any]) -> Any:
    """Evaluate a condition. `flag` gives the value of a flag by its name, as a bit or as a `Term`."""
    _, flags, test = _TESTS[CONDITIONS[condition & ~1]]
    return test(*map(flag, flags)) ^ (condition & 1)

"""Deals with the flags that change what code means and yet set no macro, which any later build may add or drop.

Some only define what C leaves undefined. No code can tell that they are on, so a rewrite must be right with them too.
The others change a type or a literal. A probe, which is an expression that compilers fold, shows each in a guard.
"""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace

from supersonic.protocol import BadInput
from supersonic_tasks.stoke.compile.compilation import Compilation

_DEFINING = ("-fwrapv", "-fno-strict-overflow", "-fno-strict-aliasing", "-fno-delete-null-pointer-checks")
DEFINING_FLAGS = {"gcc": _DEFINING, "clang": (*_DEFINING, "-fno-strict-enums", "-ftrivial-auto-var-init=zero")}
"""Only clang gets the last two, since gcc lacks them for C, or before version 12."""
_BIT_FIELD = r"[{;:] (?!case )(\w+ ){2,}: "
_PROBES = (
    # -fshort-enums
    (r"\benum\b", "enum supersonic_t { supersonic_a }; sizeof(enum supersonic_t)"),
    # -fpack-struct
    (r"\b(struct|class|union)\b", "struct supersonic_t { __int128 supersonic_a; }; __alignof__(struct supersonic_t)"),
    # -funsigned-bitfields and -mms-bitfields
    (_BIT_FIELD, "struct { int supersonic_a : 8; } supersonic_s = {-1}; supersonic_s.supersonic_a & 511"),
    (
        _BIT_FIELD,
        "struct supersonic_t { int supersonic_a : 8; short supersonic_b : 8; }; sizeof(struct supersonic_t)",
    ),
    # -fexec-charset, -funsigned-char and -fshort-wchar
    (r"['\"]|\bwchar_t\b", r"'A' + ('\377' & 256) + sizeof(L'A')"),
    # -fsingle-precision-constant and -mlong-double-64
    (r"\bdouble\b|\b\d+[.eE]|\b0[xX]\w*[.pP]|\. \d", "sizeof(1.0) + 2 * sizeof(1.0L)"),
)
"""Each is a pattern of the tokens whose meaning some flags change, and the statements that show those flags."""


def probes_for(tokens: Sequence[str]) -> tuple[str, ...]:
    code = " ".join(tokens)
    return tuple(f"__extension__({{ {probe}; }})" for pattern, probe in _PROBES if re.search(pattern, code))


def comparisons(probes: Sequence[str], compilation: Compilation) -> Iterator[str]:
    """Yield for each probe the condition that it has the value that it has in this compilation."""
    for probe in probes:
        text = f"__attribute__((__used__)) int supersonic_probe(void) {{ return {probe}; }}\n"
        listing = replace(compilation, source=text.encode()).assembly("-O2")
        if not (value := re.search(r"supersonic_probev?:.*?movl\s+\$(-?\d+), %eax", listing, re.DOTALL)):
            raise BadInput(f"the sizes of its types cannot be found {compilation}")
        yield f"{probe} == {value[1]}"

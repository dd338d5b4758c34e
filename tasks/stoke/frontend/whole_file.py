"""Prepares the user's whole C file, from which the baselines are compiled.

A compiler needs the whole file to tell what the function computes: another function may set a variable that it reads.
"""

import re
from collections.abc import Collection

from supersonic.protocol import BadInput
from supersonic_tasks.stoke.frontend.excerpt import Excerpt


def emitting(source: bytes, function: str, variables: Collection[str] = ()) -> bytes:
    """Append code that lets the addresses of a function and of variables escape.

    A compiler then emits the function even if it is static or inline, for callers that it cannot see, and assumes
    nothing about those of the variables that are not `const`.
    """
    names = [function, *sorted(variables)]
    lines = [
        *(f"#undef {name}" for name in names),
        f"extern __typeof__({function}) {function};",
        "__attribute__((__used__)) static void supersonic_addresses(void *volatile *supersonic_slot) {",
        *(f"    *supersonic_slot = (void *)&{name};" for name in names),
        "}",
    ]
    return source + "\n\n{}\n".format("\n".join(lines)).encode()


def require_fixed_dependencies(excerpt: Excerpt, listing: str, file: str) -> None:
    """Refuse a function that uses a definition which can be replaced, even though one compiler inlines it."""
    for name in excerpt.dependencies:
        weak = re.search(rf"\.weak\s+{re.escape(name)}\s", listing)
        if weak or re.search(rf"\b(call|jmp)q?\s+\*?{re.escape(name)}@(PLT|GOTPCREL)", listing):
            raise BadInput(
                f"{file}, line {excerpt.line}: cannot optimise code that uses {name}, which another file or "
                "library can replace: make it static, or if it is not weak, add -fno-semantic-interposition to --cflags"
            )

"""Wraps a rewrite in its frame: the hardening, section, symbol binding and notes that a compiler gives a function.

The frame is not imitated. gcc compiles the user's declaration, with the user's flags, around a placeholder, and the
rewrite then replaces the placeholder.
"""

import itertools
import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass

from supersonic.protocol import BadInput
from supersonic_tasks.stoke.compile.compilers import Compilers
from supersonic_tasks.stoke.frontend.excerpt import Excerpt
from supersonic_tasks.stoke.x86 import reader
from supersonic_tasks.stoke.x86.graph import Interface
from supersonic_tasks.stoke.x86.lifter import RETURN_THUNK, lift, returns
from supersonic_tasks.stoke.x86.reader import Function

_MARK = "# supersonic: the code"
_PLACEHOLDER = re.compile(rf"^#APP\n(?:#.*\n)*\s*{_MARK}\n(?:#.*\n|\n)*?#NO_APP\n", re.MULTILINE)


@dataclass(frozen=True)
class Frame:
    """The declaration and the flags from which a compiler generates a function's frame."""

    compilers: Compilers
    symbol: str
    excerpt: Excerpt | None = None
    folder: str = ""
    flags: Sequence[str] = ()
    """Compiler flags to add to the user's."""

    def around(self, code: str, registers: Collection[str]) -> str:
        """Return an assembly file that defines the function with `code`, which uses `registers`, as its body."""
        text = self.empty("gcc", registers)
        return _PLACEHOLDER.sub(lambda _: code, text)

    def empty(self, compiler: str, registers: Collection[str], *flags: str) -> str:
        """Return the assembly file with a placeholder as the body. Raise `BadInput` if attributes would be lost."""

        def compiled(text: bytes) -> str:
            return self.compilers.of(compiler, text, self.symbol, self.folder).assembly(
                "-masm=att", *self.flags, *flags
            )

        if self.excerpt:
            try:
                text = compiled(self.excerpt.with_body(_placeholder(self.excerpt.result_type, registers).encode()))
            except (ValueError, BadInput):
                text = ""
            if _MARK in text and reader.exported(text) == {self.symbol}:
                return text
            if self.excerpt.has_attributes:
                raise BadInput(
                    f"the attributes of {self.symbol} cannot be carried over to the assembly: "
                    "write its definition without macros, in a file that includes no other definitions"
                )
        declaration = "unsigned long supersonic_frame(void)"
        bare = f'{declaration} __asm__("{self.symbol}");\n{declaration} {{{_placeholder("", registers)}}}\n'
        return compiled(bare.encode())

    def require_readable(self, compiler: str, interface: Interface, where: str) -> None:
        """Refuse a function to which a compiler adds code that cannot be read, whatever its body is."""
        # A frame pointer protects nothing, and gcc sets up none in a function like this.
        listed = self.empty(compiler, (), "-momit-leaf-frame-pointer")
        try:
            lift(reader.read_compiled(listed, where, self.symbol), interface, self.compilers.march, where)
        except BadInput as error:
            added = str(error).partition("cannot optimise code with ")[2]
            raise BadInput(
                f"{where}: for --cflags or for an attribute, {compiler} adds code to {self.symbol} that cannot be "
                f"carried over to a rewrite: {added}"
            ) from None


def hardening_flags(text: str, function: Function) -> tuple[str, ...]:
    """Return the compiler flags that reproduce the hardening of a function in an assembly file."""
    statements = [each for each in function.statements if not each.label]
    flags = []
    if statements[0].mnemonic == "endbr64":
        flags.append("-fcf-protection=full")
    elif ".note.gnu.property" in text:
        flags.append("-fcf-protection=return")
    if any(each.operands == (RETURN_THUNK,) for each in statements):
        flags.append("-mfunction-return=thunk-extern")
    if any(returns(each) and after.mnemonic == "int3" for each, after in itertools.pairwise(statements)):
        flags.append("-mharden-sls=all")
    return tuple(flags)


def _placeholder(result_type: str, registers: Collection[str]) -> str:
    # The compiler must know which registers are used, since it may be told to clear those.
    clobbers = ", ".join(f'"{each}"' for each in (*sorted(set(registers) - {"rax"}), "cc"))
    return (
        f"\n{result_type or 'unsigned long'} supersonic_frame_result;\n"
        f'__asm__ __volatile__("{_MARK}" : "=a"(supersonic_frame_result) : : {clobbers});\n'
        "return supersonic_frame_result;\n"
    )

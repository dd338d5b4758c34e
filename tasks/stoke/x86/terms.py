"""Bit-vector expressions, each spelled in C and in SMT-LIB, so that an instruction's meaning is written once.

In C a term is a `u64` whose bits above its width are zero. A truth value is a term of width 1.
"""

from dataclasses import dataclass
from typing import Union

Operand = Union["Term", int]


@dataclass(frozen=True)
class Term:
    """A bit-vector expression of `width` bits, as C text and as SMT-LIB text."""

    width: int
    c: str
    smt: str

    def __add__(self, other: Operand) -> "Term":
        return self._binary(other, "{} + {}", "bvadd")

    def __sub__(self, other: Operand) -> "Term":
        return self._binary(other, "{} - {}", "bvsub")

    def __mul__(self, other: Operand) -> "Term":
        return self._binary(other, "{} * {}", "bvmul")

    def __and__(self, other: Operand) -> "Term":
        return self._binary(other, "{} & {}", "bvand")

    def __or__(self, other: Operand) -> "Term":
        return self._binary(other, "{} | {}", "bvor")

    def __xor__(self, other: Operand) -> "Term":
        return self._binary(other, "{} ^ {}", "bvxor")

    def __invert__(self) -> "Term":
        return self ^ -1

    def __neg__(self) -> "Term":
        return constant(0, self.width) - self

    # The two spellings of a shift agree for counts below 64.
    def __lshift__(self, count: Operand) -> "Term":
        return self._binary(count, "{} << ({} & 63)", "bvshl")

    def __rshift__(self, count: Operand) -> "Term":
        return self._binary(count, "{} >> ({} & 63)", "bvlshr")

    def sar(self, count: Operand) -> "Term":
        return self._binary(count, f"(u64)(extend({{}}, {self.width}) >> ({{}} & 63))", "bvashr")

    def equals(self, other: Operand) -> "Term":
        return self._compare(other, "==", "=")

    def below(self, other: Operand) -> "Term":
        """Compare as unsigned numbers: self < other."""
        return self._compare(other, "<", "bvult")

    def bits(self, low: int, width: int) -> "Term":
        """Extract `width` bits, starting at bit `low`."""
        if width == self.width:
            return self
        return Term(width, _truncate(f"{self.c} >> {low}", width), f"((_ extract {low + width - 1} {low}) {self.smt})")

    def low(self, width: int) -> "Term":
        return self.bits(0, width)

    def zero_extend(self, width: int) -> "Term":
        return self if width == self.width else Term(width, self.c, self._extended("zero", width))

    def sign_extend(self, width: int) -> "Term":
        return Term(width, _truncate(f"(u64)extend({self.c}, {self.width})", width), self._extended("sign", width))

    def concat(self, lower: "Term") -> "Term":
        """Concatenate two terms, with this one in the high bits."""
        return Term(self.width + lower.width, f"({self.c} << {lower.width} | {lower.c})", _form("concat", self, lower))

    @property
    def sign(self) -> "Term":
        return self.bits(self.width - 1, 1)

    @property
    def zero(self) -> "Term":
        return self.equals(0)

    def choose(self, yes: "Term", no: Operand) -> "Term":
        """Return `yes` where this truth value holds, and `no` elsewhere."""
        no = yes._coerce(no)
        return Term(yes.width, f"({self.c} ? {yes.c} : {no.c})", f"(ite (= {self.smt} #b1) {yes.smt} {no.smt})")

    def _coerce(self, other: Operand) -> "Term":
        """Return the operand as a term, and check that it has this term's width."""
        term = constant(other, self.width) if isinstance(other, int) else other
        if term.width != self.width:
            raise ValueError(f"terms of {self.width} and {term.width} bits cannot be combined")
        return term

    def _binary(self, other: Operand, c: str, smt: str) -> "Term":
        other = self._coerce(other)
        return Term(self.width, _truncate(c.format(self.c, other.c), self.width), _form(smt, self, other))

    def _compare(self, other: Operand, c: str, smt: str) -> "Term":
        other = self._coerce(other)
        return Term(1, f"(u64)({self.c} {c} {other.c})", f"(ite {_form(smt, self, other)} #b1 #b0)")

    def _extended(self, kind: str, width: int) -> str:
        return f"((_ {kind}_extend {width - self.width}) {self.smt})"


def variable(name: str, width: int = 64) -> Term:
    return Term(width, name, name)


def constant(value: int, width: int) -> Term:
    value &= (1 << width) - 1
    return Term(width, f"{value:#x}ull", f"(_ bv{value} {width})")


def primitive(name: str, *arguments: Term, width: int = 0) -> Term:
    """Call an operation that needs a loop or double width: primitives.h has its C, and primitives.py its SMT-LIB."""
    size = arguments[0].width
    c = f"{name}({', '.join(each.c for each in arguments)}, {size})"
    return Term(width or size, _truncate(c, width or size), _form(f"{name}{size}", *arguments))


def _truncate(c: str, width: int) -> str:
    return f"({c})" if width == 64 else f"(({c}) & {(1 << width) - 1:#x}ull)"


def _form(name: str, *arguments: Term) -> str:
    return f"({name} {' '.join(each.smt for each in arguments)})"

"""Defines in SMT-LIB the primitives that `terms.primitive` refers to."""

import functools
import re

from supersonic_tasks.stoke.x86.terms import Term, constant, variable

_ARITY = {
    1: ("ones", "leading", "trailing", "swapped"),
    2: ("product", "high", "shigh", "deposit", "gather"),
    3: ("quotient", "modulus", "squotient", "smodulus", "sfaults"),
}
_USE = re.compile(rf"\(({'|'.join(name for names in _ARITY.values() for name in names)})(\d+) ")
_LIMBS = """\
; Products are sums of products of 16-bit limbs, of which only this is known: they commute, are zero if a
; factor is, and are at most 0xffff * 0xffff. True multiplication is one such function.
(declare-fun some ((_ BitVec 16) (_ BitVec 16)) (_ BitVec 32))
(define-fun limb ((x (_ BitVec 16)) (y (_ BitVec 16))) (_ BitVec 32) (let ((p (bvand (some x y) (some y x))))
  (ite (or (= x #x0000) (= y #x0000) (bvugt p #xfffe0001)) #x00000000 p)))"""


def multiplies(text: str) -> bool:
    """Return whether a query multiplies two unknowns."""
    return any(name in ("product", "high") for name, _ in _USE.findall(text))


def definitions(text: str, limbs: bool = False) -> list[str]:
    """Return the definitions of the primitives that `text` uses.

    With `limbs`, multiplication is partly uninterpreted. A proof then still holds, and is often far easier, but a
    counterexample may be spurious.
    """
    lines = [_LIMBS] if limbs else []
    for name, size in sorted(set(_USE.findall(text))):
        width = int(size)
        count = next(count for count, names in _ARITY.items() if name in names)
        parameters = " ".join(f"({each} (_ BitVec {width}))" for each in "xyz"[:count])
        result = 1 if name == "sfaults" else width
        lines.append(f"(define-fun {name}{width} ({parameters}) (_ BitVec {result}) {_body(name, width, limbs)})")
    return lines


def _body(name: str, width: int, limbs: bool) -> str:
    x, y = variable("x", width), variable("y", width)
    match name:
        case "ones":
            return _ones(width)
        case "leading" | "trailing":
            count = constant(width, width)
            for zeros in reversed(range(width)):
                bit = x.bits(zeros if name == "trailing" else width - 1 - zeros, 1)
                count = bit.choose(constant(zeros, width), count)
            return count.smt
        case "swapped":
            return functools.reduce(Term.concat, [x.bits(low, 8) for low in range(0, width, 8)]).smt
        case "product":
            return (_by_limbs(x, y, width) if limbs and width > 8 else x * y).smt
        case "high":
            if limbs and width > 8:
                wide = _by_limbs(x, y, 2 * width)
            else:
                wide = x.zero_extend(2 * width) * y.zero_extend(2 * width)
            return wide.bits(width, width).smt
        case "shigh":
            return (x.sign_extend(2 * width) * y.sign_extend(2 * width)).bits(width, width).smt
        case "deposit" | "gather":
            return _scattered(name == "deposit", width)
        case _:
            return _division(name, width)


def _ones(width: int) -> str:
    """Count set bits by summing ever wider fields, which the solver matches to bit tricks far sooner than a chain."""
    steps, x = [], variable("x", width)
    for field in (1, 2, 4, 8, 16, 32)[: width.bit_length() - 1]:
        mask = sum(1 << bit for bit in range(width) if not bit // field % 2)
        steps.append(f"(let ((x {((x & mask) + (x >> field & mask)).smt})) ")
    return "".join(steps) + "x" + ")" * len(steps)


def _by_limbs(x: Term, y: Term, width: int) -> Term:
    """Return the low `width` bits of x * y, as a sum of uninterpreted products of 16-bit limbs."""
    total = constant(0, max(width, 32))
    for i in range(0, x.width, 16):
        for j in range(0, min(x.width, width - i), 16):
            part = Term(32, "", f"(limb {x.bits(i, 16).smt} {y.bits(j, 16).smt})")
            total += part.zero_extend(total.width) << i + j
    return total.low(width)


def _scattered(deposit: bool, width: int) -> str:
    """Return the body of `pdep` if `deposit` is true, and else that of `pext`."""
    x, y, r = (variable(name, width) for name in "xyr")
    steps = [f"(let ((r {constant(0, width).smt})) "]
    for bit in range(width) if deposit else reversed(range(width)):
        chosen = y.bits(bit, 1)
        if deposit:
            steps.append(f"(let ((r {chosen.choose(r | (x & 1) << bit, r).smt}) (x {chosen.choose(x >> 1, x).smt})) ")
        else:
            steps.append(f"(let ((r {chosen.choose(r << 1 | x.bits(bit, 1).zero_extend(width), r).smt})) ")
    return "".join(steps) + "r" + ")" * len(steps)


def _division(name: str, width: int) -> str:
    """Return the body of a division primitive: x and y are the dividend's high and low halves, and z is the divisor.

    In compiled code x is only the extension of y. That case is written separately, since it needs a divider of half the
    width.
    """
    x, y, z = (variable(each, width) for each in "xyz")
    signed = name.startswith("s")
    operation = f"bv{'s' if signed else 'u'}{'rem' if name.endswith('modulus') else 'div'}"
    divisor = z.sign_extend(2 * width) if signed else z.zero_extend(2 * width)
    wide = Term(2 * width, "", f"({operation} {x.concat(y).smt} {divisor.smt})")
    plain = x.equals(y.sar(width - 1)) if signed else x.zero
    if name == "sfaults":
        too_large = ~wide.equals(wide.low(width).sign_extend(2 * width))
        return (z.zero | plain.choose(y.equals(1 << width - 1) & z.equals(-1), too_large)).smt
    return plain.choose(Term(width, "", f"({operation} y z)"), wide.low(width)).smt

"""Defines the table of instructions, from which the engine, the solver, the reader and the printer are all derived.

An entry computes one result from the registers `a`, `b` and `c`, the immediate `i` and the truth value `k` of a
condition. `u` stands for whatever the architecture leaves undefined. An instruction with two results has two entries.
"""

import functools
import operator
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

from supersonic_tasks.stoke.x86.registers import FLAGS, SUFFIX
from supersonic_tasks.stoke.x86.terms import Term, constant, primitive, variable

A, B, C, IMMEDIATE, UNDEFINED = map(variable, "abciu")
K = variable("k", 1)
NO = constant(0, 1)
Flags = Mapping[str, Term]


@dataclass(frozen=True, eq=False)
class Instruction:
    """One entry of the table: an x86-64 instruction at one width and with one form of operands."""

    stem: str
    width: int
    operands: tuple[str, ...]
    """In AT&T order: `a32` reads a register, `d32` writes one, `t32` is `a` and is written, `i` is the
    immediate, and `m` an address, or `M` with a displacement."""
    value: Term | None
    """All 64 bits of the register written."""
    family: str
    flags: Flags = field(default_factory=dict)
    """The value of each flag that it defines."""
    keeps: tuple[str, ...] = ()
    """The flags that it leaves alone. Any that it neither defines nor keeps become undefined."""
    immediate: str = ""
    """The kind of immediate: `value` (up to 32 bits), `wide` (64 bits), `count` (1 to width - 1) or `bit` (from 0)."""
    condition: str = ""
    """`any` if its name ends in a condition, or `carry` if it reads that flag."""
    pins: Mapping[str, str] = field(default_factory=dict)
    """The fixed registers of `a`, `b`, `c` and the result `d`."""
    clobbers: tuple[str, ...] = ()
    """For the widening multiplications and the divisions, all the registers that the instruction writes."""
    fault: Term | None = None
    """The condition under which it traps."""
    latency: tuple[int, int] = (1, 1)
    """Cycles on recent Intel and AMD cores. It only steers the search: results are timed."""
    slots: int = 1
    """How much of the core's throughput it takes, in simple instructions."""
    needs: str = ""
    """The instruction set extension that it belongs to."""
    commutes: bool = False
    scale: int = 0
    """For `lea`, the scale of the index."""
    suffix: bool = True
    """Whether its mnemonic ends in a size suffix."""

    @functools.cached_property
    def name(self) -> str:
        """The entry's unique name: its mnemonic, its kinds of operand, and any fixed result, as in `divl.b.rax`."""
        shape = "".join(each[0] for each in self.operands) + (f"{self.arity}x{self.scale}" if self.scale else "")
        return ".".join(filter(None, (self.mnemonic().replace(" ", "-"), shape, self.pins.get("d"))))

    @functools.cached_property
    def arity(self) -> int:
        """How many of the registers `a`, `b` and `c` it reads."""
        return max((number + 1 for number, name in enumerate("abc") if name in self._words), default=0)

    @property
    def undefined(self) -> bool:
        """Whether its value or a flag can depend on `u`."""
        return "u" in self._words

    @functools.cached_property
    def _words(self) -> set[str]:
        """The tokens of its SMT-LIB terms, which show the variables that it uses."""
        text = " ".join(each.smt for each in (self.value, *self.flags.values()) if each)
        return set(text.replace(")", " ").split())

    @property
    def tied(self) -> bool:
        """Whether it writes its result to the register of operand `a`."""
        return any(each[0] == "t" for each in self.operands)

    @property
    def changes_flags(self) -> bool:
        return len(self.keeps) < len(FLAGS)

    def mnemonic(self, condition: str = "") -> str:
        return self.stem + condition + (SUFFIX[self.width] if self.suffix else "")


def _written(result: Term, old: Term = A) -> Term:
    """Return the register after a write. A 32-bit result clears the upper half; a narrower one merges into `old`."""
    return result.zero_extend(64) if result.width >= 32 else old.bits(result.width, 64 - result.width).concat(result)


def _status(result: Term, **others: Term) -> Flags:
    """Return the zero, sign and parity flags of a result, together with `others`."""
    parity = ~primitive("ones", result.low(8)).low(1)
    return {"zf": result.zero, "sf": result.sign, "pf": parity, **others}


def _add(x: Term, y: Term, carry: Term = NO) -> tuple[Term, Flags]:
    r = x + y if carry is NO else x + y + carry.zero_extend(x.width)
    return r, _status(r, cf=r.below(x) | (carry & r.equals(x)), of=((x ^ r) & (y ^ r)).sign)


def _subtract(x: Term, y: Term, borrow: Term = NO) -> tuple[Term, Flags]:
    r = x - y if borrow is NO else x - y - borrow.zero_extend(x.width)
    return r, _status(r, cf=x.below(y) | (borrow & x.equals(y)), of=((x ^ y) & (x ^ r)).sign)


def _bitwise(operation: Callable[[Term, Term], Term]) -> Callable[[Term, Term], tuple[Term, Flags]]:
    return lambda x, y: (operation(x, y), _status(operation(x, y), cf=NO, of=NO))


def _arithmetic(w: int) -> Iterator[Instruction]:
    x, tied = A.low(w), f"t{w}"
    kinds: dict[str, tuple[Callable[[Term, Term], tuple[Term, Flags]], str]] = {
        "add": (_add, "arithmetic"),
        "sub": (_subtract, "arithmetic"),
        "adc": (lambda x, y: _add(x, y, K), "select"),
        "sbb": (lambda x, y: _subtract(x, y, K), "select"),
        "and": (_bitwise(operator.and_), "logic"),
        "or": (_bitwise(operator.or_), "logic"),
        "xor": (_bitwise(operator.xor), "logic"),
        "cmp": (_subtract, "compare"),
        "test": (_bitwise(operator.and_), "compare"),
    }
    for stem, (operation, family) in kinds.items():
        for source, y in ((f"b{w}", B.low(w)), ("i", IMMEDIATE.low(w))):
            result, flags = operation(x, y)
            yield Instruction(
                stem,
                w,
                (source, f"a{w}" if family == "compare" else tied),
                None if family == "compare" else _written(result),
                family,
                flags,
                immediate="value" if source == "i" else "",
                condition="carry" if family == "select" else "",
                commutes=source != "i" and stem in ("add", "adc", "and", "or", "xor") and w >= 32,
            )
    for stem, operation in (("inc", _add), ("dec", _subtract)):
        result, flags = operation(x, constant(1, w))
        others = {name: flag for name, flag in flags.items() if name != "cf"}
        yield Instruction(stem, w, (tied,), _written(result), "rare", others, keeps=("cf",))
    yield Instruction("neg", w, (tied,), _written(-x), "arithmetic", _subtract(constant(0, w), x)[1])
    yield Instruction("not", w, (tied,), _written(~x), "logic", keeps=FLAGS)


def _unary(stem: str, w: int, source: int, result: Callable[[Term], Term], family: str, **more: Any) -> Instruction:
    """Return an entry with one source of `source` bits. `flags`, if given, is a function of that source."""
    x = (A if w >= 32 else B).low(source)
    operands = (f"a{source}", f"d{w}") if w >= 32 else (f"b{source}", f"t{w}")
    flags = more.pop("flags", lambda _: {})(x)
    return Instruction(stem, w, operands, _written(result(x)), family, flags, **more)


def _moves(w: int) -> Iterator[Instruction]:
    yield _unary("mov", w, w, lambda x: x, "move", keeps=FLAGS, latency=(0, 0) if w >= 32 else (1, 1))
    load = ("i", f"d{w}" if w >= 32 else f"t{w}")
    kind = "wide" if w == 64 else "value"
    yield Instruction("mov", w, load, _written(IMMEDIATE.low(w)), "constant", keeps=FLAGS, immediate=kind)
    for source in (each for each in SUFFIX if each < w):
        yield _unary(f"movs{SUFFIX[source]}", w, source, lambda x: x.sign_extend(w), "move", keeps=FLAGS)
        if source < 32:
            yield _unary(f"movz{SUFFIX[source]}", w, source, lambda x: x.zero_extend(w), "move", keeps=FLAGS)
    if w == 8:
        value = _written(K.zero_extend(8))
        yield Instruction("set", w, ("t8",), value, "select", keeps=FLAGS, condition="any", suffix=False)
        return
    value = _written(K.choose(B.low(w), A.low(w)))
    yield Instruction("cmov", w, (f"b{w}", f"t{w}"), value, "select", keeps=FLAGS, condition="any")
    pins = {"a": "rax", "d": "rdx"} | ({"b": "rdx"} if w == 16 else {})
    stem = {16: "cwtd", 32: "cltd", 64: "cqto"}[w]
    yield Instruction(stem, w, (), _written(A.low(w).sar(w - 1), B), "rare", keeps=FLAGS, pins=pins, suffix=False)


def _addresses(w: int) -> Iterator[Instruction]:
    def lea(address: Term, scale: int, cycles: int, displaced: bool) -> Instruction:
        operands = ("M" if displaced else "m", f"d{w}")
        kind = "value" if displaced else ""
        value = _written(address + IMMEDIATE.low(w) if displaced else address)
        more: dict[str, Any] = {"keeps": FLAGS, "immediate": kind, "scale": scale, "latency": (cycles, cycles)}
        return Instruction("lea", w, operands, value, "address", **more)

    x, y = A.low(w), B.low(w)
    for shift in range(4):
        yield lea(x + (y << shift), 1 << shift, 2 if shift else 1, displaced=False)
        yield lea(x + (y << shift), 1 << shift, 2, displaced=True)
        yield lea(x << shift, 1 << shift, 2 if shift else 1, displaced=True)


def _shifts(w: int) -> Iterator[Instruction]:
    x, y, tied, limit = A.low(w), B.low(w), f"t{w}", 63 if w == 64 else 31
    n, cl = IMMEDIATE.low(w), y & limit
    operations: dict[str, Callable[[Term], Term]] = {
        "shl": lambda count: x << count,
        "shr": lambda count: x >> count,
        "sar": x.sar,
        "rol": lambda count: x << (count & w - 1) | x >> (-count & w - 1),
        "ror": lambda count: x >> (count & w - 1) | x << (-count & w - 1),
    }
    for stem, shift in operations.items():
        rotates, r = stem.startswith("ro"), shift(n)
        last_out = {"shl": (x << n - 1).sign, "rol": r.low(1), "ror": r.sign}.get(stem, (x >> n - 1).low(1))
        flags = {"cf": last_out} if rotates else _status(r, cf=last_out)
        keeps = ("zf", "sf", "pf") if rotates else ()
        family = "rotate" if rotates else "shift"
        yield Instruction(stem, w, ("i", tied), _written(r), family, flags, keeps, "count")
        # A count of zero changes no flag, so none can be relied on.
        yield Instruction(stem, w, ("b8", tied), _written(shift(cl)), family, pins={"b": "rcx"}, slots=2)
        if w >= 32 and not rotates:
            operands = (f"b{w}", f"a{w}", f"d{w}")
            yield Instruction(f"{stem}x", w, operands, _written(shift(cl)), family, keeps=FLAGS, needs="bmi2")
    if w < 32:
        return
    value = _written(operations["ror"](n))
    yield Instruction("rorx", w, ("i", f"a{w}", f"d{w}"), value, "rotate", {}, FLAGS, "count", needs="bmi2")
    for source, count, pins in (("i", n, {}), ("c8", C.low(w) & limit, {"c": "rcx"})):
        for stem, r in (("shld", x << count | y >> (-count & limit)), ("shrd", x >> count | y << (-count & limit))):
            more: dict[str, Any] = {"immediate": "" if pins else "count", "pins": pins, "latency": (3, 2), "slots": 4}
            yield Instruction(stem, w, (source, f"b{w}", tied), _written(count.zero.choose(x, r)), "rotate", **more)
    yield Instruction("bswap", w, (tied,), _written(primitive("swapped", x)), "rotate", keeps=FLAGS)


def _products(w: int) -> Iterator[Instruction]:
    x, y = A.low(w), B.low(w)
    more: dict[str, Any] = {"latency": (3, 3), "slots": 2}

    def overflow(x: Term, y: Term, signed: bool = True) -> Flags:
        fits = primitive("shigh", x, y).equals((x * y).sar(w - 1)) if signed else primitive("high", x, y).zero
        return {"cf": ~fits, "of": ~fits}

    low = primitive("product", x, y)
    if w > 8:
        operands, i = (f"b{w}", f"t{w}"), IMMEDIATE.low(w)
        yield Instruction("imul", w, operands, _written(low), "multiply", overflow(x, y), commutes=w >= 32, **more)
        factor, rest = (x, (f"a{w}", f"d{w}")) if w >= 32 else (y, operands)
        value, flags = _written(factor * i), overflow(factor, i)
        yield Instruction("imul", w, ("i", *rest), value, "multiply", flags, immediate="value", **more)
    for stem, high in (("mul", primitive("high", x, y)), ("imul", primitive("shigh", x, y))):
        results = {"rax": _written(high.concat(low))} if w == 8 else {"rax": _written(low), "rdx": _written(high, C)}
        for register, value in results.items():
            pins = {"a": "rax", "d": register} | ({"c": "rdx"} if (w, register) == (16, "rdx") else {})
            family, cycles = ("multiply", 4) if register == "rdx" else ("rare", 3)
            more = {"pins": pins, "clobbers": tuple(results), "latency": (cycles, cycles), "slots": 3}
            yield Instruction(stem, w, (f"b{w}",), value, family, overflow(x, y, stem == "imul"), **more)
    if w >= 32:
        more = {"keeps": FLAGS, "pins": {"a": "rdx"}, "latency": (4, 4), "slots": 3, "needs": "bmi2"}
        value = _written(primitive("high", x, y))
        yield Instruction("mulx", w, (f"b{w}", f"d{w}", f"d{w}"), value, "multiply", **more)


def _divisions(w: int) -> Iterator[Instruction]:
    high = A.bits(8, 8) if w == 8 else C.low(w)  # The upper half of the dividend.
    divisor = B.low(w)
    parts = high, A.low(w), divisor
    for stem, sign in (("div", ""), ("idiv", "s")):
        quotient, rest = primitive(f"{sign}quotient", *parts), primitive(f"{sign}modulus", *parts)
        fault = primitive("sfaults", *parts, width=1) if sign else ~high.below(divisor)
        results = {"rax": _written(quotient), "rdx": _written(rest, C)}
        results = {"rax": _written(rest.concat(quotient))} if w == 8 else results
        for register, value in results.items():
            pins = {"a": "rax", "d": register} | ({"c": "rdx"} if w > 8 else {})
            more: dict[str, Any] = {"pins": pins, "clobbers": tuple(results), "fault": fault, "slots": 24}
            yield Instruction(stem, w, (f"b{w}",), value, "divide", latency=(15, 14) if w == 64 else (12, 12), **more)


def _lookups(w: int) -> Iterator[Instruction]:
    """A load from a constant table. It stands only in a compiler's code, and faults outside its table.

    The engine gets the table's address as the immediate, and the solver gets a definition for each table.
    """
    value, fault = Term(w, "looked_up(i, a)", "a"), Term(1, "(u64)(a >= *(const u64 *)i)", "a")
    yield Instruction("lookup", w, (), value, "lookup", keeps=FLAGS, fault=fault, latency=(5, 4), slots=2, suffix=False)


def _counts(w: int) -> Iterator[Instruction]:
    more: dict[str, Any] = {"latency": (3, 1), "needs": "popcnt"}
    more["flags"] = lambda x: dict.fromkeys(FLAGS, NO) | {"zf": x.zero}
    yield _unary("popcnt", w, w, lambda x: primitive("ones", x), "count", **more)
    for stem, name, needs in (("lzcnt", "leading", "lzcnt"), ("tzcnt", "trailing", "bmi1")):
        more = {"latency": (3, 1), "needs": needs}
        more["flags"] = lambda x, name=name: {"cf": x.zero, "zf": primitive(name, x).zero}
        yield _unary(stem, w, w, lambda x, name=name: primitive(name, x), "count", **more)  # type: ignore[misc]

    # With a source of zero the destination stays, though cores differ on the upper half of a 32-bit one.
    y, operands = B.low(w), (f"b{w}", f"t{w}")
    stays = UNDEFINED.bits(32, 32).concat(A.low(32)) if w == 32 else A
    lowest, highest = primitive("trailing", y), primitive("leading", y) ^ w - 1
    for stem, index in (("bsf", lowest), ("bsr", highest)):
        value = y.zero.choose(stays, _written(index))
        yield Instruction(stem, w, operands, value, "count", {"zf": y.zero}, latency=(3, 2))
    # This is `tzcnt` on a core that has it and `bsf` on any other, so only what they agree on is defined.
    value = (y.zero & ~A.equals(w)).choose(UNDEFINED, _written(lowest))
    yield Instruction("rep bsf", w, operands, value, "count", latency=(3, 1))


def _fields(w: int) -> Iterator[Instruction]:
    x, y, one = A.low(w), B.low(w), constant(1, w)
    operands = (f"b{w}", f"a{w}", f"d{w}")

    def result(r: Term, cf: Term) -> tuple[Term, str, Flags]:
        return _written(r), "field", {"zf": r.zero, "sf": r.sign, "cf": cf, "of": NO}

    def lowest(value: Term, count: Term) -> Term:
        return count.below(w).choose(value & (one << count) - 1, value)

    for stem, r, cf in (("blsi", x & -x, ~x.zero), ("blsr", x & x - 1, x.zero), ("blsmsk", x ^ x - 1, x.zero)):
        yield Instruction(stem, w, (f"a{w}", f"d{w}"), *result(r, cf), needs="bmi1")
    yield Instruction("andn", w, operands, *result(~x & y, NO), needs="bmi1")
    yield Instruction("bzhi", w, operands, *result(lowest(x, y & 255), ~(y & 255).below(w)), needs="bmi2")
    r = lowest((y & 255).below(w).choose(x >> (y & 255), 0), y >> 8 & 255)
    flags = {"zf": r.zero, "cf": NO, "of": NO}
    yield Instruction("bextr", w, operands, _written(r), "field", flags, latency=(2, 1), needs="bmi1")
    for stem, name in (("pdep", "deposit"), ("pext", "gather")):
        value = _written(primitive(name, x, y))
        yield Instruction(stem, w, operands, value, "scatter", keeps=FLAGS, latency=(3, 3), slots=2, needs="bmi2")
    for source, index in ((f"b{w}", y & w - 1), ("i", IMMEDIATE.low(w))):
        bit, flags = one << index, {"cf": (x >> index).low(1)}
        kind = "bit" if source == "i" else ""
        yield Instruction("bt", w, (source, f"a{w}"), None, "compare", flags, ("zf",), kind)
        for stem, r in (("bts", x | bit), ("btr", x & ~bit), ("btc", x ^ bit)):
            yield Instruction(stem, w, (source, f"t{w}"), _written(r), "field", flags, ("zf",), kind, latency=(1, 2))


def _table() -> Iterator[Instruction]:
    # These four are pseudo-instructions. `junk` stands for a register or flags that nothing has defined.
    free: dict[str, Any] = {"latency": (0, 0), "slots": 0, "suffix": False, "keeps": FLAGS}
    yield Instruction("input", 64, (), IMMEDIATE, "none", **free)
    yield Instruction("output", 64, (), A, "none", **free)
    yield Instruction("copy", 64, (), A, "none", **free)
    flags = {name: UNDEFINED.bits(bit, 1) for bit, name in enumerate(FLAGS)}
    yield Instruction("junk", 64, (), UNDEFINED, "none", flags, **free)
    for group, narrowest in (
        (_arithmetic, 8),
        (_moves, 8),
        (_shifts, 8),
        (_products, 8),
        (_divisions, 8),
        (_lookups, 64),
        (_counts, 16),
        (_addresses, 32),
        (_fields, 32),
    ):
        yield from (each for width in SUFFIX if width >= narrowest for each in group(width))


TABLE = tuple(_table())
NAMED = {each.name: each for each in TABLE}
INPUT, OUTPUT, COPY, JUNK = TABLE[:4]
LOOKUP = NAMED["lookup"]

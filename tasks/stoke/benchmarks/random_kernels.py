"""Seeded random kernels to train on: long-winded ways to say what a few instructions can, amid other work.

No idiom has the width at which it would be one of the test programs.
"""

import random
from collections.abc import Callable

COUNT, VALIDATION = 2800, 60
"""A later seed happens to compute a test program. A test shows that none of these does."""


class _Kernel:
    """Each method from `gathered` on takes two values, and returns the name of a new one."""

    def __init__(self, rng: random.Random) -> None:
        self.rng, self.lines = rng, list[str]()
        self.width = rng.choice((32, 32, 64))
        self.type = f"uint{self.width}_t"

    def let(self, value: str) -> str:
        self.lines.append(f"{self.type} v{len(self.lines)} = {value};")
        return f"v{len(self.lines) - 1}"

    def gathered(self, x: str, _: str) -> str:
        """Pack a few fields together, or spread them apart."""
        source = target = 0
        packs, terms = self.rng.random() < 0.5, []
        for _count in range(self.rng.randint(3, 4)):
            size, source = self.rng.randint(1, 3), source + self.rng.randint(1, 4)
            here, there = (source, target) if packs else (target, source)
            terms.append(f"({x} >> {here} & {(1 << size) - 1}) << {there}")
            source, target = source + size, target + size
        return self.let(" | ".join(terms))

    def smeared(self, x: str, _: str) -> str:
        bits, down = self.rng.choice((8, 16)), self.rng.random() < 0.5
        x = self.let(f"{x} & {(1 << bits) - 1}")
        for step in range(bits.bit_length() - 1):
            x = self.let(f"{x} | {x} {'>>' if down else '<<'} {1 << step}")
        return self.let(self.rng.choice([x, f"{x} ^ {x} >> 1"]) if down else f"{x} & {(1 << bits) - 1}")

    def counted(self, x: str, _: str) -> str:
        if self.rng.random() < 0.5:
            return self.let(
                " + ".join(f"({x} >> {bit} & 1)" for bit in self.rng.sample(range(16), self.rng.randint(3, 5)))
            )
        bits = self.rng.choice((8, 16))
        for step, mask in list(zip((1, 2, 4, 8), (0x5555, 0x3333, 0x0F0F, 0xFF), strict=True))[: bits.bit_length() - 1]:
            x = self.let(f"({x} & {mask % (1 << bits)}) + ({x} >> {step} & {mask % (1 << bits)})")
        return x

    def folded(self, x: str, _: str) -> str:
        for step in (8, 4, 2, 1)[self.rng.randrange(3) :]:
            x = self.let(f"{x} ^ {x} >> {step}")
        return self.let(f"{x} & 1")

    def ranked(self, x: str, _: str) -> str:
        """Count the thresholds that a value reaches."""
        step, count = self.rng.choice((1, 1, 2, 4, 8)), self.rng.randint(3, 4)
        x = self.let(f"{x} & {(1 << step * count) - 1}")
        return self.let(" + ".join(f"({x} >= {1 << step * each})" for each in range(count)))

    def looked_up(self, x: str, _: str) -> str:
        rules: list[Callable[[int], int]] = [int.bit_count, int.bit_length, lambda n: (1 << n) - 1, lambda n: n * 17]
        table, size = f"table{len(self.lines)}", self.rng.choice((8, 16))
        self.lines.append(
            f"static const uint16_t {table}[] = {{{', '.join(map(str, map(self.rng.choice(rules), range(size))))}}};"
        )
        return self.let(f"{table}[{x} & {size - 1}]")

    def mixed(self, x: str, y: str) -> str:
        """Say a bitwise or arithmetic operation through the other kind."""
        forms = (
            "({x} | {y}) - ({x} & ~{y})", "({x} ^ {y}) + 2 * ({x} & {y}) - ({x} | {y})", "({x} | ~{y}) - ~{x} + {y}",
            "({x} & ~{y}) - (~{x} & {y})", "2 * ({x} | {y}) - ({x} ^ {y}) + ~{y}", "(({x} | {y}) + ({x} & {y})) ^ {x}",
        )  # fmt: skip
        return self.let(self.rng.choice(forms).format(x=x, y=y))

    def selected(self, x: str, y: str) -> str:
        limit, top = self.rng.choice((9, 63, 200, 255, 4095)), self.width - 1
        forms = (
            f"{x} - (({x} - {limit}) & -({self.type})({x} > {limit}))",
            f"({x} + {y}) | -({self.type})((({x} & {y}) | (({x} | {y}) & ~({x} + {y}))) >> {top})",
            f"({x} | -{x}) >> {top} << {self.rng.randint(1, 5)}",
            f"({x} - {y}) & (((~{x} & {y}) | (~({x} ^ {y}) & ({x} - {y}))) >> {top}) - 1",
        )
        return self.let(self.rng.choice(forms))

    def replicated(self, x: str, _: str) -> str:
        bits = self.rng.choice((3, 4, 5))
        x = self.let(f"{x} >> {self.rng.randrange(8)} & {(1 << bits) - 1}")
        return self.let(" ^ ".join(f"{x} << {each}" for each in range(0, 5 * bits + 1, bits + self.rng.randrange(2))))

    def other(self, x: str, y: str) -> str:
        """Do something that is as short as it can be."""
        constant, shift = self.rng.randrange(3, 1 << 20) | 1, self.rng.randint(3, 17)
        forms = (f"{x} * {constant}", f"{x} ^ {x} >> {shift}", f"{x} + {y}", f"({x} ^ {constant}) - {y}")
        return self.let(self.rng.choice((*forms, f"{x} << {shift} | {x} >> {self.width - shift}", f"{x} ^ {y} * 5")))


def source(seed: int) -> str:
    """Return the C of `generated_SEED`. Any change to the order of the random draws changes it."""
    rng = random.Random(seed)
    k = _Kernel(rng)
    idioms = (k.gathered, k.smeared, k.counted, k.folded, k.ranked, k.looked_up, k.mixed, k.selected, k.replicated)
    values, results = ["x", "y"], []
    for _ in range(rng.randint(1, 2)):
        values += [k.other(*rng.sample(values, 2)) for _ in range(rng.randint(0, 2))]
        results.append(rng.choice(idioms)(values[-1], rng.choice(values[:-1])))
        results.append(k.other(results.pop(), rng.choice(values)))
    result = k.other(results[0], results[-1]) if results[1:] and rng.random() < 0.3 else " + ".join(results)
    body = "".join(f"    {line}\n" for line in (*k.lines, f"return {result};"))
    return f"#include <stdint.h>\n{k.type} generated_{seed}({k.type} x, {k.type} y) {{\n{body}}}\n"

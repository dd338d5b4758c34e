"""Orders a RISC-V object's functions so that more calls are within 2 KB, where the linker makes them two bytes."""

import itertools
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import replace

from supersonic_tasks.common.binary import objects, relocatable
from supersonic_tasks.common.binary.relocatable import Relocatable, Section

REACH = 2046
_CALLS, _RELAXED_BYTES = (18, 19), 4
"""A call is eight bytes in an object, and the linker makes nearly all of them at most four."""


def linked_size(file: Relocatable, section: Section) -> int:
    calls = sum(each.kind in _CALLS for each in section.relocations) if file.machine == objects.RISCV else 0
    return section.size - _RELAXED_BYTES * calls


def ordered(file: Relocatable) -> Relocatable:
    """Join chains of functions, the most closely tied first. The first function stays first."""
    if file.machine != objects.RISCV:
        return file
    code = [each for each in file.sections if each.flags & relocatable.EXECUTE and each.has_own_name][1:]
    sizes, numbers = {each: linked_size(file, each) for each in code}, {each: at for at, each in enumerate(code)}
    calls = defaultdict[Section, list[tuple[float, Section]]](list)
    ties = Counter[tuple[int, int]]()
    for caller in code:
        for offset, kind, symbol, _ in caller.relocations:
            # Outlined code is called through another register, for which there is no short form.
            if kind in _CALLS and (to := symbol.section) and to in sizes and "OUTLINED_FUNCTION" not in symbol.name:
                calls[caller].append((offset * sizes[caller] / caller.size, to))
                ties[min(numbers[caller], numbers[to]), max(numbers[caller], numbers[to])] += 1

    def near_calls(chain: Sequence[Section]) -> int:
        starts = dict(zip(chain, itertools.accumulate(map(sizes.__getitem__, chain), initial=0), strict=False))
        return sum(
            abs(starts[each] + offset - starts[to]) < REACH
            for each in chain
            for offset, to in calls[each]
            if to in starts
        )

    def end(chain: Sequence[Section]) -> list[Section]:
        """Return the functions at a chain's start that a call from before it can reach."""
        before = itertools.accumulate(map(sizes.__getitem__, chain), initial=0)
        return [each for each, _ in zip(chain, itertools.takewhile(REACH.__gt__, before), strict=False)]

    def gain(left: Sequence[Section], right: Sequence[Section]) -> int:
        left, right = end(left[::-1])[::-1], end(right)
        return near_calls([*left, *right]) - near_calls(left) - near_calls(right)

    chains = {each: [each] for each in code}
    for one, other in sorted(ties, key=lambda pair: -ties[pair] / (sizes[code[pair[0]]] + sizes[code[pair[1]]] + 64)):
        if (first := chains[code[one]]) is not (second := chains[code[other]]):
            ways = [(a, b) for x, y in ((first, second), (second, first)) for a in (x, x[::-1]) for b in (y, y[::-1])]
            if gain(*(best := max(ways, key=lambda way: gain(*way)))) > 0:
                chains |= dict.fromkeys(joined := [*best[0], *best[1]], joined)
    order = (member for each in code if chains[each][0] is each for member in chains[each])
    return replace(file, sections=[next(order) if each in sizes else each for each in file.sections])

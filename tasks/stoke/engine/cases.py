"""Draws test inputs: random values and the edge values where bit tricks break, with zeros or garbage above them."""

from collections.abc import Callable, Sequence

import numpy as np
from numpy.typing import NDArray

from supersonic_tasks.stoke.engine.binding import Columns
from supersonic_tasks.stoke.x86.graph import Graph, Port, signed

COUNT = 4096
# 1 and -1 are listed twice, so that they are drawn twice as often.
_SMALL = (0, 1, 1, -1, -1, 2, -2, 3, 4, 7, 8, 15, 16, 31, 32, 33, 63, 64)
_MASKS = (0xFF, 0xFFFF, 0x7FFFFFFF, 1 << 31, 0xFFFFFFFF, 1 << 32, -(1 << 63), 0x0101010101010101, 0x5555555555555555)


def constants(graphs: Sequence[Graph]) -> tuple[int, ...]:
    """Return the constants that bit tricks commonly use, and then the graphs' own immediates."""
    own = {node.immediate for graph in graphs for node in graph.nodes if node.instruction.immediate}
    own |= {len(node.table) - 1 for graph in graphs for node in graph.nodes if node.table}
    return tuple(signed(each, 64) for each in (*_SMALL, *_MASKS, *sorted(own)))


def draw(inputs: Sequence[Port], known: Sequence[int], rng: np.random.Generator, count: int = COUNT) -> Columns:
    """Draw `count` test cases, some of whose values lie around the `known` constants."""

    def noise() -> Columns:
        return rng.integers(0, 1 << 64, count, np.uint64)

    rows: list[Columns] = []
    for port in inputs:
        ones = np.uint64((1 << port.width) - 1)
        near = rng.integers(-1, 2, count).astype(np.uint64)
        shifts = rng.integers(0, port.width, (2, count), np.uint64)
        kinds = [
            *(noise() for _ in range(4)),
            (noise() & ones) >> shifts[0],  # Leading zeros.
            noise() << shifts[0],  # Trailing zeros.
            ~((noise() & ones) >> shifts[0]),  # Leading ones.
            noise() & noise() & noise(),  # Few bits set.
            noise() | noise() | noise(),  # Most bits set.
            (np.uint64(1) << shifts[0]) + near,  # Around a power of two.
            ones >> shifts[0] << shifts[1],  # One run of ones.
            (noise() & ones) >> shifts[0] | np.uint64(1) << shifts[1],
            rng.integers(-3, 66, count).astype(np.uint64),
            rng.choice(np.array(known, np.int64), count).astype(np.uint64) + near,
            rng.choice(np.array([0, 0, ones, 1, ones >> 1, ~(ones >> 1)], np.uint64), count),
            *(each + near * (noise() & 1) for each in rows * 2),  # Around an earlier input.
        ]
        rows.append(np.array(kinds)[rng.integers(len(kinds), size=count), np.arange(count)])
    clean = rng.random(count) < 0.4  # Whether a case's upper bits are mostly zero, or mostly garbage.
    uppers = [np.where(clean ^ (rng.random(count) < 0.2), 0, noise()) for _ in inputs]
    return np.array([*map(_as_register, inputs, rows, uppers), noise()], np.uint64)


def admitted(
    inputs: Sequence[Port], known: Sequence[int], admits: Callable[[Columns], NDArray[np.bool_]], seeds: Columns
) -> Columns:
    """Return up to `COUNT` cases that meet the precondition `admits`, starting with `seeds`.

    If few random cases meet it, mutations of those already found are tried too.
    """
    rng = np.random.default_rng(0)
    found = seeds
    for _ in range(24):
        fresh = draw(inputs, known, rng)
        if found.size and not admits(fresh).mean() > 0.1:
            others = found[:, rng.integers(found.shape[1], size=COUNT)]
            flips = np.uint64(1) << rng.integers(0, 64, others.shape, np.uint64)
            near = np.where(rng.random(others.shape) < 0.3, fresh, others ^ flips * (rng.random(others.shape) < 0.6))
            fresh = np.hstack([fresh, [*map(_as_register, inputs, near, near), fresh[-1]]])
        found = np.hstack([found, fresh[:, admits(fresh)]])
        if found.shape[1] >= COUNT:
            break
    return found[:, :COUNT]


def _as_register(port: Port, values: Columns, upper: Columns) -> Columns:
    """Return the whole register as a caller may pass it: the value, any extension, and `upper` in the other bits."""
    ones = np.uint64((1 << port.width) - 1)
    values = values & ones
    if port.extension == "signed":
        sign = np.uint64(1 << port.width - 1)
        values = (values ^ sign) - sign
    defined = np.uint64(0xFFFFFFFF) if port.extension else ones
    return values & defined | upper & ~defined

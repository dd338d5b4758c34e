"""Random inputs for a program. The same shapes and types always get the same values."""

import itertools
from collections.abc import Collection, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

Tensors = Collection[tuple[Sequence[int], str]]
"""The shape and the element type of each tensor."""
WIDE_FLOATS, WIDE_INTEGERS = 8, 3
"""The largest magnitudes in `wide` inputs. Integers of one byte are not limited."""


def plain(tensors: Tensors, signed: bool, limits: Sequence[int] = ()) -> list[NDArray[Any]]:
    """Return small values for ordinary runs.

    With `signed`, floats have both signs, and integers that may be indices are 0 or 1. Without it, every value is
    positive, and so safe for a root, a logarithm or a division. An integer tensor that has a limit above 0 is known
    to index a table of that size, and gets values from all of it.
    """
    rng, arrays = np.random.default_rng(0), []
    float_low, float_range, integer_low = (-1.0, 2.0, 0) if signed else (0.1, 1.0, 1)
    for (shape, kind), limit in itertools.zip_longest(tensors, limits):
        if np.dtype(kind).kind == "f":
            array = rng.random(shape, np.float32) * np.float32(float_range) + np.float32(float_low)
        else:
            most = 2 if kind == "bool" else np.iinfo(kind).max
            is_byte = np.dtype(kind).itemsize == 1 and kind != "bool"
            array = rng.integers(integer_low, max(2, min(limit or (100 if is_byte else 2), most)), shape)
        arrays.append(np.asarray(array, kind))
    return arrays


def wide(tensors: Tensors, integers: bool) -> list[NDArray[Any]]:
    """Return values for edge cases: they reach the limits of a clip, and have ties to break and halves to round.

    With `integers`, the integers may be negative too, and are never zero. Otherwise they are those of `plain`, which
    are valid as any index.
    """
    rng, arrays = np.random.default_rng(1), []
    for (shape, kind), usual in zip(tensors, plain(tensors, signed=True), strict=True):
        array: Any = usual
        if usual.dtype.kind == "f":
            array = rng.uniform(-WIDE_FLOATS, WIDE_FLOATS, shape)
            array = np.where(rng.random(shape) < 0.5, array, np.ceil(2 * array) / 2)
        elif integers and usual.dtype.kind in "iu" and usual.itemsize == 1:
            array = rng.integers(1, 256, shape).astype(kind)
        elif integers and usual.dtype.kind == "i":
            array = rng.integers(1, WIDE_INTEGERS + 1, shape) * rng.choice([-1, 1], shape)
        arrays.append(np.asarray(array, kind))
    return arrays

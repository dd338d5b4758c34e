"""The instructions that multiply several narrow numbers into each 32-bit lane of a sum, and their weights' layout.

None of them saturates. AVX2's own instruction for bytes would, so without VNNI the operands are widened to 16 bits.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from tvm import tirx

from supersonic_tasks.tvm.kernels.code import BYTE, WORD, Memory, splat, vector_of
from supersonic_tasks.tvm.kernels.operations import CENTRED, FLOAT, SHIFTED
from supersonic_tasks.tvm.kernels.schedule import PAIRS, VNNI, Schedule

OPERAND_TYPES = {"": FLOAT, PAIRS: "int16", VNNI: BYTE}
"""How each instruction has its left operand in memory."""
_MOST_TERMS = (2**31 - 1) // 255**2
"""A longer sum might not fit 32 bits."""
_PAIRS = {4: "sse2.pmadd.wd", 8: "avx2.pmadd.wd", 16: "avx512.pmaddw.d.512"}


def kind_of(weights: NDArray[Any]) -> str:
    """Return how weights, whose last axis is that of the columns, fit signed bytes. Return "" if they do not."""
    matrix = weights.reshape(-1, weights.shape[-1])
    low, high = matrix.min(0), matrix.max(0)
    if (
        len(matrix) > _MOST_TERMS
        or not ((high - low <= 255) & (abs(low) <= 255) & (high <= 255)).all()
        or (matrix != np.rint(matrix)).any()
    ):
        return ""
    return CENTRED if low.min() >= -128 and high.max() <= 127 else SHIFTED


def word(left: Memory, at: Any, schedule: Schedule) -> Any:
    """Return the numbers of one step of a sum, in every lane."""
    value = tirx.reinterpret(WORD, left.read(at, schedule.group)) if schedule.dot else left.read(at)
    return splat(value, schedule.lanes)


def multiply_add(schedule: Schedule, total: Any, left: Any, right: Any) -> Any:
    lanes = schedule.lanes
    if not schedule.dot:
        return left * right + total
    sums, count = vector_of(WORD, lanes), lanes * schedule.group
    if schedule.dot == PAIRS:
        pairs = (tirx.reinterpret(vector_of("int16", count), each) for each in (left, right))
        return total + tirx.call_llvm_pure_intrin(sums, f"llvm.x86.{_PAIRS[lanes]}", *pairs)
    operands = tirx.reinterpret(vector_of(BYTE, count), left), tirx.reinterpret(vector_of("int8", count), right)
    return tirx.call_llvm_pure_intrin(sums, f"llvm.x86.avx512.vpdpbusd.{32 * lanes}", total, *operands)


def words(runs: NDArray[Any], schedule: Schedule) -> tuple[NDArray[Any], NDArray[Any]]:
    """Put whole numbers, given as (matrices, runs, length, columns), into the words of (matrices, depth, columns).

    Each run is filled up with zeros. For bytes, also return each column's sum, and the shift that made it fit them.
    """
    (count, _, length, columns), group, numbers = runs.shape, schedule.group, runs.astype(np.int16)
    corrections = np.zeros(0, WORD)
    if schedule.dot == VNNI:
        shifts = np.maximum(numbers.max((1, 2)) - 127, 0) + np.minimum(numbers.min((1, 2)) + 128, 0)
        corrections = np.stack([numbers.sum((1, 2), WORD), shifts], dtype=WORD).ravel()
        numbers = (numbers - shifts[:, None, None]).astype(np.int8)
    filled = np.pad(numbers, [(0, 0), (0, 0), (0, -length % group), (0, 0)]).reshape(count, -1, group, columns)
    return np.ascontiguousarray(filled.swapaxes(2, 3)).view(WORD)[..., 0], corrections

"""Makes a kernel from an operation and its schedules: its TIR function, and its weights as that function reads them.

An operation whose sizes have ranges has a schedule for each of a few points. At run time it uses that of the largest
point which it has reached, so a register tile always fits.
"""

import contextlib
import functools
import itertools
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray
from tvm import tirx

from supersonic_tasks.tvm.kernels import (
    contraction,
    copies,
    dots,
    levels,
    normalisations,
    operations,
    products,
    recurrences,
    sizes,
    windows,
    winograd,
)
from supersonic_tasks.tvm.kernels.code import Code, as_word
from supersonic_tasks.tvm.kernels.elementwise import Output
from supersonic_tasks.tvm.kernels.operations import Convolution, Operation, Recurrence, Window, extents, mapped
from supersonic_tasks.tvm.kernels.schedule import PATCHES, Schedule

Tensors = Sequence[tuple[Sequence[Any], str]]
"""The shape and the type of each argument."""
_WRITERS: dict[type, Callable[..., None]] = {
    Convolution: products.direct,
    operations.Product: products.product,
    Window: windows.slide,
    operations.Normalisation: normalisations.normalise,
    operations.Reduction: normalisations.reduce,
    operations.Copy: copies.copy,
    operations.Selection: copies.select,
    operations.Join: copies.join,
    operations.Calibration: levels.calibrate,
    Recurrence: recurrences.recur,
}


@functools.cache
def at_points(operation: Operation) -> list[Operation]:
    """Return the operation at each of its points, the smallest first."""
    found: list[Any] = []
    mapped(operation, found.append)
    if found and isinstance(operation, Convolution | operations.Product | Recurrence) and operation.weights:
        operation = replace(operation, shared=True)
    if isinstance(operation, operations.Product):  # A stride that is 1 at one point only must not look adjacent there.
        left, right = (
            tuple(n if isinstance(n, int) else sizes.most(n, 2) for n in each)
            for each in (operation.left, operation.right)
        )
        operation = replace(operation, left=left, right=right)
    points = sizes.points(sizes.symbols(found))
    return list(dict.fromkeys(mapped(operation, functools.partial(sizes.at, point=each)) for each in points))


def function(operation: Operation, schedules: Sequence[Schedule], tensors: Tensors, names: Sequence[Any] = ()) -> Any:
    """Return the kernel's function. Its first parameters are the values of the symbols in `names`."""
    code = Code()
    numbers = {each: code.number(str(each)) for each in names}
    arguments = [code.tensor([sizes.to_tir(size, numbers.get) for size in shape], kind) for shape, kind in tensors]
    known = functools.cache(lambda size: code.let(as_word(sizes.to_tir(size, numbers.get))))
    running, count = mapped(operation, known), len(tensors) - 1 - len(operations.operands(operation))
    output = Output(arguments[-1], running.steps, arguments[count:-1])
    runs = itertools.groupby(zip(schedules, at_points(operation), strict=True), lambda each: each[0])
    versions = [next(alike) for _, alike in runs][::-1]
    reached = [_reached(extents(running), extents(each)) for _, each in versions[:-1]]
    for number, (schedule, _) in enumerate(versions):
        conditions = [*map(tirx.Not, reached[:number]), *reached[number : number + 1]]
        with code.when(tirx.all(*conditions)) if conditions else contextlib.nullcontext():
            _writer(operation, schedule)(running, schedule, arguments[:count], output)
    return code.function()


def _reached(running: Sequence[Any], least: Sequence[int]) -> Any:
    return tirx.all(*(tirx.const(need, "int32") <= size for size, need in zip(running, least, strict=True)))


def _writer(operation: Operation, schedule: Schedule) -> Callable[..., None]:
    if schedule.winograd:
        return winograd.convolve
    return products.patches if schedule.algorithm == PATCHES else _WRITERS[type(operation)]


def packed(operation: Operation, schedule: Schedule, weights: NDArray[np.float32]) -> NDArray[Any]:
    if isinstance(operation, Window):
        return weights.ravel()
    if schedule.winograd:
        return winograd.packed(weights, schedule)
    depth = operation.columns if isinstance(operation, Recurrence) else operation.depth
    if not schedule.dot:
        return contraction.packed(weights.reshape(-1, depth, weights.shape[-1]), schedule)
    run = operation.run if isinstance(operation, Convolution) and schedule.algorithm != PATCHES else depth
    words, corrections = dots.words(weights.reshape(-1, depth // run, run, weights.shape[-1]), schedule)
    return np.append(contraction.packed(words, schedule), corrections)

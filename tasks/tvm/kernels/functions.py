"""Makes a kernel from an operation and a schedule: its TIR function, and its weights as that function reads them."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from supersonic_tasks.tvm.kernels import contraction, copies, normalisations, products, windows, winograd
from supersonic_tasks.tvm.kernels.code import Code
from supersonic_tasks.tvm.kernels.elementwise import Output
from supersonic_tasks.tvm.kernels.operations import (
    Convolution,
    Copy,
    Normalisation,
    Operation,
    Product,
    Selection,
    Sizes,
    Window,
    operands,
)
from supersonic_tasks.tvm.kernels.schedule import PATCHES, Schedule

_WRITERS: dict[type, Callable[..., None]] = {
    Convolution: products.direct,
    Product: products.product,
    Window: windows.slide,
    Normalisation: normalisations.normalise,
    Copy: copies.copy,
    Selection: copies.select,
}


def function(operation: Operation, schedule: Schedule, shapes: Sequence[Sizes]) -> Any:
    """Return the kernel's function, for arguments of these shapes."""
    code, count = Code(shapes), len(shapes) - 1 - len(operands(operation))
    output = Output(code.arguments[-1], operation.steps, code.arguments[count:-1])
    writer = _WRITERS[type(operation)]
    if schedule.winograd:
        writer = winograd.convolve
    elif schedule.algorithm == PATCHES:
        writer = products.patches
    writer(operation, schedule, code.arguments[:count], output)
    return code.function()


def packed(operation: Operation, schedule: Schedule, weights: NDArray[np.float32]) -> NDArray[np.float32]:
    if isinstance(operation, Window):
        return weights.ravel()
    if schedule.winograd:
        return winograd.packed(weights, schedule)
    return contraction.packed(weights.reshape(-1, operation.depth, weights.shape[-1]), schedule)

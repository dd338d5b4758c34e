"""Describes how a program's outputs differ from the expected ones."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from supersonic_tasks.common.tolerance import Tolerance

INPUTS, EXPECTED = "inputs.npz", "expected.npz"
"""The files in the folder of one case of a model."""
_ROUNDING_EPSILONS = 8


def stored(archive: Path) -> list[NDArray[Any]]:
    return list(np.load(archive).values())


def from_onnx_runtime(outputs: Sequence[NDArray[Any]], case: Path, floats: bool) -> str:
    """Describe how a model's outputs are not those that ONNX Runtime gave in a case, or return "" if they are."""
    expected = stored(case / EXPECTED)
    if len(outputs) != len(expected):
        return f"it gives {len(outputs)} outputs for {len(expected)}"
    found = (difference(*each, Tolerance(floats, jumps=False), scale=1) for each in zip(outputs, expected, strict=True))
    return next(filter(None, found), "")


def difference(output: NDArray[Any], expected: NDArray[Any], tolerance: Tolerance, scale: float = 0) -> str:
    """Describe how an output's shape, type or values are wrong, or return "" if they are right.

    An error as small as the rounding of values of size `scale` is allowed, however small the output is. Two runtimes
    differ by that much in a sum that cancels, or in the sigmoid of a very negative number.
    """
    if output.shape != expected.shape:
        return f"an output has the shape {output.shape} for {expected.shape}"
    if output.dtype != expected.dtype:
        return f"an output has the type {output.dtype} for {expected.dtype}"
    if scale and expected.dtype.kind == "f":
        with np.errstate(invalid="ignore", over="ignore"):
            negligible = np.abs(output - expected) <= _ROUNDING_EPSILONS * np.finfo(expected.dtype).eps * scale
        output = np.where(negligible, expected, output)
    return tolerance.difference(np.atleast_1d(output), np.atleast_1d(expected))

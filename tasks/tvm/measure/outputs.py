"""Describes how a program's outputs differ from the expected ones."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import astuple, dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from supersonic_tasks.common.tolerance import Tolerance

INPUTS, EXPECTED = "inputs.npz", "expected.npz"
"""The files in the folder of one case of a model."""
Arrays = Sequence[NDArray[Any]]
_ROUNDING_EPSILONS = 8


def stored(archive: Path) -> list[NDArray[Any]]:
    return list(np.load(archive).values())


@dataclass(frozen=True)
class Error:
    """How far some floats are, or may be, from the expected ones."""

    largest: float = 0.0
    """That of the worst value, over its magnitude plus the mean magnitude of its output."""
    mean: float = math.inf
    """The mean error of the worst output, over its mean magnitude. It tells a few stray values from a wrong output."""

    @classmethod
    def worst(cls, errors: Iterable["Error"]) -> "Error":
        return cls(*map(max, zip((0.0, 0.0), *map(astuple, errors), strict=True)))

    def __str__(self) -> str:
        return f"{self.largest:.2g}" + f" ({self.mean:.2g} on average)" * (self.mean < math.inf)


def from_onnx_runtime(outputs: Arrays, expected: Arrays, floats: bool, allowed: Error) -> str:
    """Describe how a model's outputs are not those that ONNX Runtime gave, or return "" if they are."""
    if len(outputs) != len(expected):
        return f"it gives {len(outputs)} outputs for {len(expected)}"
    tolerance = Tolerance(floats, jumps=False, relative=allowed.largest)
    for each in filter(None, (difference(*each, tolerance, scale=1) for each in zip(outputs, expected, strict=True))):
        return each
    is_far = allowed.mean < math.inf and (found := error(outputs, expected)).mean > allowed.mean
    return f"its error is {found}" if is_far else ""


def error(outputs: Arrays, expected: Arrays) -> Error:
    """Measure the finite floats among some outputs."""
    errors = []
    for ours, theirs in zip(outputs, expected, strict=True):
        if theirs.dtype.kind == "f" and ours.shape == theirs.shape and theirs.size:
            with np.errstate(all="ignore"):
                size, apart = np.abs(theirs, dtype=np.result_type(theirs, np.float32)), np.abs(ours - theirs)
                is_counted = np.isfinite(apart) & (apart > _ROUNDING_EPSILONS * np.finfo(theirs.dtype).eps)
                typical, apart = np.mean(size, where=np.isfinite(size)), np.where(is_counted, apart, 0)
                if typical > 0:
                    errors.append(Error(float(np.nanmax(apart / (size + typical))), float(apart.mean() / typical)))
    return Error.worst(errors)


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

"""Compares a schedule's output with the unscheduled one's, allowing for rounding.

Fused multiply-adds and reordered sums round differently.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

RELATIVE = {2: 1e-2, 4: 1e-4, 8: 1e-10}
"""The allowed error by a float's size in bytes, as a share of the value's magnitude plus the mean magnitude."""
LEVELS = 2
"""An integer output that is computed from floats may always be off by this much."""
OUTLIERS = 1e-4
"""The share of points that may be out of tolerance if `Tolerance.jumps` is set."""


@dataclass(frozen=True)
class Tolerance:
    """How far an output may lie from the expected one."""

    floats: bool
    """Whether the pipeline computes in floating point. If not, its output must be equal."""
    jumps: bool
    """Whether it compares or truncates floats, so that a rare point may be far off."""
    relative: float = 0.0
    """The allowed error, if it is not that of `RELATIVE`."""

    def difference(self, ours: NDArray[Any], expected: NDArray[Any]) -> str:
        """Describe how an output differs from the expected one, or return "" if it is within tolerance."""
        unequal = ours != expected
        if not unequal.any():
            return ""
        wrong = unequal
        if self.floats and ours.dtype.kind != "b":
            one, other = (
                each.astype(np.result_type(each, np.float32), order="K", copy=False) for each in (ours, expected)
            )
            with np.errstate(invalid="ignore", over="ignore"):
                size = np.abs(other)
                typical = np.mean(size) if np.isfinite(np.mean(size)) else np.nan_to_num(size, posinf=0).mean()
                allowed = (self.relative or RELATIVE[ours.itemsize if ours.dtype.kind == "f" else 4]) * (size + typical)
                near = np.abs(one - other) <= (allowed if ours.dtype.kind == "f" else np.maximum(allowed, LEVELS))
            wrong = unequal & ~(near & np.isfinite(other)) & ~(np.isnan(one) & np.isnan(other))
        count = int(np.count_nonzero(wrong))
        allowed_outliers = OUTLIERS * ours.size if self.jumps else 0
        if count <= allowed_outliers:
            return ""
        place = tuple(map(int, np.unravel_index(np.argmax(wrong), wrong.shape)))
        return f"{count} values differ: at {place} it gives {ours[place]} for {expected[place]}"

"""How far a schedule's output may lie from the plain one's. Fused multiplies and reordered sums round differently."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

RELATIVE = {2: 1e-2, 4: 1e-4, 8: 1e-10}
"""By a float's bytes: of the value, plus the same of the mean magnitude."""
LEVELS = 2
OUTLIERS = 1e-4


@dataclass(frozen=True)
class Tolerance:
    floats: bool
    """The pipeline computes in floating point. If not, its output must be equal."""
    jumps: bool
    """It compares or truncates floats, so a rare point may be far off."""

    def difference(self, ours: NDArray[Any], expected: NDArray[Any]) -> str:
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
                allowed = RELATIVE[ours.itemsize if ours.dtype.kind == "f" else 4] * (size + typical)
                near = np.abs(one - other) <= (allowed if ours.dtype.kind == "f" else np.maximum(allowed, LEVELS))
            wrong = unequal & ~(near & np.isfinite(other)) & ~(np.isnan(one) & np.isnan(other))
        count = int(np.count_nonzero(wrong))
        if count <= OUTLIERS * ours.size * self.jumps:
            return ""
        place = tuple(map(int, np.unravel_index(np.argmax(wrong), wrong.shape)))
        return f"{count} values differ: at {place} it gives {ours[place]} for {expected[place]}"

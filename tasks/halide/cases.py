"""Test cases of a pipeline, as the folders that runner.c reads: random inputs, and the outputs that are expected."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from supersonic_tasks.common.tolerance import Tolerance
from supersonic_tasks.halide import ports
from supersonic_tasks.halide.ports import Port

ESTIMATED, ODD = "the estimated size", "an odd size"
_TYPE_CODES = {"i": 0, "u": 1, "b": 1, "f": 2}


@dataclass(frozen=True)
class Case:
    folder: Path

    def write(self, sized: Sequence[Port]) -> None:
        """Write the inputs. The expected outputs are then what the plain schedule writes into the same folder."""
        self.folder.mkdir(exist_ok=True)
        ports.save(self.folder, sized)
        rng, lines = np.random.default_rng(0), [str(len(sized))]
        for number, port in enumerate(sized):
            kind, (strides, size) = np.dtype(port.type), _layout(port)
            bits = 1 if kind.kind == "b" else 8 * kind.itemsize
            dimensions = [each for triple in zip(port.mins, port.extents, strides, strict=True) for each in triple]
            words = port.kind, size * kind.itemsize, _TYPE_CODES[kind.kind], bits, len(strides), *dimensions
            lines.append(" ".join(map(str, words)))
            if port.kind != "output":
                values = _noise(kind, size, rng) if port.kind == "input" else np.array(port.value)
                values.astype(kind).tofile(self.folder / f"{number}.raw")
        (self.folder / "arguments").write_text("\n".join(lines))

    def difference(self, outputs: Path, tolerance: Tolerance) -> str:
        """Describe how the outputs in a folder are wrong, or return "" if they are right."""
        for number, port in enumerate(ports.load(self.folder)):
            if port.kind == "output":
                ours, expected = (_array(each / f"{number}.raw", port) for each in (outputs, self.folder))
                if wrong := tolerance.difference(ours, expected):
                    return f"at {self.folder.name}, {wrong}"
        return ""


def _layout(port: Port) -> tuple[list[int], int]:
    """Return the strides that the pipeline requires of a buffer, or else dense ones, and its count of elements."""
    fixed_strides = [stride for _, _, stride in port.fixed]
    strides, size = [0] * len(port.extents), 1
    for d in sorted(range(len(strides)), key=lambda d: fixed_strides[d] or np.inf):
        strides[d] = fixed_strides[d] or size
        size = max(size, strides[d] * port.extents[d])
    return strides, size


def _array(file: Path, port: Port) -> NDArray[Any]:
    kind = np.dtype(port.type)
    strides = [each * kind.itemsize for each in _layout(port)[0]]
    return np.ndarray(port.extents, kind, np.memmap(file, mode="r"), 0, strides)


def _noise(kind: np.dtype[Any], size: int, rng: np.random.Generator) -> NDArray[Any]:
    """Floats are below 1. Integers of 8 or 16 bits use all their bits. Wider ones are below 256, lest sums overflow."""
    if kind.kind == "f":
        return rng.random(size, np.float32)
    return rng.integers(2 if kind.kind == "b" else 1 << 16 if kind.itemsize == 2 else 256, size=size)

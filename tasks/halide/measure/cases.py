"""Test cases of a pipeline, as the folders that runner.c reads: random inputs, and the outputs that are expected."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from supersonic_tasks.common.tolerance import Tolerance
from supersonic_tasks.halide.pipeline import ports
from supersonic_tasks.halide.pipeline.ports import Port

ESTIMATED, ODD = "the estimated size", "an odd size"
SMALL = {"one point": (1, 1, 1), "a tiny size": (5, 3, 2), "a few rows": (301, 2, 5), "a few columns": (3, 75, 5)}
"""The most extent of the first two dimensions in each small case, and then of all others."""
LONG_EXTENT = 32
"""A dimension of at least this extent is made odd for the second check."""
ONE_BLOCK = 128
"""Up to this extent it grows for that, since a schedule may rightly take the whole of it in one block of vectors."""
SAMPLE_VALUES = 100_000
"""A smaller output is too small to have a typical magnitude. It is judged along with so many values of the largest."""
_TYPE_CODES = {"i": 0, "u": 1, "b": 1, "f": 2}


@dataclass(frozen=True)
class Case:
    folder: Path

    def write(self, sized: Sequence[Port], images: bool = True) -> None:
        """Write the inputs. The expected outputs are then what a program writes into the same folder."""
        self.folder.mkdir(exist_ok=True)
        ports.save(self.folder, sized)
        rng, lines = np.random.default_rng(0), [str(len(sized))]
        for number, port in enumerate(sized):
            kind, (strides, size) = np.dtype(port.type), _layout(port)
            bits = 1 if kind.kind == "b" else 8 * kind.itemsize
            dimensions = [each for triple in zip(port.mins, port.extents, strides, strict=True) for each in triple]
            words = port.kind, size * kind.itemsize, _TYPE_CODES[kind.kind], bits, len(strides), *dimensions
            lines.append(" ".join(map(str, words)))
            if port.kind == "scalar" or (port.kind == "input" and images):
                values = _noise(kind, size, rng) if port.kind == "input" else np.array(port.value)
                values.astype(kind).tofile(self.folder / f"{number}.raw")
        (self.folder / "arguments").write_text("\n".join(lines))

    def difference(self, outputs: Path, tolerance: Tolerance) -> str:
        """Describe how the outputs in a folder are wrong, or return "" if they are right."""
        for number, port in enumerate(ports.load(self.folder)):
            if port.kind == "output":
                ours, expected = (_array(each / f"{number}.raw", port) for each in (outputs, self.folder))
                if tolerance.floats and self.folder.name != ESTIMATED and ours.size < SAMPLE_VALUES:
                    largest = self.folder.with_name(ESTIMATED)
                    sample = np.resize(_array(largest / f"{number}.raw", ports.load(largest)[number]), SAMPLE_VALUES)
                    ours, expected = np.append(ours, sample), np.append(expected, sample)
                if wrong := tolerance.difference(ours, expected):
                    return f"at {self.folder.name}, {wrong}"
        return ""


def odd(estimated: Sequence[Port]) -> Iterator[list[Port]]:
    """Yield ports to try in turn, with outputs that no vector or tile divides."""
    return _resized(estimated, lambda _, n: n if n < LONG_EXTENT else n + (3 + n % 2) * (-1 if n > ONE_BLOCK else 1))


def small(estimated: Sequence[Port], most: Sequence[int]) -> Iterator[list[Port]]:
    return _resized(estimated, lambda d, n: min(n, most[min(d, 2)]))


def switched(estimated: Sequence[Port], name: str, value: float) -> Iterator[list[Port]]:
    """Yield ports with another value of a scalar. An input that is then not read stays tiny."""
    changed = [replace(each, value=value) if each.name == name else each for each in estimated]
    return _resized(changed, lambda _, n: min(n, 5), [("input",), ()])


def _resized(
    estimated: Sequence[Port],
    extent: Callable[[int, int], int],
    tries: Sequence[Sequence[str]] = (("input", "output"), ("output",)),
) -> Iterator[list[Port]]:
    """Each try changes the buffers of fewer kinds, as the pipeline may constrain its sizes."""

    def resized(port: Port) -> Port:
        return replace(port, extents=[port.fixed[d][1] or extent(d, n) for d, n in enumerate(port.extents)])

    return ([resized(each) if each.kind in kinds else each for each in estimated] for kinds in tries)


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

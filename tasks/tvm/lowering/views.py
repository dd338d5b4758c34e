"""A view says where a tensor's values lie in another, so that transposing, slicing and reshaping need move nothing."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

from supersonic_tasks.tvm.kernels import sizes
from supersonic_tasks.tvm.kernels.operations import Sizes, strides_of
from supersonic_tasks.tvm.kernels.sizes import Size
from supersonic_tasks.tvm.lowering.block import shape_of

Axis = tuple[tuple[Size, Size], ...]
"""The size and the stride of each of an axis's factors. An axis of size 1 has none."""


@dataclass(frozen=True)
class View:
    base: Any
    axes: tuple[Axis, ...]
    start: Size = 0

    @classmethod
    def of(cls, base: Any, shape: Sizes, innermost: int = -1) -> Self:
        """View a tensor that holds this shape, with one of its axes moved to the end."""
        order = _moved(len(shape), innermost)
        strides = strides_of(tuple(shape[each] for each in order))
        return cls(base, tuple(_merged([(size, strides[order.index(at)])]) for at, size in enumerate(shape)))

    @property
    def flat(self) -> Axis:
        return _merged(each for axis in self.axes for each in axis)

    @property
    def is_whole(self) -> bool:
        """Whether it has all the values of its base, in their order."""
        return self.flat == _merged([(math.prod(shape_of(self.base)), 1)])

    @property
    def strides(self) -> Sizes | None:
        """Return the stride of each axis, if none has several."""
        return None if any(each[1:] for each in self.axes) else tuple(each[0][1] if each else 0 for each in self.axes)

    def permuted(self, order: Sequence[int]) -> Self:
        return replace(self, axes=tuple(self.axes[each] for each in order))

    def moved(self, innermost: int) -> Self:
        return self.permuted(_moved(len(self.axes), innermost))

    def broadcast(self, shape: Sizes) -> Self:
        own = ((),) * (len(shape) - len(self.axes)) + self.axes
        return replace(self, axes=tuple(axis or _merged([(size, 0)]) for axis, size in zip(own, shape, strict=True)))

    def sliced(self, axis: int, start: Size, count: Size, step: int) -> Self | None:
        if len(self.axes[axis]) != 1:
            return None
        ((_, stride),), axes = self.axes[axis], list(self.axes)
        axes[axis] = _merged([(count, stride * step)])
        return replace(self, axes=tuple(axes), start=sizes.plain(self.start + start * stride))

    def reshaped(self, shape: Sizes) -> Self | None:
        """Return `None` if an axis would have to begin in the middle of a factor."""
        left, axes = list(self.flat), []
        for wanted in reversed(shape):
            own: list[tuple[Size, Size]] = []
            while wanted != 1:
                if not left:
                    return None
                size, stride = left.pop()
                if rest := sizes.quotient(wanted, size):
                    own, wanted = [(size, stride), *own], rest
                elif rest := sizes.quotient(size, wanted):
                    left.append((rest, stride * wanted))
                    own, wanted = [(wanted, stride), *own], 1
                else:
                    return None
            axes.append(_merged(own))
        return None if left else replace(self, axes=tuple(reversed(axes)))


def _moved(rank: int, innermost: int) -> list[int]:
    return sorted(range(rank), key=lambda each: each == innermost % rank)


def _merged(factors: Iterable[tuple[Size, Size]]) -> Axis:
    found: list[tuple[Size, Size]] = []
    for size, stride in (map(sizes.plain, each) for each in factors):
        if found and found[-1][1] == sizes.plain(size * stride):
            found[-1] = sizes.plain(found[-1][0] * size), stride
        elif size != 1:
            found.append((size, stride))
    return tuple(found)

"""Random stages of an image pipeline: stencils, resampling, scans, histograms and reads that depend on the data."""

import random
from typing import Any

import halide as hl

from supersonic_tasks.halide.benchmarks.parts import c, doubled, func, halved, x, y

SIZES = ((1280, 720), (1024, 1024), (2000, 1200), (1920, 1080), (2304, 1600))
"""At the larger of these, a stage that is stored whole outgrows the caches, and what the allocator keeps."""


class RandomStages:
    """Each method from `stencil` on takes a Func, and returns a consumer of it with the same variables and type."""

    def __init__(self, rng: random.Random) -> None:
        self.rng, self._count = rng, 0
        self.size = rng.choice(SIZES)
        self.kind = rng.choice([hl.Float(32)] * 4 + [hl.UInt(16)])
        self.rest = (c,) if rng.random() < 0.5 else ()  # The variables after x and y.
        self.channels = rng.choice([3, 4])

    def func(self, value: Any) -> Any:
        return func(self._name(), (x, y, *self.rest), value)

    def at(self, f: Any, dx: Any = 0, dy: Any = 0) -> Any:
        return f[(x + dx, y + dy, *self.rest)]

    def stencil(self, f: Any) -> Any:
        reach = self.rng.choice([1, 1, 2])
        span = range(-reach, reach + 1)
        return self.func(
            sum(self._weight() * self.at(f, i, j) for j in span for i in span if self.rng.random() < 0.8 or i == j)
        )

    def separable(self, f: Any) -> Any:
        reach = self.rng.randint(1, 4)
        span = range(-reach, reach + 1)
        half = self.func(sum(self._weight() * self.at(f, 0, d) for d in span))
        return self.func(sum(self._weight() * self.at(half, d) for d in span))

    def window(self, f: Any) -> Any:
        r = hl.RDom([(-2, self.rng.choice([3, 5, 9])), (-1, self.rng.choice([1, 3, 5]))])
        return self.func(self.rng.choice([hl.sum, hl.maximum, hl.minimum])(self.at(f, r.x, r.y)))

    def pointwise(self, f: Any) -> Any:
        value = self.at(f)
        if not self.kind.is_float():
            return self.func(hl.max(value * value >> 3, value ^ 21))
        return self.func(
            self.rng.choice([hl.sqrt(hl.abs(value)), hl.fast_exp(-value * value), value / (1 + value * value)])
        )

    def branches(self, f: Any) -> Any:
        one, other = self.stencil(f), self.rng.choice([self.separable, self.pointwise])(f)
        return self.func(self.at(one) * self.at(other) + self.at(f))

    def brightness(self, f: Any) -> Any:
        """Filter the mean of the channels, and apply it to each."""
        mean, rest = self._grey(f), self.rest
        self.rest = ()
        filtered = self.rng.choice([self.separable, self.branches, self.window])(mean)
        self.rest = rest
        return self.func(self.at(f) * (filtered[x, y] + mean[x, y]))

    def moments(self, f: Any) -> Any:
        """Multiply two filtered images in pairs, sum each product over a neighbourhood, and combine the sums."""
        grey, rest = self._grey(f), self.rest
        self.rest = ()
        one, other = self.stencil(grey), self.rng.choice([self.stencil, self.pointwise])(grey)
        pairs = [(one, one), (one, other), (other, other), (one, grey)][: self.rng.randint(2, 4)]
        smooth = self.rng.choice([self.stencil, self.stencil, self.separable])
        first, *others = (smooth(self.func(a[x, y] * b[x, y])) for a, b in pairs)
        combined = self.func(first[x, y] * others[0][x, y] + sum(each[x, y] for each in others))
        self.rest = rest
        return self.func(self.at(f) * combined[x, y]) if rest else combined

    def repeated(self, f: Any) -> Any:
        for _ in range(self.rng.randint(3, 7)):
            f = self.stencil(f)
        return f

    def mosaic(self, f: Any) -> Any:
        """Split the image into its four phases, filter each with a neighbour, and weave them together again."""
        phases = [self.func(f[(2 * x + i, 2 * y + j, *self.rest)]) for j in (0, 1) for i in (0, 1)]
        mixed = [self.func(self.at(each, -1) + self.at(each, 0, 1) + self.at(phases[0])) for each in phases]
        a, b, d, e = (each[(x // 2, y // 2, *self.rest)] for each in mixed)
        return self.func(hl.select(y % 2 == 0, hl.select(x % 2 == 0, a, b), hl.select(x % 2 == 0, d, e)))

    def weighted(self, f: Any) -> Any:
        """Add up the pixels of a window, each by how well the patch around it matches that around the middle."""
        i, j, grey = hl.Var("i"), hl.Var("j"), self._grey(f)
        r = hl.RDom([(-1, self.rng.choice([3, 5])), (-1, self.rng.choice([2, 3]))])
        match = func(self._name(), (x, y, i, j), grey[x, y] * grey[x + i, y + j])
        span = range(-1, self.rng.choice([2, 4]))
        for dx, dy in [(0, 1), (1, 0)][: self.rng.randint(1, 2)]:
            match = func(self._name(), (x, y, i, j), sum(match[x + dx * d, y + dy * d, i, j] for d in span))
        total = self.func(hl.cast(self.kind, 0))
        total[(x, y, *self.rest)] += match[x, y, r.x, r.y] * self.at(f, r.x, r.y)
        return self.func(self.at(total) / 4 + self.at(f))

    def table(self, f: Any) -> Any:
        lookup = func(self._name(), (x,), hl.cast(self.kind, hl.sqrt(hl.f32(x)) * hl.f32(0.1)))
        return self.func(lookup[self._level(self.at(f), 256)] + self.at(f))

    def warped(self, f: Any) -> Any:
        """Read each pixel from nearby, by a distance that the image gives."""
        distance = func(self._name(), (x, y), self._level(self._grey(f)[x, y], self.rng.choice([3, 8])))
        return self.func(self.at(f, distance[x, y], distance[x, y] * self.rng.randrange(2)) + self.at(f))

    def pyramid(self, f: Any) -> Any:
        """Halve the image several times, change each level, and add the levels up again."""
        levels, change = [f], self.rng.choice([self.pointwise, self.pointwise, self.stencil, lambda each: each])
        for _ in range(self.rng.randint(1, 4)):
            levels.append(halved(self._name(), levels[-1], *self.rest))
        total = levels.pop()
        for level in reversed(levels):
            total = self.func(self.at(change(level)) + self.at(doubled(self._name(), total, *self.rest)) / 2)
        return total

    def scan(self, f: Any) -> Any:
        """Run a recursive filter down the columns or along the rows, and perhaps back."""
        running, along_rows = self.func(self.at(f)), self.rng.random() < 0.3
        length = self.size[0 if along_rows else 1]
        r = hl.RDom([(1, length - 1)]).x

        def point(at: Any) -> tuple[Any, ...]:
            return (at, y, *self.rest) if along_rows else (x, at, *self.rest)

        for here, last in [(r, r - 1), (length - 1 - r, length - r)][: self.rng.randint(1, 2)]:
            running[point(here)] = (running[point(last)] + running[point(here)]) / 2
        return running

    def normalised(self, f: Any) -> Any:
        r = hl.RDom([(0, self.size[0]), (0, self.size[1])])
        peak = func(self._name(), self.rest, hl.cast(self.kind, 1))
        peak[self.rest] = hl.max(peak[self.rest], f[(r.x, r.y, *self.rest)])
        return self.func(self.at(f) - peak[self.rest] / 2)

    def histogram(self, f: Any) -> Any:
        """Map each value through the running sum of the image's histogram."""
        bins, grey = self.rng.choice([64, 200]), self._grey(f)
        r, below = hl.RDom([(0, self.size[0]), (0, self.size[1])]), hl.RDom([(1, bins - 1)]).x
        counts = func(self._name(), (x,), 0)
        if self.rng.random() < 0.5:
            counts[self._level(grey[r.x, r.y], bins)] += 1
        else:
            along, down = (hl.RDom([(0, each)]).x for each in self.size)
            of_row = func(self._name(), (x, y), 0)
            of_row[self._level(grey[along, y], bins), y] += 1
            counts[x] += of_row[x, down]
        running = func(self._name(), (x,), counts[x])
        running[below] += running[below - 1]
        share = hl.f32(running[self._level(grey[x, y], bins)]) / (self.size[0] * self.size[1])
        return self.func(self.at(f) + hl.cast(self.kind, share))

    def cells(self, f: Any) -> Any:
        """Count the levels in each cell of the image, smooth those counts, and look each pixel's level up."""
        side, bins, grey, z = self.rng.choice([4, 10, 16]), self.rng.choice([6, 16]), self._grey(f), hl.Var("z")
        r, counts = hl.RDom([(0, side), (0, side)]), func(self._name(), (x, y, z), hl.cast(self.kind, 0))
        counts[x, y, self._level(grey[x * side + r.x, y * side + r.y], bins)] += 1
        for dx, dy in [(1, 0), (0, 1)][: self.rng.randint(1, 2)]:
            counts = func(self._name(), (x, y, z), sum(counts[x + dx * d, y + dy * d, z] for d in (-1, 0, 1)))
        return self.func(self.at(f) + counts[x // side, y // side, self._level(grey[x, y], bins)] / (side * side))

    def matched(self, f: Any) -> Any:
        """Compare the patch around each pixel with those at several offsets, and keep the least difference."""
        d, grey = hl.Var("d"), self._grey(f)
        r, patch = hl.RDom([(0, self.rng.choice([4, 10]))]), hl.RDom([(-1, self.rng.choice([3, 5]))])
        difference = func(self._name(), (x, y, d), hl.cast(self.kind, hl.absd(grey[x, y], grey[x + d + 1, y])))
        tall = func(self._name(), (x, y, d), hl.sum(difference[x, y + patch, d]))
        wide = func(self._name(), (x, y, d), hl.sum(tall[x + patch, y, d]))
        least = func(self._name(), (x, y), hl.minimum(wide[x, y, r]))
        return self.func(self.at(f) + least[x, y])

    def _grey(self, f: Any) -> Any:
        return func(self._name(), (x, y), sum(f[x, y, each] for each in range(3)) / 3) if self.rest else f

    def _level(self, value: Any, levels: int) -> Any:
        scaled = value * levels if self.kind.is_float() else value % levels
        return hl.clamp(hl.i32(scaled), 0, levels - 1)

    def _weight(self) -> Any:
        return hl.f32(self.rng.uniform(0.02, 0.2)) if self.kind.is_float() else hl.u16(self.rng.randint(2, 9))

    def _name(self) -> str:
        self._count += 1
        return f"stage{self._count}"

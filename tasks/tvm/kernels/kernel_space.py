"""Lists the schedules of one of our kernels. Each is a choice, whose action is its algorithm."""

import functools
import itertools
import math
from collections.abc import Iterator
from dataclasses import replace

from supersonic_tasks.common.machine.host import Host
from supersonic_tasks.tvm.kernels import cost_features
from supersonic_tasks.tvm.kernels.cost_features import FORK_CYCLES, Demands, Matrices
from supersonic_tasks.tvm.kernels.operations import (
    Calibration,
    Convolution,
    Join,
    Normalisation,
    Operation,
    Product,
    Recurrence,
    Reduction,
    Selection,
    Window,
)
from supersonic_tasks.tvm.kernels.schedule import (
    DIRECT,
    PAIRS,
    PATCHES,
    UNPACKED,
    VNNI,
    WINOGRAD,
    Schedule,
    covering,
    divisors,
    widest,
)

ACTIONS = tuple(f"kernel={each}" for each in (DIRECT, PATCHES, UNPACKED, *(f"{WINOGRAD}{n}" for n in (2, 4, 6))))
FEATURES = (
    *(f"kernel {each}" for each in cost_features.NAMES),
    *("prefetches", "parallel", "winograd tile", "patches", "multiplies", "cold weights"),
)
CHANGES = ("other algorithm", "other tile", "other blocks", "other depth", "other prefetch")
CHOICE_FEATURES = (*FEATURES, *(f"change in {each}" for each in cost_features.NAMES), *CHANGES)
TILES = 5
"""How many register tiles are offered for each algorithm."""
MAX_ESTIMATE = 1.6
"""A schedule is offered if its estimate is within this factor of the best. The estimate is seldom further off."""
MAX_TILE_ROWS = 16
MIN_PART = 16
MAX_PATCH_BYTES = 16 << 20
MIN_WINOGRAD_CHANNELS = 8
MAX_UNPACKED_HEIGHT = 16
_Multiplying = Convolution | Product | Recurrence


class KernelSpace:
    def __init__(self, operation: Operation, host: Host, cold: bool) -> None:
        """`cold` says that the weights come from memory at every call."""
        self._operation, self._host, self._cold = operation, host, cold

    @functools.cached_property
    def schedules(self) -> dict[Schedule, Demands]:
        found = self._of_products() if isinstance(self._operation, _Multiplying) else self._of_others()
        threaded = (replace(each, parallel=self._host.threads > 1) for each in found)
        listed = {each: self._demands(each) for each in threaded}
        if self._host.threads > 1:
            longest = 10 * FORK_CYCLES * getattr(self._operation, "length", 1)
            brief = [replace(each, parallel=False) for each, asked in listed.items() if asked.cycles < longest]
            listed |= {each: self._demands(each) for each in brief}
        return listed

    @functools.cached_property
    def start(self) -> Schedule:
        """The direct schedule with the fewest estimated cycles. Its sums round no worse than the plain ones do."""
        direct = (each for each in self.schedules if each.algorithm in (DIRECT, UNPACKED))
        return min(direct, key=lambda each: self.schedules[each].cycles)

    def features(self, schedule: Schedule) -> tuple[float, ...]:
        """Describe a schedule, in the order of `FEATURES`."""
        asked = self.schedules.get(schedule) or self._demands(schedule)
        multiplies = isinstance(self._operation, _Multiplying) * schedule.group  # In each lane of an instruction.
        flags = schedule.prefetch, schedule.parallel, schedule.winograd, schedule.algorithm == PATCHES, multiplies
        return (*asked.numbers(), *map(float, (*flags, self._cold)))

    def choices(self, current: Schedule) -> Iterator[tuple[Schedule, tuple[float, ...]]]:
        """Yield every other schedule that may well be the fastest, with its `CHOICE_FEATURES`."""
        before = self.features(current)[: len(cost_features.NAMES)]
        longest = MAX_ESTIMATE * min(each.cycles for each in self.schedules.values())
        for each, asked in self.schedules.items():
            if each != current and (asked.cycles <= longest or each == self.start):
                own = self.features(each)
                differences = (new - old for new, old in zip(own, before, strict=False))
                changes = (float(new != old) for new, old in zip(_knobs(each), _knobs(current), strict=True))
                yield each, (*own, *differences, *changes)

    def _demands(self, schedule: Schedule) -> Demands:
        return cost_features.demands(self._operation, schedule, self._host, self._cold)

    def _of_others(self) -> Iterator[Schedule]:
        operation = self._operation
        narrowest = operation.size if isinstance(operation, Calibration) else operation.columns
        if isinstance(operation, Reduction) and operation.is_last:
            narrowest = operation.depth
        if isinstance(operation, Selection | Join):
            narrowest = min(narrowest, *(each or getattr(operation, "unit", 1) for each in operation.widths))
        most = widest(narrowest, self._host.lanes)
        for lanes in (most, most // 2) if most > 4 else (most,):
            if isinstance(operation, Calibration):
                yield Schedule(lanes=lanes, vectors=4, blocks=self._host.threads)
            elif isinstance(operation, Window):
                widths = (each for each in (1, 2, 4, 7, 8, 14) if each + operation.x.taps < self._host.registers)
                yield from (Schedule(lanes=lanes, width=min(each, operation.x.outputs)) for each in (1, *widths))
            elif isinstance(operation, Normalisation | Reduction):
                yield from (Schedule(lanes=lanes, vectors=each) for each in (1, 2, 4) if each * lanes <= narrowest)
            else:
                yield Schedule(lanes=lanes)

    def _of_products(self) -> Iterator[Schedule]:
        operation = self._operation.product if isinstance(self._operation, Recurrence) else self._operation
        assert isinstance(operation, Convolution | Product)
        for algorithm in _algorithms(operation):
            if algorithm == UNPACKED and isinstance(operation, Product) and not operation.has_adjacent_columns:
                lanes = widest(operation.depth, self._host.lanes)
                yield Schedule(algorithm, lanes, 1 if operation.depth < 8 * lanes else 4)
                continue
            if algorithm.startswith(WINOGRAD):
                cuts = (Schedule(algorithm, blocks=each) for each in self._winograd_blocks(operation, algorithm))
                tiled = [tile for each in cuts for tile in self._tiled(operation, each)[:3]]
            else:
                tiles = self._tiled(operation, Schedule(algorithm))
                tiled = [replace(tile, blocks=each) for tile in tiles for each in self._blocks(operation, tile)]
            for each in tiled:
                for depth, prefetch in itertools.product(self._depths(operation, each), (False, True)):
                    if operation.weights or not prefetch:
                        yield replace(each, depth=depth, prefetch=prefetch)

    def _tiled(self, operation: Convolution | Product, schedule: Schedule) -> list[Schedule]:
        """Return the fastest register tiles that do not spill, with at most two of any one number of vectors."""
        lanes, found = widest(Matrices.of(operation, schedule).columns, self._host.lanes), []
        schedule = replace(schedule, dot=_dot(self._host, lanes) if operation.integers else "")
        shape = Matrices.of(operation, schedule)
        needed = covering(shape.columns, lanes)
        counts = list(range(1, min(8, needed) + 1))
        if operation.shared:  # Every size must have the same panels.
            counts = [
                min(
                    counts[: self._host.registers // 8 + (self._host.registers < 32)],
                    key=lambda each: covering(needed, each) * (each + 0.5),
                )
            ]
        for vectors in counts:
            sums, spare = vectors + shape.row_sums, 2 if schedule.dot == PAIRS else 1
            rows = min(MAX_TILE_ROWS, (self._host.registers - sums - spare) // sums)
            sizes = [(1, width) for width in range(1, min(rows, shape.width) + 1)]
            sizes += [(height, shape.width) for height in range(2, min(rows // shape.width, shape.height) + 1)]
            tiles = (replace(schedule, lanes=lanes, vectors=vectors, height=y, width=x) for y, x in sizes)
            found += sorted(tiles, key=shape.steps)[:2]
        return sorted(found, key=shape.steps)[:TILES]

    def _blocks(self, operation: Convolution | Product, schedule: Schedule) -> list[int]:
        """Return one block, one for each thread, and as many as make the rows of each fit in a cache."""
        shape, host = Matrices.of(operation, schedule), self._host
        size = max(1, 4 * operation.sources[0] // shape.count // schedule.group)
        counts = (self._for_threads(covering(size, each)) for each in (host.l2 // 4, host.l1 // 2))
        return sorted({min(each, shape.tiles(schedule)) for each in (1, host.threads, *counts)})

    def _winograd_blocks(self, operation: Convolution | Product, algorithm: str) -> list[int]:
        shape, host = Matrices.of(operation, Schedule(algorithm)), self._host
        size = 4 * shape.count * shape.width * (shape.depth + shape.columns)
        counts = (self._for_threads(covering(size, each)) for each in (2 * host.l2, host.l2 * 3 // 4, host.l2 // 3))
        return sorted({1, *(each for each in (host.threads, *counts) if 6 * each <= shape.width)})

    def _depths(self, operation: Convolution | Product, schedule: Schedule) -> list[int]:
        shape, bytes_per_step = Matrices.of(operation, schedule), 4 * schedule.vectors * schedule.lanes
        found = [0]
        for cache in (self._host.l1 * 3 // 4, self._host.l2 // 8):
            fitting = [each for each in divisors(shape.run) if MIN_PART <= each <= cache // bytes_per_step]
            if fitting and shape.depth * bytes_per_step > cache:
                found.append(fitting[-1])
        return list(dict.fromkeys(found))

    def _for_threads(self, blocks: int) -> int:
        return 1 if blocks == 1 else covering(blocks, self._host.threads) * self._host.threads


def _algorithms(operation: Convolution | Product) -> Iterator[str]:
    yield DIRECT
    if isinstance(operation, Product):
        lies_well = operation.right and (
            operation.has_adjacent_columns or operation.left[-1] == operation.right[-2] == 1
        )
        if lies_well and (operation.has_adjacent_columns or operation.height <= MAX_UNPACKED_HEIGHT):
            yield UNPACKED
        return
    if operation.pointwise or operation.shared:
        return
    if 4 * operation.rows * operation.groups * operation.depth <= MAX_PATCH_BYTES:
        yield PATCHES
    y, x = operation.y, operation.x
    plain = y.taps == x.taps > 1 and math.prod((y.stride, x.stride, y.dilation, x.dilation, operation.groups)) == 1
    if plain and not operation.integers and min(operation.channels, operation.filters) >= MIN_WINOGRAD_CHANNELS:
        yield from (f"{WINOGRAD}{size}" for size in (2, 4, 6) if size + y.taps - 1 in (4, 6, 8))


def _dot(host: Host, lanes: int) -> str:
    """Return the fastest way in which a processor multiplies integers."""
    if lanes < 4 or "avx2" not in host.features:
        return ""
    return VNNI if ("avx512vnni" if host.lanes == 16 else "avxvnni") in host.features else PAIRS


def _knobs(schedule: Schedule) -> tuple[object, ...]:
    tile = schedule.height, schedule.width, schedule.vectors, schedule.lanes
    return schedule.algorithm, tile, schedule.blocks, schedule.depth, schedule.prefetch

"""Works out what a kernel's schedule asks of the processor: its arithmetic, its registers and its caches."""

import math
from dataclasses import astuple, dataclass, fields, replace

from supersonic_tasks.common.machine.host import Host
from supersonic_tasks.tvm.kernels.operations import (
    FLOAT,
    SHIFTED,
    Calibration,
    Convolution,
    Operation,
    Product,
    Recurrence,
    Reduction,
    Window,
    types_of,
)
from supersonic_tasks.tvm.kernels.schedule import PAIRS, PATCHES, UNPACKED, VNNI, Schedule, covering

MEMORY_BYTES_PER_CYCLE = 4
CACHE_BYTES_PER_CYCLE = 8
"""From the last level of cache."""
FORK_CYCLES = 3000
"""What it costs to share a loop between threads."""


@dataclass(frozen=True)
class Matrices:
    """The products that an algorithm makes of an operation."""

    count: int
    height: int
    width: int
    """The rows lie in a grid, and a tile cannot cross from one of its lines to the next."""
    depth: int
    run: int
    """The innermost loop of the sum, which is the one that can be cut into parts. Both count words."""
    columns: int
    row_sums: bool = False
    """Whether each row of a tile has one more sum, for weights that were shifted."""

    @classmethod
    def of(cls, operation: Convolution | Product, schedule: Schedule) -> "Matrices":
        """With Winograd's algorithm, they are those of one block."""
        shape, group = cls._of_numbers(operation, schedule), schedule.group
        run, row_sums = covering(shape.run, group), operation.integers == SHIFTED and schedule.dot == VNNI
        return replace(shape, depth=shape.depth // shape.run * run, run=run, row_sums=row_sums) if group > 1 else shape

    @classmethod
    def _of_numbers(cls, operation: Convolution | Product, schedule: Schedule) -> "Matrices":
        if isinstance(operation, Product):
            depth = operation.depth
            return cls(math.prod(operation.batch), 1, operation.height, depth, depth, operation.columns)
        y, x, depth, filters = operation.y, operation.x, operation.depth, operation.filters
        if size := schedule.winograd:
            tiles = covering(operation.images * covering(y.outputs, size) * covering(x.outputs, size), schedule.blocks)
            return cls((size + y.taps - 1) ** 2, 1, tiles, operation.channels, operation.channels, filters)
        if schedule.algorithm == PATCHES or operation.pointwise:
            return cls(operation.groups, 1, operation.rows, depth, depth, filters)
        return cls(operation.groups * operation.images, y.outputs, x.outputs, depth, operation.run, filters)

    def tiles(self, schedule: Schedule) -> int:
        return covering(self.height, schedule.height) * covering(self.width, schedule.width)

    def panels(self, schedule: Schedule) -> int:
        return covering(self.columns, schedule.vectors * schedule.lanes)

    def steps(self, schedule: Schedule) -> float:
        """Return the cycles for one term of every sum: two multiplies and two loads a cycle, with a latency of four."""
        rows, vectors = schedule.height * schedule.width, schedule.vectors
        sums = rows * (vectors + self.row_sums)
        issued = sums * (2 if schedule.dot == PAIRS else 1) + rows + vectors + 3
        cycles = max(sums / 2, (rows + vectors) / 2, issued / 4, 4)
        return self.tiles(schedule) * self.panels(schedule) * (cycles + (rows + vectors) / 16)


@dataclass(frozen=True)
class Demands:
    """Each number is a feature. All are positive, and the client sees their logarithms."""

    cycles: float
    """A rough estimate of the whole, from which the start is chosen."""
    arithmetic: float
    """The cycles of the innermost loop, of copies and transforms, and of fetching weights, as shares of `cycles`."""
    copying: float
    fetching: float
    imbalance: float = 1
    """The work of the busiest thread over the mean."""
    rows: float = 1
    vectors: float = 1
    lanes: float = 1
    """The share of a register's lanes that are used."""
    registers: float = 1
    """The share of the registers that are needed."""
    length: float = 1
    """The length of the innermost loop."""
    parts: float = 1
    blocks: float = 1
    reuse: float = 1
    """How many tiles use a part of the weights before the next part is read."""
    panels: float = 1
    weights_in_l1: float = 1
    """The bytes of that part over the cache's size. The next four are alike."""
    rows_in_l1: float = 1
    block_in_l2: float = 1
    weights_in_l2: float = 1
    data_in_l2: float = 1
    conflicts: float = 1
    """How many rows of a tile fall into one set of the first cache."""

    def numbers(self) -> tuple[float, ...]:
        return tuple(math.log(each + 1e-3) for each in astuple(self))


NAMES = tuple(each.name.replace("_", " ") for each in fields(Demands))


def demands(operation: Operation, schedule: Schedule, host: Host, cold: bool) -> Demands:
    """`cold` says that the weights come from memory at every call, as they do in a large network."""
    if isinstance(operation, Recurrence):
        step = _of_product(operation.product, schedule, host, cold=False)
        return replace(step, cycles=operation.length * (step.cycles + 4 * operation.batch * operation.columns))
    if isinstance(operation, Convolution | Product):
        return _of_product(operation, schedule, host, cold)
    vectors = operation.rows * covering(operation.columns, schedule.lanes)
    if isinstance(operation, Calibration):
        vectors = covering(operation.size, schedule.lanes)
    if isinstance(operation, Reduction) and operation.is_last:
        vectors = covering(operation.rows, schedule.lanes)
    sums, waits = schedule.width * schedule.vectors, 4 if isinstance(operation, Window | Reduction) else 1
    arithmetic = vectors * (operation.depth * max(0.5 + 0.5 / sums, waits / sums) + len(operation.steps) / 2)
    moved = _bytes(operation)
    copying, threads = moved / (CACHE_BYTES_PER_CYCLE if moved > host.l2 else 32), _threads(schedule, host)
    cycles = (arithmetic + copying) / threads + FORK_CYCLES * (threads > 1)
    return Demands(
        cycles,
        arithmetic / cycles,
        copying / cycles,
        0,
        rows=schedule.width,
        vectors=schedule.vectors,
        lanes=schedule.lanes / host.lanes,
        registers=(sums + math.isqrt(operation.depth) + 1) / host.registers,
        length=operation.depth,
        panels=covering(operation.columns, schedule.lanes),
        data_in_l2=moved / host.l2,
    )


def _of_product(operation: Convolution | Product, schedule: Schedule, host: Host, cold: bool) -> Demands:
    shape, threads, winograd = Matrices.of(operation, schedule), _threads(schedule, host), schedule.winograd
    rows, panels, panel = schedule.height * schedule.width, shape.panels(schedule), schedule.vectors * schedule.lanes
    repeats, blocks = (schedule.blocks, 1) if winograd else (1, schedule.blocks)
    length, tiles = schedule.depth or shape.depth, shape.tiles(schedule)
    parts, reuse = shape.depth // length, tiles / blocks
    visits = repeats * shape.count * tiles * panels
    ends = visits * rows * schedule.vectors * len(operation.steps) / 4
    ends += visits * (parts * (2 * rows * schedule.vectors + 20) + 10 * shape.depth / min(length, shape.run))
    arithmetic = repeats * shape.count * shape.depth * shape.steps(schedule) + ends
    if schedule.algorithm == UNPACKED and isinstance(operation, Product) and not operation.has_adjacent_columns:
        arithmetic = operation.rows * operation.columns * (operation.depth / schedule.lanes + 5)
    weights, part = 4 * shape.count * shape.depth * panels * panel, 4 * length * panel
    block = 4 * reuse * rows * shape.depth / (1 if schedule.algorithm == PATCHES or winograd else _overlap(operation))
    if winograd:
        block = 4 * shape.count * shape.width * (shape.depth + shape.columns)
    if part > host.l1 * 0.75:
        arithmetic *= 1 + schedule.vectors * schedule.lanes / rows / (64 if part < host.l2 / 2 else 24)
    fetching = weights / (MEMORY_BYTES_PER_CYCLE if cold else CACHE_BYTES_PER_CYCLE) * (cold or weights > host.l2)
    fetching += (schedule.blocks - 1) * weights / CACHE_BYTES_PER_CYCLE * (weights + block > host.l2 * 0.75)
    copying = _copying(operation, schedule, shape)
    copying += schedule.blocks * block * (2 if winograd else panels) / CACHE_BYTES_PER_CYCLE * (block > host.l2 * 0.75)
    jobs = schedule.blocks if winograd and schedule.blocks > 1 else shape.count * blocks * panels
    imbalance = covering(jobs, threads) * threads / jobs
    both = (
        max(arithmetic * 1.03, fetching) + min(arithmetic, fetching) / 4 if schedule.prefetch else arithmetic + fetching
    )
    cycles = (both + copying) * imbalance / threads + FORK_CYCLES * (threads > 1)
    return Demands(
        cycles,
        arithmetic / cycles,
        copying / cycles,
        fetching / cycles,
        imbalance,
        rows,
        schedule.vectors,
        schedule.lanes / host.lanes,
        (rows * schedule.vectors + schedule.vectors + 1) / host.registers,
        min(length, shape.run),
        parts,
        schedule.blocks,
        reuse,
        panels,
        part / host.l1,
        4 * rows * length / host.l1,
        block / host.l2,
        weights / host.l2,
        _bytes(operation) / host.l2,
        1 if winograd else covering(rows * math.gcd(_row_stride(operation, schedule) // schedule.group, 1024), 1024),
    )


def _bytes(operation: Operation) -> int:
    source, *_, output = (4 if each == FLOAT else 1 for each in types_of(operation))
    return source * sum(operation.sources) + output * operation.rows * operation.columns


def _threads(schedule: Schedule, host: Host) -> int:
    return host.threads if schedule.parallel else 1


def _overlap(operation: Convolution | Product) -> float:
    """Return how many outputs of a direct convolution read each pixel."""
    if isinstance(operation, Product):
        return 1
    return operation.y.taps * operation.x.taps / operation.y.stride / operation.x.stride


def _row_stride(operation: Convolution | Product, schedule: Schedule) -> int:
    if isinstance(operation, Product):
        return operation.left[-2]
    return operation.groups * (
        operation.depth if schedule.algorithm == PATCHES else operation.channels * operation.x.stride
    )


def _copying(operation: Convolution | Product, schedule: Schedule, shape: Matrices) -> float:
    """Return the cycles that are spent on copies and transforms of the operands."""
    if isinstance(operation, Product):
        if not operation.right or schedule.algorithm == UNPACKED:
            return 0
        return shape.count * shape.depth * shape.columns / (8 if operation.has_adjacent_columns else 1)
    vectors = covering(operation.channels, schedule.lanes * schedule.group) * operation.groups
    if schedule.winograd:
        vectors += covering(operation.filters, schedule.lanes)
        return 6 * schedule.blocks * shape.width * shape.count * vectors
    if schedule.algorithm == PATCHES:
        return 4 * operation.rows * operation.y.taps * operation.x.taps * (vectors + 1)
    return 4 * operation.images * operation.y.reach * operation.x.reach * (vectors + 1) * operation.is_copied(schedule)

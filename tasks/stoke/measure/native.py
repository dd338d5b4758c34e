"""Runs and times assembly on the real processor."""

import math
import tempfile
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from supersonic_tasks.common.builds.native import program
from supersonic_tasks.common.process import execution, locks
from supersonic_tasks.common.process.execution import Failed, Limits
from supersonic_tasks.common.timing import estimates
from supersonic_tasks.stoke.engine.binding import Columns
from supersonic_tasks.stoke.measure import loops
from supersonic_tasks.stoke.measure.loops import CHAINED, LOOPS, RECORD, TIMED
from supersonic_tasks.stoke.x86.graph import Interface
from supersonic_tasks.stoke.x86.lifter import RETURN_THUNK
from supersonic_tasks.stoke.x86.reader import Function

ROUNDS = 160
_SOURCE = Path(__file__).with_name("stopwatch.c")
_THUNK = f"\n.text\n.globl {RETURN_THUNK}\n.hidden {RETURN_THUNK}\n{RETURN_THUNK}:\nret\n"
Call = tuple[str, Interface, Columns]
"""A function's symbol, its interface, and the cases to call it on."""


@dataclass(frozen=True)
class Variant:
    """One version of the function: an assembly file, and the function as read from it."""

    text: str
    function: Function
    array: str = ""
    """Another assembly file, with a compiler's loop that applies the function to arrays."""


@dataclass(frozen=True)
class Timings:
    """The cycles per case in each timing loop, with one value for each block of rounds."""

    latency: list[float]
    throughput: list[float]
    call: list[float]
    array: list[float]

    @property
    def both(self) -> list[float]:
        return [math.sqrt(one * other) for one, other in zip(self.latency, self.throughput, strict=True)]


@dataclass(frozen=True)
class Attempt:
    """The result of calling a function that may trap."""

    outputs: Columns
    trapped: NDArray[np.bool_]
    """Whether each case trapped. The outputs of such a case mean nothing."""


class Native:
    """Assembles code, and runs it in a child process (stopwatch.c), where a crash does no harm."""

    def __init__(self, compiler: Sequence[str]) -> None:
        self._compiler, self._stopwatch = compiler, program(_SOURCE, "-O2", "-w", "-ldl")

    def run(self, text: str, calls: Sequence[Call]) -> list[Columns]:
        """Call functions of an assembly file, and return their outputs. All calls must have equally many cases."""
        return [each.outputs for each in self._call("run", text, calls, ())]

    def attempt(self, text: str, calls: Sequence[Call], objects: Sequence[bytes] = ()) -> list[Attempt]:
        """Call functions as `run` does, but record the cases that trap. The functions may also be in `objects`."""
        return self._call("try", text, calls, objects)

    def time(
        self, variants: Sequence[Variant], interface: Interface, cases: Columns, expected: Columns
    ) -> list[Timings]:
        """Time the variants in shuffled rounds. The latency loop relies on their giving the expected outputs."""
        chosen = np.arange(TIMED) % cases.shape[1]
        results = np.bitwise_xor.reduce(expected[:, chosen] & masks(interface), axis=0)
        records = _records(cases[:-1, chosen])
        records[:, CHAINED:] = records[:, :CHAINED] ^ np.roll(results, 1)[:, None]
        with tempfile.TemporaryDirectory() as folder:
            libraries = [
                self._assemble(
                    f"{each.text}\n{loops.timers(each.function, interface, bool(each.array))}",
                    Path(folder, f"code{number}"),
                    {"s": [(each.array + _THUNK.replace("globl", "weak")).encode()] if each.array else []},
                )
                for number, each in enumerate(variants)
            ]
            last = np.full(RECORD, results[-1])
            np.concatenate([records.ravel(), last, _columns(cases[:-1, chosen], interface)]).tofile(
                Path(folder, "cases")
            )
            with locks.alone():
                output = self._run_stopwatch("time", str(ROUNDS), Path(folder, "cases"), *libraries)
        rounds = np.frombuffer(output, np.float64).reshape(ROUNDS, len(variants), len(LOOPS))
        minima = np.apply_along_axis(lambda each: estimates.block_minima(list(each)), 0, rounds)
        latency, throughput, call, array, link, cycle = np.moveaxis(minima, 2, 0)
        cycle = cycle.min(axis=1, keepdims=True) / loops.CYCLE_LENGTH
        link = link.min(axis=1, keepdims=True)
        # Code that needs no cycle, or whose branches are predicted, counts as one cycle.
        figures = np.maximum((latency - link) / cycle, 1), throughput / cycle, call / cycle, array / cycle
        return [Timings(*(each[:, number].tolist() for each in figures)) for number in range(len(variants))]

    def _call(self, mode: str, text: str, calls: Sequence[Call], objects: Sequence[bytes]) -> list[Attempt]:
        count, labels = calls[0][2].shape[1], [f"ss.run{number}" for number in range(len(calls))]
        runners = [loops.runner(label, *call[:2]) for label, call in zip(labels, calls, strict=True)]
        with tempfile.TemporaryDirectory() as folder:
            library = self._assemble(text + "\n" + "".join(runners), Path(folder, "code"), {"o": objects})
            np.vstack([_records(cases) for _, _, cases in calls]).tofile(Path(folder, "cases"))
            output = self._run_stopwatch(mode, library, str(count), Path(folder, "cases"), *labels)
        records = np.frombuffer(output, np.uint64).reshape(len(calls), count, RECORD)
        return [
            Attempt(each.T[: len(interface.outputs)], each[:, -1] != 0)
            for each, (_, interface, _) in zip(records, calls, strict=True)
        ]

    def _assemble(self, text: str, stem: Path, others: Mapping[str, Sequence[bytes]]) -> Path:
        """`others` are further files to link, by their suffix."""
        source, library = stem.with_suffix(".s"), stem.with_suffix(".so")
        source.write_text(text if f"{RETURN_THUNK}:" in text else text + _THUNK)
        inputs = [source.name]
        for suffix, contents in others.items():
            for number, content in enumerate(contents):
                inputs.append(f"{stem.name}-{number}.{suffix}")
                stem.with_name(inputs[-1]).write_bytes(content)
        # Compiled code may call the compiler's own library, as gcc's does to count bits.
        flags = ("-shared", "-nostartfiles", "-nolibc", "-Wl,-Bsymbolic,-z,noexecstack")
        done = execution.run([*self._compiler, *flags, *inputs, "-o", library.name], Limits(60), stem.parent)
        if done.status:
            raise Failed(done.outcome(), f"it does not assemble: {done.message}")
        return library

    def _run_stopwatch(self, *arguments: str | Path) -> bytes:
        done = execution.run([self._stopwatch, *arguments], Limits(30))
        if done.status:
            raise Failed(done.outcome(), f"it failed on the processor: {done.message}")
        return done.stdout


def masks(interface: Interface) -> Columns:
    """Return a column with the mask of the bits that matter in each output."""
    return np.array([[(1 << port.width) - 1] for port in interface.outputs], np.uint64)


def differing(outputs: Columns, expected: Columns, interface: Interface) -> NDArray[np.bool_]:
    """Return for each case whether an output differs in a bit that matters."""
    return np.asarray(((outputs ^ expected) & masks(interface)).any(axis=0))


def _columns(cases: Columns, interface: Interface) -> Columns:
    """Return the arrays of the inputs, each packed in its own type, and room for those of the outputs."""
    columns = np.zeros((2 * CHAINED, TIMED), np.uint64)
    for column, values, port in zip(columns, cases, interface.inputs, strict=False):
        column.view(f"u{max(port.width // 8, 1)}")[:TIMED] = values & np.uint64((1 << port.width) - 1)
    return columns.ravel()


def _records(cases: Columns) -> Columns:
    return np.pad(cases.T, ((0, 0), (0, RECORD - len(cases))))

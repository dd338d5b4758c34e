"""Times builds of one program against its baseline, in pairs of runs, and checks that their output is the same."""

import functools
import hashlib
import math
import operator

from supersonic.protocol import BadInput, Exported, Measurement
from supersonic_tasks.common.binary import traps
from supersonic_tasks.common.process import locks
from supersonic_tasks.common.process.execution import Failed
from supersonic_tasks.common.timing import estimates, paired
from supersonic_tasks.common.timing.estimates import relative_error, typical_ratio
from supersonic_tasks.common.timing.executable import Executable, Run
from supersonic_tasks.common.timing.paired import Times

BASELINE_RUNS, BASELINE_SECONDS = 3, 600
BATCH_MILLISECONDS = 120
"""The milliseconds of runs in one batch of pairs. A measurement is made of such batches."""
ABANDON_RATIO = 1.15
"""A candidate is abandoned if both of its first two pairs of runs exceed the best ratio so far by this factor."""
WANTED_ERROR = 0.01
"""The relative standard error at which a measurement stops. A noisy machine takes more runs to reach it."""
MOST_BATCHES = 24
"""The most batches in one measurement."""
LEAST_MARGIN = 0.02
"""The least relative margin of an interval. Two copies of one file differ this much by their placement in memory."""
SLOWDOWN_TOLERANCE = 1.007
"""A build with fewer edits counts as just as fast if it takes at most this many times as long."""


class BuildTimer:
    """The baseline of one program, which other builds are checked and timed against."""

    def __init__(self, name: str, baseline: Executable, identity: str) -> None:
        """`identity` is a string that changes whenever an input of the build changes."""
        try:
            with locks.alone():
                runs = [baseline.run(BASELINE_SECONDS) for _ in range(BASELINE_RUNS)]
        except Failed as failure:
            raise BadInput(f"the baseline of {name} does not run to exit status 0, as {failure}") from None
        if len({each.checksum for each in runs}) > 1:
            raise BadInput(
                f"the output of {name} differs from run to run, so no build can be checked. Fix its seeds, and "
                "print times on standard error, or filter them out in --run"
            )
        self._baseline, self._reference_run = baseline, min(runs, key=lambda each: each.milliseconds)
        # Neither its input files nor all that it links are known, so its output and its own bytes stand for them.
        self.digest = hashlib.sha256(identity.encode() + self._reference_run.checksum + baseline.digest).hexdigest()
        self._seconds = math.ceil(1 + 3 * self._reference_run.milliseconds / 1000)
        self._rounds = min(15, math.ceil(BATCH_MILLISECONDS / 2 / self._reference_run.milliseconds))
        self._best_ratio = 1.0
        self._by_digest: dict[bytes, Measurement] = {}
        self.doubt = "" if self._reference_run.checksum else "it prints nothing, so only its exit status was compared"
        """Why a run does not count as a test. Empty if it does count."""
        if baseline.files and not self._fails_with_traps():
            self.doubt = "--run does the same even if the built code is broken, so it does not run it"

    @functools.cached_property
    def baseline(self) -> Measurement:
        milliseconds = estimates.anchor(self.digest, self._reference_run.milliseconds)
        return _measurement(milliseconds, self._reference_run.memory, self._baseline.size)

    def check(self, built: Executable) -> Run:
        """Run a build once. Raise `Failed` if its output is not the baseline's."""
        run = built.run(self._seconds)
        if run.checksum != self._reference_run.checksum:
            raise Failed("wrong-output", "its output is not the baseline's")
        return run

    def measure(self, built: Executable) -> Measurement:
        """Time a build against the baseline.

        Many edits leave the binary unchanged. A binary that was timed before keeps its time, so that noise cannot pass
        for a gain.
        """
        if built.digest and built.digest == self._baseline.digest:
            return self.baseline
        if built.digest in self._by_digest:
            return self._by_digest[built.digest]
        with locks.alone():
            times, memory = self._batch(built, self._baseline, 2)
            if min(map(operator.truediv, *times)) < ABANDON_RATIO * self._best_ratio:
                times = self._extended(built, self._baseline, times, MOST_BATCHES // 3, self._best_ratio)
            # Measure a new best again: a lucky result would hide every true gain after it.
            if typical_ratio(*times) < self._best_ratio:
                times = self._afresh(built, self._baseline)
            self._best_ratio = min(self._best_ratio, typical_ratio(*times))
        measurement = _measurement(typical_ratio(*times) * self.baseline.value, memory[0], built.size)
        return self._by_digest.setdefault(built.digest, measurement) if built.digest else measurement

    def is_as_fast(self, built: Executable, other: Executable) -> bool:
        """Return whether one build is as fast as another, within `SLOWDOWN_TOLERANCE`."""
        if built.digest and built.digest == other.digest:
            return True
        with locks.alone():
            return typical_ratio(*self._afresh(built, other)) <= SLOWDOWN_TOLERANCE

    def final(self, built: Executable) -> Exported:
        """Compare a build with the baseline afresh, and return the result with its confidence interval."""
        with locks.alone():
            pilot, memory = self._batch(built, self._baseline, 4 * self._rounds)  # It shows how noisy the machine is.
            needed = math.ceil(len(pilot[0]) * (relative_error(*pilot) / (WANTED_ERROR / 2)) ** 2 / estimates.BLOCKS)
            rounds = min(max(needed, 2 * self._rounds), MOST_BATCHES // 2 * self._rounds)
            blocks = [self._batch(built, self._baseline, rounds)[0] for _ in range(estimates.BLOCKS)]
        ours, theirs = estimates.block_medians(blocks)
        found = estimates.compare(theirs, ours, LEAST_MARGIN)
        return Exported(
            _measurement(found.value, memory[0], built.size, self.doubt),
            "unchecked" if self.doubt else "tested",
            interval=found.interval,
            baseline=_measurement(found.baseline, memory[1], self._baseline.size),
        )

    def _fails_with_traps(self) -> bool:
        with traps.laid_in(self._baseline.files), locks.working():
            try:
                self.check(self._baseline)
            except Failed:
                return True
        return False

    def _afresh(self, built: Executable, other: Executable) -> Times:
        return self._extended(built, other, self._batch(built, other, 3 * self._rounds)[0], MOST_BATCHES, math.inf)

    def _extended(self, built: Executable, other: Executable, times: Times, batches: int, best_ratio: float) -> Times:
        """Add batches of runs, up to so many, until their ratio is precise or is unlikely to beat `best_ratio`."""
        while True:
            times = list(map(operator.add, times, self._batch(built, other, self._rounds)[0]))
            error = relative_error(*times)
            unlikely = typical_ratio(*times) * (1 + WANTED_ERROR - error) > best_ratio
            if len(times[0]) >= batches * self._rounds or error < WANTED_ERROR or unlikely:
                return times

    def _batch(self, built: Executable, other: Executable, rounds: int) -> tuple[Times, list[int]]:
        """Run both builds `rounds` times. Return their times, and the peak memory of each."""
        memory = [0, 0]

        def timed(side: int) -> float:
            run = self.check((built, other)[side])
            memory[side] = run.memory
            return run.milliseconds

        return paired.rounds_of(timed, 2, lambda times: len(times[0]) == rounds), memory


def _measurement(milliseconds: float, memory: int, size: int, message: str = "") -> Measurement:
    costs = {"time": milliseconds, "memory": memory, "size": size}
    return Measurement(milliseconds, costs={name: cost for name, cost in costs.items() if cost}, message=message)

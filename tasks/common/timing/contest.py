"""Times builds of one program against its baseline, in pairs of runs, and checks that their output is the same."""

import functools
import hashlib
import math
import random
import statistics

from supersonic.protocol import BadInput, Exported, Measurement
from supersonic_tasks.common.binary import traps
from supersonic_tasks.common.process import locks
from supersonic_tasks.common.process.execution import Failed
from supersonic_tasks.common.timing import estimates
from supersonic_tasks.common.timing.executable import Executable, Run

Pairs = list[tuple[Run, Run]]

BASELINE_RUNS, BASELINE_SECONDS = 3, 600
GLANCE = 120
"""The milliseconds of runs in one batch of pairs. A measurement is made of such batches."""
SLOWER = 1.15
"""A candidate is abandoned if both of its first two pairs of runs exceed the best ratio so far by this factor."""
PRECISE = 0.01
"""The relative standard error at which a measurement stops. A noisy machine takes more runs to reach it."""
PATIENCE = 24
"""The most batches in one measurement."""
LEAST = 0.02
"""The least relative margin of an interval. Two copies of one file differ this much by their placement in memory."""
SLOWDOWN_TOLERANCE = 1.007
"""A build with fewer edits counts as just as fast if it takes at most this many times as long."""


class Contest:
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
        self._rounds = min(15, math.ceil(GLANCE / 2 / self._reference_run.milliseconds))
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
            pairs = self._pairs(built, self._baseline, 2)
            if min(_ratio([pair]) for pair in pairs) < SLOWER * self._best_ratio:
                pairs = self._extended(built, self._baseline, pairs, PATIENCE // 3, self._best_ratio)
            # Measure a new best again: a lucky result would hide every true gain after it.
            if _ratio(pairs) < self._best_ratio:
                pairs = self._extended(built, self._baseline, self._pairs(built, self._baseline, 3 * self._rounds))
            self._best_ratio = min(self._best_ratio, _ratio(pairs))
        measurement = _measurement(_ratio(pairs) * self.baseline.value, pairs[0][0].memory, built.size)
        return self._by_digest.setdefault(built.digest, measurement) if built.digest else measurement

    def is_as_fast(self, built: Executable, other: Executable) -> bool:
        """Return whether one build is as fast as another, within `SLOWDOWN_TOLERANCE`."""
        if built.digest and built.digest == other.digest:
            return True
        with locks.alone():
            pairs = self._extended(built, other, self._pairs(built, other, 3 * self._rounds))
        return _ratio(pairs) <= SLOWDOWN_TOLERANCE

    def final(self, built: Executable) -> Exported:
        """Compare a build with the baseline afresh, and return the result with its confidence interval."""
        with locks.alone():
            pilot = self._pairs(built, self._baseline, 4 * self._rounds)  # Only to learn how noisy the machine is.
            needed = math.ceil(len(pilot) * (_error(pilot) / (PRECISE / 2)) ** 2 / estimates.BLOCKS)
            rounds = min(max(needed, 2 * self._rounds), PATIENCE // 2 * self._rounds)
            blocks = [self._pairs(built, self._baseline, rounds) for _ in range(estimates.BLOCKS)]
        races = [[[run.milliseconds for run in side] for side in zip(*block, strict=True)] for block in blocks]
        ours, theirs = estimates.block_medians(races)
        found, (own, other) = estimates.compare(theirs, ours, LEAST), blocks[0][0]
        return Exported(
            _measurement(found.value, own.memory, built.size, self.doubt),
            "unchecked" if self.doubt else "tested",
            interval=found.interval,
            baseline=_measurement(found.baseline, other.memory, self._baseline.size),
        )

    def _fails_with_traps(self) -> bool:
        with traps.laid_in(self._baseline.files), locks.working():
            try:
                self.check(self._baseline)
            except Failed:
                return True
        return False

    def _extended(
        self,
        built: Executable,
        other: Executable,
        pairs: Pairs,
        max_batches: int = PATIENCE,
        best_ratio: float = math.inf,
    ) -> Pairs:
        """Add pairs of runs until their ratio is precise, or is unlikely to beat `best_ratio`."""
        while True:
            pairs = pairs + self._pairs(built, other, self._rounds)
            if len(pairs) >= max_batches * self._rounds:
                return pairs
            if _error(pairs) < PRECISE or _ratio(pairs) * (1 + PRECISE - _error(pairs)) > best_ratio:
                return pairs

    def _pairs(self, built: Executable, other: Executable, rounds: int) -> Pairs:
        """Run both builds `rounds` times, in a random order within each pair."""
        pairs = []
        for _ in range(rounds):
            runs = {side: self.check((built, other)[side]) for side in random.sample((0, 1), 2)}
            pairs.append((runs[0], runs[1]))
        return pairs


def _error(pairs: Pairs) -> float:
    """Estimate the relative standard error of `_ratio` from the quartiles, so that a few outliers do not count."""
    low, _, high = statistics.quantiles(math.log(_ratio([pair])) for pair in pairs)
    return 0.93 * (high - low) / math.sqrt(len(pairs))


def _ratio(pairs: Pairs) -> float:
    return statistics.median(own.milliseconds / other.milliseconds for own, other in pairs)


def _measurement(milliseconds: float, memory: int, size: int, message: str = "") -> Measurement:
    costs = {"time": milliseconds, "memory": memory, "size": size}
    return Measurement(milliseconds, costs={name: cost for name, cost in costs.items() if cost}, message=message)

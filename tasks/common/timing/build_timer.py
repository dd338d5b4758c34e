"""Times builds of one program against its baseline, in pairs of runs, and checks that their output is the same."""

import functools
import hashlib
import itertools
import math
import operator
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path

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
LEAST_PAIRS = 3
MOST_BATCHES = 24
"""The most batches in one measurement."""
LEAST_MARGIN = 0.02
"""The least relative margin of an interval. Two copies of one file differ this much by their placement in memory."""
FINAL_SECONDS = 12
"""On a noisy machine, a final comparison adds rounds up to this time."""
HELD_OUT = "held-out ratio"
"""The figure for the gain over the baseline on the input that the search did not see."""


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
        if baseline.files and not self.needs(baseline.files):
            self.doubt = "--run does the same even if the built code is broken, so it does not run it"
        self._held_out = (
            BuildTimer(f"{name} on the last --run", baseline.on_held_out(), "") if baseline.held_out else None
        )

    @property
    def run_seconds(self) -> float:
        """How long the baseline takes on all its inputs."""
        return self._reference_run.milliseconds / 1000 + (self._held_out.run_seconds if self._held_out else 0)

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

    def measure(self, built: Executable, inspect: Callable[[], object] = lambda: None) -> Measurement:
        """Time a build against the baseline. `inspect` may raise `Failed`, and is called only if it is the best yet.

        Many edits leave the binary unchanged. A binary that was timed before keeps its time, so that noise cannot pass
        for a gain.
        """
        if built.digest and built.digest == self._baseline.digest:
            return self.baseline
        if built.digest in self._by_digest:
            return self._by_digest[built.digest]
        with locks.alone():
            times, memory = self._batch([built, self._baseline], 2)
            if min(map(operator.truediv, *times)) < ABANDON_RATIO * self._best_ratio:
                times = self._extended(built, times, MOST_BATCHES // 3, self._best_ratio)
            # Measure a new best again: a lucky result would hide every true gain after it.
            if typical_ratio(*times) < self._best_ratio:
                first = self._batch([built, self._baseline], 3 * self._rounds)[0]
                times = self._extended(built, first, MOST_BATCHES // 2, math.inf)
            if typical_ratio(*times) < self._best_ratio:
                inspect()
            self._best_ratio = min(self._best_ratio, typical_ratio(*times))
        measurement = _measurement(typical_ratio(*times) * self.baseline.value, memory[0], built.size)
        return self._by_digest.setdefault(built.digest, measurement) if built.digest else measurement

    def final(self, built: Executable) -> Exported:
        """Compare a build with the baseline afresh, and return the result with its confidence interval."""
        return self.finals([built])[0]

    def finals(self, builds: Sequence[Executable]) -> list[Exported]:
        """Compare builds with the baseline afresh, all in the same rounds, and on the held-out input too."""
        runners = [builds[0], self._baseline, *builds[1:]]
        with locks.alone():
            pilot, memory = self._batch(runners, 4 * self._rounds)  # It shows how noisy the machine is.
            error = relative_error(*pilot[:2])
            needed = math.ceil(len(pilot[0]) * (error / (WANTED_ERROR / 2)) ** 2 / estimates.BLOCKS)
            affordable = int(1000 * FINAL_SECONDS / estimates.BLOCKS / len(runners) / self._reference_run.milliseconds)
            rounds = max(min(needed, affordable, MOST_BATCHES // 2 * self._rounds), 2 * self._rounds)
            times = self._batch(runners, rounds * estimates.BLOCKS)[0]
        times = estimates.undisturbed(list(map(operator.add, pilot, times)), len(times[0]) // 2)
        cuts = itertools.pairwise(len(times[0]) * at // estimates.BLOCKS for at in range(estimates.BLOCKS + 1))
        blocks = estimates.block_medians([[each[start:end] for each in times] for start, end in cuts])
        results = []
        for at in (0, *range(2, len(runners))):
            found = estimates.compare(blocks[1], blocks[at], LEAST_MARGIN)
            measurement = _measurement(found.value, memory[at], runners[at].size, self.doubt)
            before = _measurement(found.baseline, memory[1], self._baseline.size)
            check = "unchecked" if self.doubt else "tested"
            results.append(Exported(measurement, check, interval=found.interval, baseline=before))
        if not self._held_out:
            return results
        others = self._held_out.finals([each.on_held_out() for each in builds])
        return [replace(each, figures={HELD_OUT: ratio_of(other)}) for each, other in zip(results, others, strict=True)]

    def needs(self, files: Sequence[Path]) -> bool:
        """Return whether a run of the baseline fails if these files of it are broken."""
        with traps.laid_in(files), locks.working():
            try:
                self.check(self._baseline)
            except Failed:
                return True
        return False

    def _extended(self, built: Executable, times: Times, batches: int, best_ratio: float) -> Times:
        """Add batches of runs, up to so many, until their ratio is precise or is unlikely to beat `best_ratio`."""
        while True:
            times = list(map(operator.add, times, self._batch([built, self._baseline], self._rounds)[0]))
            calm = estimates.undisturbed(times, LEAST_PAIRS)
            error = relative_error(*calm)
            unlikely = typical_ratio(*calm) * (1 + WANTED_ERROR - error) > best_ratio
            if len(times[0]) >= batches * self._rounds or error < WANTED_ERROR or unlikely:
                return calm

    def _batch(self, builds: Sequence[Executable], rounds: int) -> tuple[Times, list[int]]:
        """Run each build `rounds` times. Return their times, and the peak memory of each."""
        memory = [0] * len(builds)

        def timed(side: int) -> float:
            run = self.check(builds[side])
            memory[side] = run.memory
            return run.milliseconds

        return paired.rounds_of(timed, len(builds), lambda times: len(times[0]) == rounds), memory


def ratio_of(final: Exported) -> float:
    """Return how many times as fast as the baseline a result of `finals` is."""
    assert final.baseline
    return final.baseline.value / final.measurement.value


def _measurement(milliseconds: float, memory: int, size: int, message: str = "") -> Measurement:
    costs = {"time": milliseconds, "memory": memory, "size": size}
    return Measurement(milliseconds, costs={name: cost for name, cost in costs.items() if cost}, message=message)

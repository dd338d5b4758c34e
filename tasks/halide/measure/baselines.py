"""The schedules that a user already has: their own, and those of Halide's autoschedulers.

They are slow to make, so they are kept with their programs in SuperSonic's home folder.
"""

import json
import shutil
import statistics
from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path

from supersonic_tasks.common.machine.home import provided
from supersonic_tasks.common.process.execution import Failed
from supersonic_tasks.halide.measure.bench import MEMORY_BYTES, Bench
from supersonic_tasks.halide.pipeline import definitions, ports

OWN, PLAIN = "your schedule", "the plain schedule"
_ATTEMPTS: Mapping[str, list[dict[str, str]]] = {
    "Adams2019": [{"beam_size": "32"}, {"beam_size": "1"}],
    "Mullapudi2016": [{}],
}
"""The options to try for each autoscheduler. The next are tried only if the last ran out of time or memory."""
AUTOSCHEDULERS = tuple(_ATTEMPTS)
RUN_SECONDS = 20


@dataclass(frozen=True)
class Baseline:
    """A schedule that candidates are compared with."""

    name: str
    file: str = ""
    """The path of the scheduled pipeline. It and `program` are empty if there is no correct schedule."""
    program: str = ""
    options: Mapping[str, str] = field(default_factory=dict)
    milliseconds: float = 0.0
    remark: str = ""
    seconds: float = 0.0
    """How long the autoscheduler took."""


def find(key: str, bench: Bench, seconds: int) -> list[Baseline]:
    """Return the baselines, the fastest first and the failed ones last. `key` names the cache entry."""

    def fill(folder: Path) -> None:
        with ThreadPoolExecutor(bench.threads) as pool:
            made = [pool.submit(_autoschedule, name, folder, bench, seconds) for name in _ATTEMPTS]
            made += [pool.submit(_own, folder, bench)] if (bench.folder / ports.SCHEDULED).exists() else []
        found = [each.result() for each in made]
        if not any(each.file for each in found):
            shutil.copy(bench.folder / "plain", folder)
            found.append(Baseline(PLAIN, program="plain"))
        programs = [each.program for each in found if each.program]
        times = bench.race([folder / each for each in programs], seconds=0.5, rounds=(5, 200))
        medians = dict(zip(programs, map(statistics.median, times), strict=True))
        records = [asdict(replace(each, milliseconds=medians.get(each.program, 0.0))) for each in found]
        (folder / "baselines.json").write_text(json.dumps(records))

    folder = provided(f"halide-baselines/{key}", fill)
    stored = [Baseline(**each) for each in json.loads((folder / "baselines.json").read_text())]
    found = [
        replace(each, file=each.file and str(folder / each.file), program=each.program and str(folder / each.program))
        for each in stored
    ]
    return sorted(found, key=lambda each: (not each.program, each.milliseconds))


def _own(folder: Path, bench: Bench) -> Baseline:
    """The user's schedule may need sizes that its tiles divide, so it is checked only at the estimated one."""
    shutil.copy(bench.folder / (file := ports.SCHEDULED), folder)
    if device := [each.name for each in definitions.read((folder / file).read_bytes()) if each.on_device]:
        return Baseline(OWN, remark=f"{OWN} is no baseline, as it runs '{device[0]}' on a GPU or another device")
    try:
        bench.build(folder / "own", bench.sizes[:1], file=str(folder / file))
    except Failed as failure:
        cause = "gives other pixels than the plain one" if failure.outcome == "wrong-output" else "fails"
        return Baseline(OWN, remark=f"{OWN} is no baseline, as it {cause} ({str(failure)[:200]})")
    return Baseline(OWN, file, "own")


def _autoschedule(name: str, folder: Path, bench: Bench, seconds: int) -> Baseline:
    file, remark = f"{name}.hlpipe", ""
    for options in _ATTEMPTS[name]:
        try:
            given = options | {"parallelism": str(bench.threads)}
            reply = bench.ask("autoschedule", name=name, options=given, file=str(folder / file), seconds=seconds)
            bench.build(folder / name, bench.sizes, 4 * seconds + 30, RUN_SECONDS, file=str(folder / file))
        except Failed as failure:
            if failure.outcome not in ("timeout", "memory"):
                return Baseline(name, remark=f"{name} gave no correct schedule ({str(failure)[:160]})")
            limit = f"{seconds} s" if failure.outcome == "timeout" else f"{MEMORY_BYTES >> 30} GB"
            remark = f"{name} ran with a beam of 1, as 32 took over {limit}"
        else:
            return Baseline(name, file, name, given, remark=remark, seconds=reply["seconds"])
    return Baseline(name, remark=f"{name} gave no schedule within {limit}")

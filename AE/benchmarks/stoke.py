"""The stoke task.

    python -m AE.benchmarks.stoke scan OUT      third-party projects: functions found, eligible, improved and proved
    python -m AE.benchmarks.stoke kernels OUT [--objective latency]      p01 to p25, at 30 s each
    python -m AE.benchmarks.stoke methods       the client beside `prior` and each fixed setting, on unseen kernels
    python -m AE.benchmarks.stoke engine        proposals a second on one core, and how many change live code

The scan needs Debian 12, whose source packages have the projects. Whatever is finished in OUT is kept.
"""

import argparse
import functools
import os
import shutil
import time
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from statistics import geometric_mean
from typing import Any

import numpy as np

import supersonic
from AE.benchmarks import debian, programs
from AE.benchmarks.tables import kept, row
from AE.peers.engine import fixed
from supersonic.deploy import optimise, preparing
from supersonic.deploy.methods import Method
from supersonic.environment.evaluator import Evaluator
from supersonic.environment.problem import Budget
from supersonic.learning.components import Components
from supersonic.protocol import Program
from supersonic.protocol.connection import TaskSpec
from supersonic.report.wording import ratio
from supersonic.search.leaderboard import interval
from supersonic.storage.request import MethodChoice
from supersonic_tasks.common.corpus import sources
from supersonic_tasks.stoke import generated
from supersonic_tasks.stoke.plan import Plan, run_chunk
from supersonic_tasks.stoke.service import OBJECTIVES, StokeTask
from supersonic_tasks.stoke.settings import SETTINGS

PROJECTS = (
    *("bzip2", "expat", "libdeflate", "libjsoncpp", "ninja-build"),
    *("libgsm", "utf8proc", "xxhash", "libwebp", "libzstd"),
)
"""Each compiles without being configured first."""
OF_THE_CORPUS = ("gumbo", "hoedown", "libpng", "lz4", "zlib", "argon2")
KINDS = ("latency", "throughput", "call", "array")
CHUNKS, KERNELS = 13, 40
"""The first evaluation is of the start."""


def scan(out: Path) -> None:
    def scanned(name: str) -> dict[str, Any]:
        folder = (
            debian.upstream_source(name, programs.TABLE["debian"][name])
            if name in PROJECTS
            else sources.project_folder(name)
        )
        shutil.rmtree(out / name, ignore_errors=True)
        began = time.monotonic()
        try:
            result = supersonic.deploy("stoke", folder, out=out / name, cflags="-DNDEBUG", remember="no").to_json()
        except supersonic.BadInput as error:
            result = {"programs": [], "skipped": {}, "error": str(error)}
        return result | {"seconds": time.monotonic() - began}

    row("project", "functions", "eligible", "improved", "seconds", heading=True)
    wins = []
    for name in (*PROJECTS, *OF_THE_CORPUS):
        result = kept(out / f"{name}.json", functools.partial(scanned, name))
        improved = [each for each in result["programs"] if each.get("ratio", 1) > 1]
        eligible = len(result["programs"])
        functions = eligible + sum(":" in each for each in result["skipped"])
        counted = "" if "error" in result else str(functions)  # With none eligible, there is no result to count in.
        row(name, counted, str(eligible), str(len(improved)), f"{result['seconds']:.0f}")
        wins += [(name, each) for each in improved]
    row("project", "function", "gain", *KINDS, "check", heading=True)
    for name, each in wins:
        row(name, f"`{each['name'].partition(' ')[2]}`", *(f"{one:.2f}" for one in _ratios(each)), each["check"])


def kernels(out: Path, objective: str) -> None:
    """Print the kernels that were rewritten. The others count as 1 in the geomean."""

    def deployed() -> dict[str, Any]:
        shutil.rmtree(out / objective, ignore_errors=True)
        options: dict[str, Any] = {"objective": objective, "remember": "no", "budget": "30s"}
        return supersonic.deploy("stoke", out=out / objective, **options).to_json()

    found, table = kept(out / f"{objective}.json", deployed)["programs"], []
    row("kernel", "gain", *KINDS, "form", "check", "seconds", heading=True)
    for each in found:
        if each["check"] == "baseline":
            table.append([1.0] * (1 + len(KINDS)))
            continue
        table.append(_ratios(each))
        form = "C" if each["figures"].get("portable C") else "assembly"
        row(f"`{each['name']}`", *(f"{one:.2f}" for one in table[-1]), form, each["check"], f"{each['seconds']:.0f}")
    means = (f"{geometric_mean(each):.3f}" for each in zip(*table, strict=True))
    row(f"geomean of all {len(found)}", *means, "", "", f"{geometric_mean(each['seconds'] for each in found):.0f}")


def _ratios(result: dict[str, Any]) -> list[float]:
    return [result["ratio"], *(result["figures"][f"{kind} ratio"] for kind in KINDS)]


def methods() -> None:
    """The kernels are from seeds beyond those of the benchmarks, and the gains are of estimated cycles."""

    def curves(seed: int) -> dict[str, list[float]]:
        subject, found = evaluator.open(Program(f"{seed}.c", content=generated.source(seed).encode())), {}
        for name, method in searches.items():
            curve = optimise.explore(evaluator, subject, action_set, method, Budget(CHUNKS), 0).curve
            found[name] = [max([1, *(best for at, best in curve if at <= each)]) for each in (1 + CHUNKS // 3, CHUNKS)]
        return found

    with Evaluator(TaskSpec("stoke", {"remember": "no", "proposals": "100000"}), logged=False) as evaluator:
        action_set, searches = evaluator.description.action_sets[0], dict[str, Method]()
        for name in ("client", "prior", "random"):
            searches[name] = preparing.prepare(evaluator, MethodChoice(method=name), Components.of([])).method
        searches |= {name: fixed([name]) for name in SETTINGS}
        with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
            found = list(pool.map(curves, range(generated.COUNT, generated.COUNT + KERNELS)))
    logs = {name: np.log([each[name] for each in found]) for name in searches}
    best = max(SETTINGS, key=lambda name: logs[name][:, 1].mean())
    row(
        "method",
        f"{CHUNKS // 3} chunks",
        f"{CHUNKS - 1} chunks",
        "the client's first over its last (95%)",
        heading=True,
    )
    for name in ("client", "prior", "random", best):
        ahead = logs["client"][:, 0] - logs[name][:, 1]
        lead = "" if name == "client" else ratio(float(np.exp(ahead.mean())), interval(ahead))
        row(f"`{name}`", *(f"{each:.3f}" for each in np.exp(logs[name].mean(axis=0))), lead)


def speed(task: StokeTask, programs: Sequence[Program]) -> None:
    proposals = int(task.settings["proposals"])
    print("| setting | million proposals a second | change live code | accepted |\n|---|---|---|---|")
    totals = {}
    for name, setting in SETTINGS.items():
        seconds = live = accepted = 0.0
        for kernel in map(task.kernel, programs):
            began = time.perf_counter()
            chunk = run_chunk(kernel, Plan.start(kernel), setting, proposals, 1)
            seconds, live, accepted = (
                seconds + time.perf_counter() - began,
                live + chunk.live,
                accepted + chunk.accepted,
            )
        totals[name] = np.array([seconds, live, accepted])
    made = proposals * len(programs)
    for name, (seconds, live, accepted) in (totals | {"all": np.mean(list(totals.values()), axis=0)}).items():
        print(f"| {name} | {made / seconds / 1e6:.1f} | {live / made:.0%} | {accepted / made:.1%} |")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("what", choices=("scan", "kernels", "methods", "engine"))
    parser.add_argument("out", type=Path, nargs="?", default=Path("runs/stoke"))
    parser.add_argument("--objective", choices=OBJECTIVES, default="both")
    options = parser.parse_args()
    options.out.mkdir(parents=True, exist_ok=True)
    if options.what == "scan":
        scan(options.out)
    elif options.what == "kernels":
        kernels(options.out, options.objective)
    elif options.what == "methods":
        methods()
    else:
        task = StokeTask()
        speed(task, [each for each in task.describe().benchmarks if each.split == "test"])


if __name__ == "__main__":
    main()

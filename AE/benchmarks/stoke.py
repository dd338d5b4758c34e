"""The stoke task.

The scan needs Debian 12, whose source packages have the projects. Whatever is finished in OUT is kept.
"""

import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from statistics import geometric_mean
from typing import Any

import numpy as np

from AE.harness import command, debian
from AE.harness.deploys import deployed
from AE.harness.search import best_after, negated, search
from AE.peers.engine import fixed
from AE.report import leads
from AE.report.markdown import Table
from AE.storage.records import kept
from supersonic.deploy import guided
from supersonic.deploy.methods import Method
from supersonic.environment.evaluator import Evaluator
from supersonic.learning.client import Client
from supersonic.learning.components import Components
from supersonic.protocol import BadInput, Program
from supersonic.protocol.connection import TaskSpec
from supersonic.storage.provenance import cores
from supersonic_tasks.common.corpus import sources
from supersonic_tasks.stoke.benchmarks import random_kernels
from supersonic_tasks.stoke.engine.settings import SETTINGS
from supersonic_tasks.stoke.search.plan import Plan, run_chunk
from supersonic_tasks.stoke.service import CLIENT, StokeTask

PROJECTS = (
    *("bzip2", "expat", "libdeflate", "libjsoncpp", "ninja-build"),
    *("libgsm", "utf8proc", "xxhash", "libwebp", "libzstd"),
)
"""Each compiles without being configured first."""
OF_THE_CORPUS = ("gumbo", "hoedown", "libpng", "lz4", "zlib", "argon2")
KINDS = ("latency", "throughput", "call", "array")
CHUNKS, KERNELS = (1, 4, 12), 40
"""The first evaluation is of the start."""


def scan(out: Path) -> None:
    """Third-party projects: the functions found, eligible, improved and proved."""

    def scanned(name: str) -> dict[str, Any]:
        folder = debian.upstream_source(name) if name in PROJECTS else sources.project_folder(name)
        began = time.monotonic()
        try:
            result = deployed("stoke", folder, out / name, cflags="-DNDEBUG", remember="no")
        except BadInput as error:
            result = {"programs": [], "skipped": {}, "error": str(error)}
        return result | {"seconds": time.monotonic() - began}

    counts = Table("project", "functions", "eligible", "improved", "seconds")
    wins = Table("project", "function", "gain", *KINDS, "check", digits=2)
    for name in (*PROJECTS, *OF_THE_CORPUS):
        result = kept(out / f"{name}.json", scanned, name)
        eligible, improved = len(result["programs"]), [each for each in result["programs"] if each.get("ratio", 1) > 1]
        # With none eligible, there is no result to count in.
        functions = "" if "error" in result else eligible + sum(":" in each for each in result["skipped"])
        counts.add(name, functions, eligible, len(improved), round(result["seconds"]))
        for each in improved:
            wins.add(name, f"`{each['name'].partition(' ')[2]}`", *_ratios(each), each["check"])
    print(counts, wins, sep="\n\n")


def kernels(out: Path, objective: str = "both") -> None:
    """p01 to p25, at 30 s each. Those that keep their baseline are not shown, and count as 1 in the geomean."""
    options = {"objective": objective, "remember": "no", "budget": "30s"}
    found = kept(out / f"{objective}.json", deployed, "stoke", None, out / objective, **options)["programs"]
    table = Table("kernel", "gain", *KINDS, "form", "check", "seconds", digits=2)
    for each in (each for each in found if each["check"] != "baseline"):
        form = "C" if each["figures"].get("portable C") else "assembly"
        table.add(f"`{each['name']}`", *_ratios(each), form, each["check"], round(each["seconds"]))
    means = (f"{geometric_mean(each):.3f}" for each in zip(*map(_ratios, found), strict=True))
    table.add(f"geomean of all {len(found)}", *means, "", "", round(geometric_mean(each["seconds"] for each in found)))
    print(table)


def _ratios(result: dict[str, Any]) -> list[float]:
    unchanged = result["check"] == "baseline"
    return [result["ratio"], *(1.0 if unchanged else result["figures"][f"{kind} ratio"] for kind in KINDS)]


def methods() -> None:
    """The client beside its controls and one fixed setting, on unseen kernels. The gains are of estimated cycles.

    The first chunk is the rollout. Each kernel is searched with three seeds.
    """

    def gains(number: int, seed: int) -> list[list[float]]:
        subject = evaluator.open(Program(f"{number}.c", content=random_kernels.source(number).encode()))
        searches = (search(evaluator, subject, each, CHUNKS[-1], seed=seed) for each in ways.values())
        return [[best_after(spent, each.problem.curve) for spent in CHUNKS] for each in searches]

    spec = TaskSpec("stoke", {"remember": "no", "proposals": "100000"})
    with Evaluator(spec, logged=False) as evaluator, ThreadPoolExecutor(cores()) as pool:
        client = negated(Client.load(CLIENT))
        ways: dict[str, str | Method] = {"client": "client", "prior": "prior", "random": "random"}
        ways["negated"] = guided.by_client(client, client.policy(Components()))
        ways["part"] = fixed(["part"])
        numbers = range(random_kernels.COUNT, random_kernels.COUNT + KERNELS)
        found = np.exp(np.log([list(pool.map(gains, numbers, [seed] * KERNELS)) for seed in range(3)]).mean(axis=0))
    ratios = dict(zip(ways, found.transpose(1, 0, 2), strict=True))
    runs = [(name, chunks) for name in ways for chunks in CHUNKS]
    print(leads.table(runs, np.hstack(list(ratios.values())), "geomean"))


def engine() -> None:
    """Proposals a second on one core, and how many change live code."""

    def spent(program: Program, name: str) -> tuple[float, int, int]:
        kernel, began = task.kernel(program), time.perf_counter()
        chunk = run_chunk(kernel, Plan.start(kernel), SETTINGS[name], proposals, 1)
        return time.perf_counter() - began, chunk.live, chunk.accepted

    task = StokeTask()
    proposals, tests = int(task.settings["proposals"]), [p for p in task.describe().benchmarks if p.split == "test"]
    means = {name: np.mean([spent(each, name) for each in tests], axis=0) / proposals for name in SETTINGS}
    table = Table("setting", "million proposals a second", "change live code", "accepted")
    for name, (seconds, live, accepted) in (means | {"all": np.mean(list(means.values()), axis=0)}).items():
        table.add(name, f"{1e-6 / seconds:.1f}", f"{live:.0%}", f"{accepted:.1%}")
    print(table)


if __name__ == "__main__":
    command.run(scan, kernels, methods, engine)

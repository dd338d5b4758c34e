"""A client beside its prior, or the plain methods, on the llvm task's test projects, at equal evaluations.

    python -m AE.benchmarks.methods OUT [--language c|c++] [--evals 1,4,30] [--methods client,prior] [--client DIR]

Each budget is a deploy of its own, since a search spends its last evaluation otherwise than the rest.
Finished rows in OUT are kept, so the command can be run again to carry on.
"""

import argparse
import json
import shutil
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

import supersonic
from AE.benchmarks.tables import row
from supersonic.deploy.preparing import PLAIN
from supersonic.report.wording import ratio
from supersonic.search.leaderboard import interval
from supersonic_tasks.common.corpus import sources


def test_programs(language: str) -> list[str]:
    names = [each.name for each in sources.benchmarks() if each.split == "test"]
    return [name for name in names if name.endswith(".c") == (language == "c")]


def measure(method: str, programs: Sequence[str], client: Path | None, folder: Path, evals: int) -> list[Any]:
    if not (folder / "result.json").exists():
        shutil.rmtree(folder, ignore_errors=True)
        needed = None if method in PLAIN else client
        supersonic.deploy("llvm", programs, out=folder, evals=evals, method=method, client=needed, progress=False)
    return json.loads((folder / "result.json").read_text())["programs"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("out", type=Path)
    parser.add_argument("--client", type=Path)
    parser.add_argument("--language", choices=("c", "c++"), default="c")
    parser.add_argument("--methods", default="client,prior")
    parser.add_argument("--evals", default="30")
    options = parser.parse_args()

    programs, methods = test_programs(options.language), options.methods.split(",")
    projects = np.array([each.partition("/")[0] for each in programs])
    names = list(dict.fromkeys(projects))
    row("evaluations", "method", "geomean", f"`{methods[0]}` over it (95%)", *names, "worst file", heading=True)
    for evals in map(int, options.evals.split(",")):
        logs = {}
        for method in methods:
            found = measure(method, programs, options.client, options.out / f"{method}-{evals}", evals)
            own = logs[method] = np.log([each["ratio"] for each in found])
            ahead = logs[methods[0]] - own
            lead = "" if method == methods[0] else ratio(float(np.exp(ahead.mean())), interval(ahead))
            means = (f"{np.exp(each):.3f}" for each in (*(own[projects == name].mean() for name in names), own.min()))
            row(str(evals), f"`{method}`", f"{np.exp(own.mean()):.3f}", lead, *means)


if __name__ == "__main__":
    main()

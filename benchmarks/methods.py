"""A client beside its parts, or the plain methods, on the llvm task's test projects, at equal evaluations.

    python -m benchmarks.methods OUT [--client DIR] [--methods client,prior,start+ranked,ranked]

Two rows take the client apart. `prior` has all but the trained policy: its actions lead their bundles in the order of
their mean gain. `start+ranked` has only its learned start, and then single edits in the ranked order.
Finished rows in OUT are kept, so the command can be run again to carry on.
"""

import argparse
import json
import shutil
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

import supersonic
from supersonic.policy_definition.network import Network, Policy
from supersonic.runs.client import Client
from supersonic.stages.leaderboard import interval
from supersonic_tasks.llvm.service import CLIENT

ABLATIONS = ("start+ranked", "prior")


def ablated(client: Client, name: str) -> Client:
    """A client that takes its actions in a fixed order, whatever it sees."""
    actions = client.actions if name == "prior" else client.ranking[: len(client.actions)]
    order = -np.arange(len(actions), dtype=np.float32)
    network = Network.fresh(client.policy.scores.inputs, (), order, np.random.default_rng(0))
    return replace(client, actions=actions, policy=Policy(network), effects=client.effects if name == "prior" else None)


def measure(name: str, client: Path, out: Path, evals: int) -> list[dict[str, Any]]:
    folder = out / name
    if not (folder / "result.json").exists():
        shutil.rmtree(folder, ignore_errors=True)
        if name in ABLATIONS:
            ablated(Client.load(client), name).save(out / f"{name}-client")
            supersonic.deploy("llvm", out=folder, evals=evals, client=out / f"{name}-client")
        else:
            needed = None if name in ("random", "greedy", "genetic") else client
            supersonic.deploy("llvm", out=folder, evals=evals, method=name, client=needed)
    return json.loads((folder / "result.json").read_text())["programs"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("out", type=Path)
    parser.add_argument("--client", type=Path, default=CLIENT)
    parser.add_argument("--methods", default="client,prior,start+ranked,ranked")
    parser.add_argument("--evals", type=int, default=30)
    options = parser.parse_args()

    results = {name: measure(name, options.client, options.out, options.evals) for name in options.methods.split(",")}
    logs = {name: np.log([each["ratio"] for each in programs]) for name, programs in results.items()}
    first = next(iter(results))
    projects = np.array([each["name"].partition("/")[0] for each in results[first]])
    names = list(dict.fromkeys(projects))
    print(f"| method | geomean | {first} over it (95%) | after 10 | {' | '.join(names)} | worst file |")
    print("|---" * (5 + len(names)) + "|")
    for name, ratios in logs.items():
        low, high = interval(logs[first] - ratios) or (1, 1)
        lead = "" if name == first else f"{np.exp((logs[first] - ratios).mean()):.3f} ({low:.3f}-{high:.3f})"
        early = np.log([max([1, *(ratio for at, ratio in each["curve"] if at <= 10)]) for each in results[name]])
        parts = [early.mean(), *(ratios[projects == each].mean() for each in names), ratios.min()]
        print(f"| `{name}` | {np.exp(ratios.mean()):.3f} | {lead} | {' | '.join(f'{np.exp(x):.3f}' for x in parts)} |")


if __name__ == "__main__":
    main()

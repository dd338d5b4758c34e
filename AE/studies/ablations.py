"""The clients of the code-size ablations. The product's own stages make them, all from one survey."""

import shutil
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import supersonic
from supersonic.learning.client import MANIFEST
from supersonic.protocol import Observation

SPACE: Mapping[str, Any] = {
    "StateFunctions": ["Features", "Actionhistory", "Word2vec"],
    "RewardFunctions": ["relative_measure", "tanh", "func"],
    "RLAlgorithms": ["PPO", "DQN", "QLearning", "A2C"],
}
"""What `searched` is the winner of."""


def none(observation: Observation) -> list[float]:
    """The state that says nothing of the program."""
    return [0.0]


def train(method: str, effort: Mapping[str, int], clients: Path, say: Callable[[str], object]) -> None:
    """Make the client in the folder `clients / method`, unless it is there."""
    if (clients / method / MANIFEST).exists():
        return
    run = clients / "runs" / ("searched" if method == "tuned" else method)
    if method == "tuned":
        train("searched", effort, clients, say)
    say(f"training {method}")
    if method == "tuned":
        supersonic.tune(run, trials=effort["trials"], progress=False)
    else:
        shutil.rmtree(run, ignore_errors=True)  # The store still has what an unfinished one measured.
        sizes: dict[str, Any] = dict(effort)
        supersonic.search("llvm", out=run, policy=_policy(method), progress=False, **sizes)
    shutil.copytree(run / "client", clients / method, dirs_exist_ok=True)


def _policy(method: str) -> "supersonic.SuperOptimizer":
    if method == "searched":
        return supersonic.SuperOptimizer(**SPACE)
    state = method.removeprefix("PPO-")
    return supersonic.SuperOptimizer([none if state == "none" else state], ["relative_measure"], ["PPO"])

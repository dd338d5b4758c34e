"""The meta-optimiser's strategies side by side, replayed on one recorded table of trial scores.

`--record RUN` first takes the table from a search that tried every combination. Each replay shuffles the lists
of components, so that no strategy gains from their order, and has two trials under way at a time.
"""

import json
import statistics
from collections import deque
from pathlib import Path
from typing import Any

import numpy as np

import supersonic
from AE.harness import command
from AE.report.markdown import Table
from supersonic.search.strategies import STRATEGIES

TABLE = Path(__file__).with_name("trial_scores.json")
SPENT = (4, 8, 12, 16, 24)
JOBS = 2

Ratios = dict[tuple[str, ...], list[float]]


def write_table(run: Path) -> None:
    trials = [each for each in supersonic.status(run)["trials"] if each["stage"] == "search"]
    rows = [json.dumps({"policy": each["policy"], "ratios": [round(x, 6) for x in each["ratios"]]}) for each in trials]
    TABLE.write_text("[\n" + ",\n".join(sorted(rows)) + "\n]\n")


def replay(table: Ratios, name: str, seed: int) -> Any:
    """The best score so far, after each trial."""
    rng = np.random.default_rng([seed, 1])
    lists = [rng.permutation(sorted(set(names))).tolist() for names in zip(*table, strict=True)]
    strategy = STRATEGIES[name]([len(names) for names in lists], seed)
    running = deque(strategy.propose() for _ in range(JOBS))
    scores = []
    for _ in range(max(SPENT)):
        choice = running.popleft()
        strategy.tell(choice, table[tuple(names[at] for names, at in zip(lists, choice, strict=True))])
        scores.append(strategy.score(choice))
        running.append(strategy.propose())
    return np.maximum.accumulate(scores)


def main(record: Path | None = None, seeds: int = 3000) -> None:
    if record:
        write_table(record)
    table = {tuple(row["policy"].values()): row["ratios"] for row in json.loads(TABLE.read_text())}
    scores = [statistics.geometric_mean(ratios) for ratios in table.values() if ratios]
    print(f"{len(table)} combinations score from {min(scores):.4f} to {max(scores):.4f}")
    found = Table("strategy", *(f"{count} trials" for count in SPENT), "mean shortfall x 10,000", digits=4)
    for name in STRATEGIES:
        curves = np.array([replay(table, name, seed) for seed in range(seeds)])
        shortfall = 1e4 * (max(scores) - curves.mean(axis=1))
        margin = 1.96 * shortfall.std() / np.sqrt(len(shortfall))
        found.add(f"`{name}`", *(curves[:, n - 1].mean() for n in SPENT), f"{shortfall.mean():.2f} ± {margin:.2f}")
    print(found)


if __name__ == "__main__":
    command.run(main)

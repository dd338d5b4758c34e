"""The stoke task on its test programs, p01 to p25.

python -m benchmarks.stoke speed        proposals a second on one core, and how many change live code
python -m benchmarks.stoke steering     the client beside each fixed setting and round-robin, by estimated cycles
"""

import argparse
import itertools
import time
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from supersonic.environment.evaluator import Evaluator
from supersonic.environment.problem import Budget
from supersonic.policy_definition.components import Components
from supersonic.protocol import Program
from supersonic.protocol.connection import TaskSpec
from supersonic.stages import optimise
from supersonic.stages.guide import prepare
from supersonic_tasks.stoke.plan import Plan, run_chunk
from supersonic_tasks.stoke.service import StokeTask
from supersonic_tasks.stoke.settings import SETTINGS

Curve = NDArray[np.float64]
"""The log of the best ratio after each chunk."""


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


def steering(task: StokeTask, programs: Sequence[Program], chunks: int, seeds: int) -> None:
    def scripted(names: Sequence[str], program: Program, seed: int) -> Curve:
        """No setting rests here. Each seed begins the round at another place."""
        opened, rng, curve = task.open(program), np.random.default_rng(seed), []
        candidate, first = opened.starts[0], seed * len(names) // seeds
        for name in itertools.islice(itertools.cycle(names), first, first + chunks):
            candidate = task.apply(program, replace(candidate, seed=int(rng.integers(2**63))), name)
            curve.append(opened.baseline.value / task.measure(program, candidate).value)
        return np.log(curve)

    with Evaluator(TaskSpec("stoke", task.settings)) as evaluator, ThreadPoolExecutor(2) as pool:
        guide = prepare(evaluator, "client", None, None, Components(), 0)

        def guided(program: Program, seed: int) -> Curve:
            budget = Budget(chunks + 1)  # The first evaluation is the start, which makes no proposal.
            found = optimise.explore(evaluator, evaluator.open(program), guide.action_set, guide.method, budget, seed)
            return np.log([max([1, *(r for at, r in found.curve if at <= n + 2)]) for n in range(chunks)])

        runs = list(zip(*itertools.product(programs, range(seeds)), strict=True))
        curves = {"client": np.mean(list(pool.map(guided, *runs)), axis=0)}
        for name, names in {"round-robin": list(SETTINGS), **{each: [each] for each in SETTINGS}}.items():
            curves[name] = np.mean(list(pool.map(scripted, itertools.repeat(names), *runs)), axis=0)
    shown = [each for each in (1, 2, 4, 8, 16, 32, 64) if each < chunks] + [chunks]
    print(f"| steering | {' | '.join(f'after {each}' for each in shown)} | chunks the client needs for its last |")
    print("|---" * (len(shown) + 2) + "|")
    for name, curve in sorted(curves.items(), key=lambda each: -each[1][-1]):
        needed = np.flatnonzero(curves["client"] >= curve[-1] - 1e-9)
        cells = " | ".join(f"{np.exp(curve[each - 1]):.3f}" for each in shown)
        print(f"| {name} | {cells} | {needed[0] + 1 if len(needed) else f'over {chunks}'} |")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("what", choices=("speed", "steering"))
    parser.add_argument("--march", default="x86-64-v3")
    parser.add_argument("--chunks", type=int, default=12)
    parser.add_argument("--seeds", type=int, default=2)
    options = parser.parse_args()
    task = StokeTask({"march": options.march})
    programs = [each for each in task.describe().benchmarks if each.split == "test"]
    if options.what == "speed":
        speed(task, programs)
    else:
        steering(task, programs, options.chunks, options.seeds)


if __name__ == "__main__":
    main()

"""Builds Csmith programs with random and with winning plans, and compares their output with that at -O0.

The winning plans are those in the DEPLOYED folders, of the llvm and flags tasks.
It needs Debian's csmith and libcsmith-dev.
"""

import functools
import json
import random
import tempfile
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from pathlib import Path
from typing import Annotated

import typer

from AE.harness import command
from AE.report.markdown import Table
from supersonic.storage.provenance import cores
from supersonic_tasks.common.builds import toolchain
from supersonic_tasks.common.process import execution
from supersonic_tasks.common.process.execution import Limits
from supersonic_tasks.flags import actions as flag_actions
from supersonic_tasks.flags import compiler
from supersonic_tasks.llvm.clang import cc1
from supersonic_tasks.llvm.clang.steps import Steps
from supersonic_tasks.llvm.edits import actions, catalogue
from supersonic_tasks.llvm.units import stock_commands
from supersonic_tasks.llvm.units.compiler import Compiler

CFLAGS = ("-w", "-I/usr/include/csmith")
EDITS = 12
"""In a random plan."""
NO_BUILD = b"does not build"


@dataclass
class Family:
    """One table of actions."""

    level: str
    steps: Callable[[Sequence[str], str], list[list[str]]]
    """The commands that build `program` from `source.c` by a plan."""
    draw: Callable[[random.Random], list[str]]
    winners: list[list[str]] = field(default_factory=list)

    def output(self, plan: Sequence[str], folder: str) -> bytes:
        if any(execution.run(step, Limits(60), folder).status for step in self.steps(plan, folder)):
            return NO_BUILD
        done = execution.run(["./program"], Limits(5), folder)
        return b"status %d" % done.status if done.status else done.stdout


def llvm(objective: str, level: str) -> Family:
    tools = toolchain.find("")
    table = actions.Actions(catalogue.edits(tools, objective))
    shared = Compiler(tools, table, level, 60)

    def steps(plan: Sequence[str], folder: str) -> list[list[str]]:
        job = cc1.ask([tools.clang, *tools.flags, *CFLAGS, level, "-c", "source.c"], folder, shared.warm)
        three = Steps(job, shared.tools(shared.warm), Path(folder))
        settings = table.settings("\n".join(each for each in plan if each in table.edits), three.pipeline)
        link = [tools.clang, *tools.flags, "source.o", "-o", "program"]
        return [*(["sh", "-c", line] for line in stock_commands.script(three, settings)), link]

    names = [name for name, edit in table.edits.items() if edit.knob]
    return Family(level, steps, lambda rng: functools.reduce(table.apply, rng.sample(names, EDITS), "").split())


def gcc(objective: str, level: str) -> Family:
    table = flag_actions.Actions(compiler.offer(compiler.find("gcc", ""), objective, ()), (), "gcc")

    def draw(rng: random.Random) -> list[str]:
        plan = level
        for _ in range(EDITS):
            legal = [name for name, on in zip(table.set.actions[:-1], table.mask(plan, level), strict=False) if on]
            plan = table.apply(plan, rng.choice(legal), level)
        return plan.split()

    return Family(level, lambda plan, _: [["gcc", *CFLAGS, level, *plan, "source.c", "-o", "program"]], draw)


def winners(folder: Path) -> Iterator[tuple[str, list[str]]]:
    result = json.loads((folder / "result.json").read_text())
    family = f"{result['task']} {'speed' if result['metric'] == 'ms' else 'size'}"
    for file in folder.glob("recipes.json"):
        yield from ((family, each["edits"]) for each in json.loads(file.read_text())["units"].values())
    yield from ((family, json.loads(file.read_text())["edits"]) for file in sorted(folder.glob("*/recipe.json")))
    yield from ((family, file.read_text().split()) for file in sorted(folder.glob("*/flags.txt")))


def trial(families: dict[str, Family], seed: int) -> Counter[tuple[str, str, str]]:
    counts: Counter[tuple[str, str, str]] = Counter()
    rng, tools = random.Random(seed), toolchain.find("")
    with tempfile.TemporaryDirectory() as folder:
        execution.run(["csmith", "--seed", str(seed), "-o", "source.c"], Limits(), folder)
        execution.run([tools.clang, *tools.flags, *CFLAGS, "-O0", "source.c", "-o", "program"], Limits(), folder)
        if (baseline := execution.run(["./program"], Limits(1), folder)).status:
            return counts  # Some never end. An optimiser may delete such a loop, so only -O0 shows it.
        for name, family in families.items():
            plans = {"random": family.draw(rng)} | ({"winning": rng.choice(family.winners)} if family.winners else {})
            for kind, plan in plans.items():
                output = family.output(plan, folder)
                verdict = "same" if output == baseline.stdout else "no build" if output == NO_BUILD else "differs"
                counts[name, kind, verdict] += 1
                if verdict != "same":
                    for edit in list(plan):
                        fewer = [each for each in plan if each != edit]
                        plan = fewer if family.output(fewer, folder) == output else plan
                    print(f"seed {seed}, {name}, {verdict} with only: {family.level} {' '.join(plan)}", flush=True)
    return counts


def main(count: int, deployed: Annotated[list[Path] | None, typer.Argument()] = None) -> None:
    families = {"llvm size": llvm("size", "-Oz"), "llvm speed": llvm("speed", "-O3")}
    families |= {"flags size": gcc("size", "-Os"), "flags speed": gcc("speed", "-O3")}
    for name, plan in (each for folder in deployed or () for each in winners(folder)):
        families[name].winners += [plan] * (plan not in ([], ["-O3"], ["-Os"], ["-Oz"]))
    trials: list[Counter[tuple[str, str, str]]] = []
    seeds = range(1, 1)
    with ThreadPoolExecutor(cores()) as pool:
        while seeds := range(seeds.stop, seeds.stop + count - len(trials)):
            trials += filter(None, pool.map(functools.partial(trial, families), seeds))
    total, verdicts = sum(trials, Counter()), ("same", "differs", "no build")
    table = Table("actions", "plans", *verdicts)
    for name, kind in dict.fromkeys(key[:2] for key in total):
        plans = f"{len(families[name].winners)} winning" if kind == "winning" else kind
        table.add(name, plans, *(total[name, kind, each] for each in verdicts))
    print(table)


if __name__ == "__main__":
    command.run(main)

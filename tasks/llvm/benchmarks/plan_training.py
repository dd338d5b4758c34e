"""Chooses the plans of `owned/plans.toml` for the processors that are named, on the training projects.

It measures what each edit does to each function, from the first plan that ships. Taking those effects to add up, it
proposes plan after plan, each the one that would save most where every function keeps its smallest version. Effects do
not quite add up, so the proposals are then compiled, with variations of the best, and chosen by their real sizes.
"""

import sys
import tempfile
import textwrap
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np

from supersonic_tasks.common.binary.mixing import Mix
from supersonic_tasks.common.builds import toolchain
from supersonic_tasks.common.process.execution import Failed
from supersonic_tasks.llvm.benchmarks import owned_programs
from supersonic_tasks.llvm.edits import catalogue
from supersonic_tasks.llvm.edits.actions import Actions
from supersonic_tasks.llvm.edits.edit import UNDO
from supersonic_tasks.llvm.owned import shipped
from supersonic_tasks.llvm.owned.plan import BY_LLVM, MOST_PLANS, USUAL_PLANS, OwnedPlan
from supersonic_tasks.llvm.owned.program import OwnedProgram
from supersonic_tasks.llvm.units.compiler import Compiler

FILES, PROPOSALS, VARIATIONS = 6, 50, 16
DOUBT = 0.1
"""Effects do not quite add up, so each is taken to be worse by this share of its size."""
HEADING = """# For each processor, the plans under which a whole program's functions are compiled.
# Each saves the most that one can beside those before it. `make llvm-plans` writes this file.
"""


class Functions:
    """The functions of the training programs, as one vector of sizes for each plan."""

    def __init__(self, programs: Sequence[OwnedProgram]) -> None:
        self._programs = programs
        self._names = [sorted(self._sizes(each, ())) for each in programs]
        totals = [sum(self._sizes(each, ()).values()) for each in programs]
        # A large program counts for more than a small one, but less than in proportion.
        self._weights = np.concatenate(
            [np.full(len(names), total**-0.5) for names, total in zip(self._names, totals, strict=True)]
        )

    def under(self, plan: Sequence[str]) -> np.ndarray:
        with ThreadPoolExecutor(2) as pool:
            found = pool.map(lambda each: self._sizes(each, plan), self._programs)
            return self._weights * [
                sizes.get(name, 1e6) for sizes, names in zip(found, self._names, strict=True) for name in names
            ]

    def _sizes(self, program: OwnedProgram, plan: Sequence[str]) -> dict[str, float]:
        try:
            return Mix(
                [program.compiled(program.frozen(OwnedPlan(inliner=BY_LLVM)), program.plan(plan))], {}, ()
            ).sizes()
        except Failed:
            return {}


def trained(functions: Functions, actions: Actions, edits: Sequence[str], start: Sequence[str]) -> list[list[str]]:
    def applied(chosen: Sequence[int]) -> list[str]:
        plan = "\n".join(start)
        for at in chosen:
            plan = actions.apply(plan, moves[at])
        return plan.split()

    moves = [UNDO + actions.edits[each].knob if each in start else each for each in edits]
    knobs = np.array([actions.edits[each].knob for each in edits])
    base, plain = functions.under(start), functions.under(()).sum()
    effects = np.array([functions.under(applied([at])) - base for at in range(len(moves))])
    effects += DOUBT * np.abs(effects)
    measured, rng = dict[tuple[int, ...], np.ndarray]({(): base}), np.random.default_rng(0)
    hoped, helpful = np.full(len(base), np.inf), np.flatnonzero(np.abs(effects).sum(axis=1))

    def measure(chosen: Sequence[int]) -> None:
        if (key := tuple(sorted(chosen))) not in measured:
            measured[key] = functions.under(applied(key))

    for _ in range(PROPOSALS):
        proposals = [_climbed(base, effects, hoped, knobs, [int(seed)]) for seed in rng.permutation(helpful)[:12]]
        chosen = min(proposals, key=lambda each: np.minimum(hoped, base + effects[each].sum(axis=0)).sum())
        hoped = np.minimum(hoped, base + effects[chosen].sum(axis=0))
        measure(chosen)
    found, best = list[list[str]](), np.full(len(base), np.inf)
    for number in range(MOST_PLANS):
        for _ in range(1 + VARIATIONS * (number < USUAL_PLANS)):
            leader = min(measured, key=lambda each: np.minimum(best, measured[each]).sum())
            measure([each for each in leader if rng.random() > 1 / 6])
        leader = min(measured, key=lambda each: np.minimum(best, measured[each]).sum())
        found.append(applied(leader))
        best = np.minimum(best, measured[leader])
        print(f"{len(found)} plans: {plain / best.sum():.4f} over clang's own passes", flush=True)
    return found


def _climbed(
    base: np.ndarray, effects: np.ndarray, best: np.ndarray, knobs: np.ndarray, chosen: list[int]
) -> list[int]:
    """Add or remove one edit at a time, while that is expected to save a share of the bytes that can be seen."""
    while True:
        sizes, signs = base + effects[chosen].sum(axis=0), np.ones(len(effects))
        signs[chosen] = -1
        totals = np.minimum(best, sizes + signs[:, None] * effects).sum(axis=1)
        totals[np.isin(knobs, knobs[chosen]) & (signs > 0)] = np.inf
        if totals.min() > (1 - 2e-6) * np.minimum(best, sizes).sum():
            return chosen
        chosen = sorted({*chosen} ^ {int(totals.argmin())})


def main(processors: Sequence[str]) -> None:
    tools, tables = toolchain.pinned(), {each: shipped.plans(each) for each in shipped.PROCESSORS}
    actions = Actions(catalogue.edits(tools, "size"))
    compiler = Compiler(tools, actions, "-Oz", 60)
    for processor in processors:
        with tempfile.TemporaryDirectory() as folder:
            programs = [
                owned_programs.load(each, compiler, Path(tempfile.mkdtemp(dir=folder)), FILES)
                for each in owned_programs.benchmarks(processor)
                if each.split == "training"
            ]
            edits = [each.name for each in programs[0].plan(actions.edits) if each.knob]
            start = [each for each in tables[processor][0] if each in edits]
            tables[processor] = trained(Functions(programs), actions, edits, start)
        text = HEADING
        for name, table in tables.items():
            lines = (
                textwrap.fill(
                    " ".join(each), 116, initial_indent="    ", subsequent_indent="    ", break_on_hyphens=False
                )
                for each in table
            )
            text += f"\n{name} = [" + ", ".join(f'"""\n{each}\n"""' for each in lines) + "]\n"
        Path(shipped.__file__).with_name(shipped.TABLE).write_text(text)


if __name__ == "__main__":
    main(sys.argv[1:])

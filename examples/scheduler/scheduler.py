"""A task in one file: order the instructions of a basic block for a small in-order processor.

A block has an instruction on each line: its operation, and the numbers of the lines whose values it reads.
`python scheduler.py FOLDER FIRST COUNT` writes random blocks.
"""

import functools
import hashlib
import random
import sys
from collections import Counter
from collections.abc import Iterable, Iterator
from pathlib import Path

from supersonic.protocol import (
    ActionSet,
    BadInput,
    Candidate,
    Choice,
    Description,
    Measurement,
    Observation,
    Opened,
    Program,
    Task,
)

LATENCY = {"load": 4, "add": 1, "mul": 3, "div": 10, "store": 1}
REGISTERS, SPILL_CYCLES, MOST_INSTRUCTIONS = 6, 2, 40
Block = list[tuple[str, tuple[int, ...]]]


class Machine:
    """Issues two instructions a cycle, one of which may use memory. Each value beyond the registers is spilled."""

    def __init__(self, block: Block, order: Iterable[int]) -> None:
        self.block, self.done, self.readers = block, {}, Counter(each for _, reads in block for each in reads)
        self.cycle = self.issued = self.memory_issued = self.live = self.peak = 0
        for number in order:
            self.issue(number)

    def stall(self, number: int) -> int:
        name, reads = self.block[number]
        busy = self.issued == 2 or (self.memory_issued and name in ("load", "store"))
        return max([int(busy), *(self.done[each] - self.cycle for each in reads)])

    def growth(self, number: int) -> int:
        name, reads = self.block[number]
        return (name != "store") - sum(self.readers[each] == 1 for each in reads)

    def issue(self, number: int) -> None:
        name, reads = self.block[number]
        if stall := self.stall(number):
            self.cycle, self.issued, self.memory_issued = self.cycle + stall, 0, 0
        self.issued, self.memory_issued = self.issued + 1, self.memory_issued or name in ("load", "store")
        self.done[number], self.live = self.cycle + LATENCY[name], self.live + self.growth(number)
        self.peak = max(self.peak, self.live)
        self.readers.subtract(reads)

    def ready(self) -> list[int]:
        waiting = (number for number in range(len(self.block)) if number not in self.done)
        return [number for number in waiting if all(each in self.done for each in self.block[number][1])]


@functools.lru_cache(1024)
def parsed(text: str) -> tuple[Block, list[int]]:
    """Return a block's instructions, and for each the cycles from its issue to the end of its longest chain."""
    block = [(name, tuple(map(int, reads))) for name, *reads in map(str.split, text.splitlines())]
    heights = [LATENCY[name] for name, _ in block]
    for number in reversed(range(len(block))):
        for each in block[number][1]:
            heights[each] = max(heights[each], LATENCY[block[each][0]] + heights[number])
    return block, heights


def text_of(program: Program) -> str:
    if not (program.content or program.path):
        raise BadInput(f"{program.name} is no file")
    return (program.content or Path(program.path).read_bytes()).decode()


@functools.lru_cache(64)
def replayed(text: str, plan: str) -> Machine:
    return Machine(parsed(text)[0], map(int, plan.split()))


class Scheduler(Task):
    """A plan lists the instructions that go first. The others follow in their own order."""

    def describe(self) -> Description:
        sets = (ActionSet("order", ("issue",), walk=MOST_INSTRUCTIONS),)
        of_choice = ("stall", "slack", "latency", "growth", "memory", "rank")
        return Description("scheduler", "cycles", sets, "1", ("live", "peak", "left"), choice_features=of_choice)

    def open(self, program: Program) -> Opened:
        start, digest = Candidate(""), hashlib.sha256(text_of(program).encode()).hexdigest()
        return Opened(digest, "source order", self.measure(program, start), (start,), self.observe(program, start))

    def observe(self, program: Program, candidate: Candidate) -> Observation:
        machine = replayed(text_of(program), candidate.plan)
        return Observation("a block", (machine.live, machine.peak, len(machine.block) - len(machine.done)))

    def choices(self, program: Program, candidate: Candidate, action_set: ActionSet) -> Iterator[Choice]:
        machine, heights = replayed(text := text_of(program), candidate.plan), parsed(text)[1]
        for rank, number in enumerate(ready := machine.ready()):
            name, slack = machine.block[number][0], max(heights[each] for each in ready) - heights[number]
            numbers = (
                machine.stall(number),
                slack,
                LATENCY[name],
                machine.growth(number),
                name in ("load", "store"),
                rank,
            )
            yield Choice("issue", str(number), tuple(map(float, numbers)), name)

    def apply_at(self, program: Program, candidate: Candidate, action: str, site: str) -> Candidate:
        ready = map(str, replayed(text_of(program), candidate.plan).ready())
        return Candidate(f"{candidate.plan} {site}".strip()) if site in ready else candidate

    def measure(self, program: Program, candidate: Candidate) -> Measurement:
        block, first = parsed(text_of(program))[0], [*map(int, candidate.plan.split())]
        machine = Machine(block, dict.fromkeys([*first, *range(len(block))]))
        return Measurement(machine.cycle + 1 + SPILL_CYCLES * max(machine.peak - REGISTERS, 0))


def random_block(seed: int) -> str:
    rng, lines, unread = random.Random(seed), [], set()
    for number in range(rng.randint(14, 28)):
        name = rng.choices(["load", "add", "mul", "div"], [4, 4, 2, 0.3])[0] if number else "load"
        reads = set() if name == "load" else {rng.randrange(max(number - 4, 0), number) for _ in range(2)}
        lines.append(" ".join([name, *map(str, sorted(reads))]))
        unread = unread - reads | {number}
    return "\n".join([*lines, *(f"store {each}" for each in sorted(unread))][:MOST_INSTRUCTIONS])


if __name__ == "__main__":
    folder, first, count = Path(sys.argv[1]), int(sys.argv[2]), int(sys.argv[3])
    folder.mkdir(parents=True, exist_ok=True)
    for seed in range(first, first + count):
        (folder / f"{seed}.block").write_text(random_block(seed) + "\n")

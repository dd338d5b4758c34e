"""Builds Csmith programs with `SUPERSONIC_AUTO=size`, ten to a link, and compares each one's checksum with that at -O0.

The links take turns at x86-64, Cortex-M and RISC-V, and at the LLVM versions. It needs Debian's csmith,
libcsmith-dev and qemu-user, and the packages of the benchmark `linked`.
"""

import itertools
import sys
import tempfile
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from AE.benchmarks.linked.builds import FIRMWARE, Program, shell
from AE.harness import command
from AE.report.markdown import Table
from AE.storage.records import kept
from supersonic_tasks.common.builds import toolchain
from supersonic_tasks.common.process import execution
from supersonic_tasks.common.process.execution import Limits

BATCH = 10
EMULATORS = {"x86-64": [], "cortex-m": ["qemu-arm"], "risc-v": ["qemu-riscv32"]}
VERDICTS = ("same", "differs", "in a link that was kept as it was", "does not end at -O0", "plain LTO fails too")


def batch(number: int, target: str, llvm: str) -> dict[str, int]:
    cc, _, _, linking = Program("", target, llvm).tools("clang")
    linking = linking.partition(" -T ")[0]
    with tempfile.TemporaryDirectory() as name:
        (tree := Path(name, "tree")).mkdir()
        for at in range(BATCH):
            generate = f"csmith --no-argc --max-funcs 6 --seed {number * BATCH + at + 1}"
            shell(f"(echo '#define main main{at}' && {generate}) > {at}.c", tree)
        build = f"{cc} -w -I/usr/include/csmith -Dprintf=report ?.c {FIRMWARE / 'csmith.c'} {linking}"
        shell(f"{build} -O0 -o plain", tree)
        shell(f"supersonic-cc {build} -Oz -flto -o ours 2> warnings", tree, SUPERSONIC_AUTO="size")
        if warnings := (tree / "warnings").read_text():
            print(f"batch {number}: {warnings}", end="", file=sys.stderr)

        def output(program: str, letter: str) -> bytes:
            return execution.run([*EMULATORS[target], program, letter], Limits(9, 1 << 46), tree).stdout

        counts = Counter[str]()
        for letter in "abcdefghij":
            plain = execution.run(["timeout", "0.3", *EMULATORS[target], "./plain", letter], Limits(9, 1 << 46), tree)
            if plain.status:  # An optimiser may delete a loop that never ends, so only -O0 shows it.
                counts[VERDICTS[3]] += 1
            elif output("./ours", letter) == plain.stdout:
                counts[VERDICTS[2 if warnings else 0]] += 1
            else:  # Some take the address of a packed member, which Arm's wider loads fault on.
                shell(f"{build} -Oz -flto -o stock", tree)
                counts[VERDICTS[1 if output("./stock", letter) == plain.stdout else 4]] += 1
                print(f"batch {number}, program {letter} differs from -O0", file=sys.stderr)
    return counts


def main(out: Path, count: int = 2000, llvm: str = f"{toolchain.PINNED},19.1.7") -> None:
    kinds = [(target, version) for version in llvm.split(",") for target in EMULATORS]
    totals = {kind: Counter[str]() for kind in kinds}

    def counted(number: int) -> None:
        kind = kinds[number % len(kinds)]
        totals[kind].update(kept(out / f"{number}.json", batch, number, *kind))

    with ThreadPoolExecutor(2) as pool:
        for first in itertools.count(step=len(kinds)):
            if sum(each[VERDICTS[0]] + each[VERDICTS[1]] for each in totals.values()) >= count:
                break
            list(pool.map(counted, range(first, first + len(kinds))))
    table = Table("processor", "LLVM", *VERDICTS)
    for kind, counts in totals.items():
        table.add(*kind, *(counts[each] for each in VERDICTS))
    print(table)


if __name__ == "__main__":
    command.run(main)

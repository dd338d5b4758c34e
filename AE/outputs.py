"""What the benchmarks printed, kept with their commands and machines for the manual."""

import json
import subprocess
import sys
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Self

import click

from AE import machine
from AE.records import RECORDED
from supersonic.cli.main import execute
from supersonic.protocol import BadInput, SuperSonicError
from supersonic.storage.files import read_json

FORMAT = 1
COMMANDS = {
    "linked": "linked runs/linked",
    "cortex-m": "linked runs/linked --target cortex-m",
    "cortex-m-gcc": "linked runs/linked --target cortex-m --compiler gcc",
    "risc-v": "linked runs/linked --target risc-v",
    "wasm": "linked runs/linked --target wasm",
    "objects-c++": "methods runs/methods-c++ --language c++ --evals 1,4,30",
    "stoke-scan": "stoke scan runs/stoke",
    "stoke-kernels": "stoke kernels runs/stoke",
    "stoke-latency": "stoke kernels runs/stoke --objective latency",
    "stoke-methods": "stoke methods",
    "stoke-engine": "stoke engine",
    "halide-applications": "halide applications runs/halide",
    "halide-autotuning": "halide autotuning runs/halide",
    "halide-methods": "halide methods runs/halide",
    "networks": "tvm networks runs/tvm --threads 2",
    "networks-one-thread": "tvm networks runs/tvm --threads 1",
    "tvm-kernels": "tvm kernels runs/tvm-kernels",
    "tvm-operators": "tvm operators runs/tvm-operators",
    "sequences": "sequences runs/sequences",
    "strategies": "strategies",
    "identity": "identity",
    "launcher": "launcher",
    "overhead": "overhead hoedown",
    "scale": "scale",
}
"""The arguments of each recorded benchmark. The first is its module in `AE.benchmarks`."""


@dataclass(frozen=True)
class Output:
    """The standard output of one benchmark, which is mostly Markdown tables."""

    command: str
    machine: str
    lines: Sequence[str]

    @classmethod
    def read(cls, folder: Path, name: str) -> Self:
        if not (file := folder / f"{name}.json").exists():
            raise BadInput(f"{folder} has no output of the benchmark '{name}': run `python -m AE.outputs {name}`")
        fields = read_json(file, "benchmark's output", FORMAT)
        return cls(fields["command"], fields["machine"], fields["lines"])

    def write(self, folder: Path, name: str) -> None:
        (folder / f"{name}.json").write_text(json.dumps({"format": FORMAT, **asdict(self)}, indent=1) + "\n")

    def blocks(self) -> Iterator[str]:
        """Yield each table, and each line of text, by itself."""
        table: list[str] = []
        for line, following in zip(self.lines, [*self.lines[1:], ""], strict=True):
            if table and (following.startswith("|---") or not line.startswith("|")):
                yield "\n".join(table)
                table = []
            if line.startswith("|"):
                table.append(line)
            elif line:
                yield line
        if table:
            yield "\n".join(table)

    def rows(self) -> list[Mapping[str, str]]:
        """Return the rows of the first table, each by the headings."""
        table = next(each for each in self.blocks() if each.startswith("|"))
        headings, _, *rows = ([cell.strip() for cell in line.split("|")[1:-1]] for line in table.splitlines())
        return [dict(zip(headings, each, strict=True)) for each in rows]


def measured(name: str) -> Output:
    """Run a benchmark on this machine."""
    command = f"python -m AE.benchmarks.{COMMANDS[name]}"
    done = subprocess.run([sys.executable, *command.split()[1:]], stdout=subprocess.PIPE, text=True)
    if done.returncode:
        raise SuperSonicError(f"`{command}` failed, so nothing was recorded")
    return Output(command, machine.named(machine.facts()), done.stdout.splitlines())


@click.command()
@click.argument("names", nargs=-1, required=True, type=click.Choice(list(COMMANDS)))
def record(names: Sequence[str]) -> None:
    """Run benchmarks, and keep what they print in AE/records. `python -m AE docs` then puts that in the manual."""
    for name in names:
        (output := measured(name)).write(RECORDED, name)
        click.echo("\n".join(output.lines))


if __name__ == "__main__":
    execute(record, "python -m AE.outputs")

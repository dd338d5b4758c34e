"""The command `python -m AE.outputs`, which records what a benchmark prints, for the manual."""

import subprocess
import sys
from collections.abc import Sequence

import click

from AE.storage import machine
from AE.storage.records import RECORDED, Output
from supersonic.cli.main import execute
from supersonic.protocol import SuperSonicError

COMMANDS = {
    "switched-on": "linked.switched_on runs/linked",
    "switched-on-cortex-m": "linked.switched_on runs/linked --target cortex-m",
    "switched-on-risc-v": "linked.switched_on runs/linked --target risc-v",
    "switched-on-csmith": "linked.csmith runs/csmith",
    "linked": "linked runs/linked",
    "cortex-m": "linked runs/linked --target cortex-m",
    "speed": "speed runs/speed",
    "objects-c++": "methods runs/methods-c++ --language c++ --evals 0,4,30 --methods client,prior,negated",
    "stoke-scan": "stoke scan runs/stoke",
    "halide-applications": "halide applications runs/halide",
    "halide-autotuning": "halide autotuning runs/halide",
    "halide-methods": "halide methods runs/halide",
    "networks": "tvm networks runs/tvm",
    "networks-int8": "tvm networks runs/tvm --group int8",
    "tvm-ranges": "tvm ranges runs/tvm",
    "sequences": "sequences runs/sequences",
    "leaderboard": "leaderboard runs/llvm-client runs/48",
    "launcher": "launcher",
}
"""The arguments of each recorded benchmark. The first is its module in `AE.benchmarks`."""


@click.command()
@click.argument("names", nargs=-1, required=True, type=click.Choice(list(COMMANDS)))
def record(names: Sequence[str]) -> None:
    """Run benchmarks, and keep what they print in AE/records. `python -m AE docs` then puts that in the manual."""
    for name in names:
        command = f"python -m AE.benchmarks.{COMMANDS[name]}"
        done = subprocess.run([sys.executable, *command.split()[1:]], stdout=subprocess.PIPE, text=True)
        if done.returncode:
            raise SuperSonicError(f"`{command}` failed, so nothing was recorded")
        Output(command, machine.named(machine.facts()), done.stdout.splitlines()).write(RECORDED, name)
        click.echo(done.stdout, nl=False)


if __name__ == "__main__":
    execute(record, "python -m AE.outputs")

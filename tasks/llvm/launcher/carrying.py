"""Compiles a unit for LTO twice, and puts the unoptimised bitcode inside the object that the user's command makes."""

import os
import subprocess
from collections.abc import Sequence

from supersonic_tasks.common.builds import commands
from supersonic_tasks.llvm.launcher.files import replace_file
from supersonic_tasks.llvm.owned import carrier
from supersonic_tasks.llvm.owned.carrier import Cargo


def unoptimised(command: Sequence[str], words: Sequence[str]) -> dict[str, Cargo]:
    """Return the cargo of each object that a command makes. It is for the user's own command to say what is wrong.

    This writes the same files as that command does, so it must run first, and it leaves no object behind.
    """
    asked = commands.with_flags(command, *carrier.UNOPTIMISED, "-v")
    done = subprocess.run(asked, stdin=subprocess.DEVNULL, capture_output=True)
    found = {}
    for job in commands.jobs_in(os.fsdecode(done.stderr)):
        if job[1:2] == ["-cc1"] and "-o" in job:
            # ccache repeats what an earlier command printed, which may have had another output.
            output = commands.output_of(words) or job[job.index("-o") + 1]
            if os.path.isfile(output):
                with open(output, "rb") as file:
                    content = file.read()
                os.remove(output)
                if content.startswith(carrier.BITCODE) and not done.returncode:
                    found[output] = carrier.cargo_of(job, words, content)
    return found


def load(output: str, cargo: Cargo) -> None:
    with open(output, "rb") as file:
        content = file.read()
    if content.startswith(carrier.BITCODE) and not carrier.cargo_in(content):
        replace_file(output, carrier.loaded(content, cargo))

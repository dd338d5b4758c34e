"""Links a unit's object into a program of its own, for a check or a timing."""

import re
from dataclasses import dataclass
from pathlib import Path

from supersonic_tasks.common.process import execution
from supersonic_tasks.common.process.execution import Failed, Limits
from supersonic_tasks.llvm.unit import Command, Unit


@dataclass(frozen=True)
class Linker:
    """Links objects of one unit, with the unit's own compiler and flags."""

    unit: Unit
    command: Command
    link_flags: tuple[str, ...]

    def link(self, built: Path, program: Path) -> None:
        needed = self.unit.baseline.file.needed
        cxx = self.unit.job.language == "c++" or any(name.startswith(("_Z", "__cxa")) for name in needed)
        driver = [self.command.words[0], *(["--driver-mode=g++"] if cxx else []), *self.command.flags]
        inputs = ["-Qunused-arguments", "-x", "none", str(built), *self.link_flags, "-lm"]
        done = execution.run([*driver, *inputs, "-o", program], Limits(), self.command.directory)
        if done.outcome() != "ok":
            cause = re.search(r"undefined.*", done.message)
            raise Failed(
                "invalid", f"it does not link (see --ldflags): {cause[0] if cause else done.message.splitlines()[0]}"
            )

"""The three stock commands that build a plan. Measuring and exporting both take their arguments from here."""

import json
import re
import shlex
from dataclasses import dataclass
from pathlib import Path

from supersonic_tasks.common.sources import Source
from supersonic_tasks.common.toolchain import Toolchain
from supersonic_tasks.llvm.edits import FRONT_END, Settings

FORMAT = 1


@dataclass(frozen=True)
class Commands:
    toolchain: Toolchain
    source: Source
    level: str
    reads_files: bool = False
    """Its inline assembly names files, which every step then looks for in the source's folder."""

    @property
    def flags(self) -> list[str]:
        return [*self.toolchain.flags, *self.source.flags, self.level]

    @property
    def stem(self) -> str:
        return re.sub(r"^[-@]", "_", Path(self.source.file).stem)

    def baseline(self, output: str) -> list[str]:
        return [*self.flags, "-c", self.source.file, "-o", output]

    def front_end(self, output: str) -> list[str]:
        return [*FRONT_END, *self.baseline(output)]

    def optimiser(self, settings: Settings, bitcode: str, output: str) -> list[str]:
        return settings.optimiser(self.flags, bitcode, output)

    def code_generator(self, settings: Settings, bitcode: str, output: str) -> list[str]:
        return settings.code_generator(self.flags, bitcode, output)

    def script(self, settings: Settings | None) -> list[str]:
        """Shell commands that leave the object in the current folder. `None` builds the baseline."""
        clang, opt, stem = self.toolchain.clang, self.toolchain.opt, self.stem

        def beside_source(command: list[str], output: str, piped: str = "") -> str:
            place, reading = shlex.quote(self.source.directory), f" < {shlex.quote(piped)}" * bool(piped)
            return f"(cd {place} && {shlex.join(command)}){reading} > {shlex.quote(output)}"

        if settings is None:
            return [beside_source([clang, *self.baseline("-")], f"{stem}.o")]
        before, after = f"{stem}.front.bc", f"{stem}.tuned.bc"
        front = beside_source([clang, *self.front_end("-")], before)
        if self.reads_files:
            return [
                front,
                beside_source([opt, *self.optimiser(settings, "-", "-")], after, before),
                beside_source([clang, *self.code_generator(settings, "-", "-")], f"{stem}.o", after),
            ]
        return [
            front,
            shlex.join([opt, *self.optimiser(settings, before, after)]),
            shlex.join([clang, *self.code_generator(settings, after, f"{stem}.o")]),
        ]

    def recipe(self, plan: str, settings: Settings | None) -> bytes:
        content = {
            "format": FORMAT,
            "llvm": self.toolchain.version,
            "source": self.source.file,
            "object": f"{self.stem}.o",
            "edits": plan.split(),
            "commands": self.script(settings),
        }
        return json.dumps(content, indent=2).encode() + b"\n"

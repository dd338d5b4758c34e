"""Builds a tree again with other flags, by repeating only the compilations and links of its first build that matter.

So nothing is configured twice, a build that is not parallel uses all cores, and a command that was run before with the
same words and inputs is not run again. The result serves a search. What is exported comes from the user's own command.
"""

import functools
import hashlib
import os
import re
import shutil
from collections.abc import Callable, Iterable, Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass, replace
from pathlib import Path

from supersonic_tasks.common.builds import commands, native
from supersonic_tasks.common.builds.sealed import Copy
from supersonic_tasks.common.process.execution import Finished, Limits

KEPT_BUILDS = 3
"""The outputs of so many builds are kept."""
_SOURCE = re.compile(r".+\.(c|cc|cpp|cxx|c\+\+|C|s|S)")
_ARCHIVER = re.compile(r"(.*-)?(ar|ranlib)(-[\d.]+)?")
_OF_THE_RECORDING = ("LD_PRELOAD", "MAKEFLAGS", "MFLAGS", "PWD")
_COMMANDS = "commands"


@dataclass(frozen=True)
class Call:
    """One recorded command."""

    directory: str
    words: tuple[str, ...]
    variables: Mapping[str, str]

    @functools.cached_property
    def sources(self) -> list[str]:
        return [each for each in self.words[1:] if _SOURCE.fullmatch(each) and not each.startswith("-")]

    @property
    def archives(self) -> bool:
        return bool(_ARCHIVER.fullmatch(os.path.basename(self.words[0])))

    @property
    def copies(self) -> bool:
        return os.path.basename(self.words[0]) in ("cp", "mv")

    @property
    def is_compiler(self) -> bool:
        return not (self.archives or self.copies)

    @property
    def links(self) -> bool:
        return self.is_compiler and {"-c", "-E", "-S", "-M", "-MM"}.isdisjoint(self.words)

    @property
    def outputs(self) -> list[str]:
        if self.copies:
            return [self.words[-1]]
        if self.archives:
            return [each for each in self.words[1:] if each.endswith(".a")][:1]
        if named := commands.output_of(self.words):
            return [named]
        return [f"{Path(each).stem}.o" for each in self.sources] if "-c" in self.words else ["a.out"] * self.links


@dataclass(frozen=True, eq=False)
class Step:
    """The calls that make some files, and the steps that make their inputs."""

    calls: tuple[Call, ...]
    outputs: tuple[Path, ...]
    inputs: tuple["Step", ...]
    others: frozenset[Path]
    """The other files that its calls name."""


def recording(copy: Copy) -> dict[str, str]:
    """Return the variables with which a build in this copy records its commands."""
    (copy.folder / _COMMANDS).mkdir()
    preloaded = f"{native.library(Path(__file__).with_name('record.c'))} {os.environ.get('LD_PRELOAD', '')}"
    return {"LD_PRELOAD": preloaded.strip(), "SUPERSONIC_COMMANDS": str(copy.folder / _COMMANDS)}


class Replay:
    """A copy of a built tree, in which one build at a time is made."""

    def __init__(self, built: Copy, wanted: Iterable[Path], binaries: Iterable[Path]) -> None:
        """Raise `LookupError` unless the recorded commands made each `wanted` file of the built copy.

        They must also have made those of the build's `binaries` that these depend on.
        """
        self.copy = built.clone()
        self._kept: list[set[str]] = []
        self._cache = self.copy.folder / "outputs"
        self._cache.mkdir()
        self.files = tuple(self.copy.tree / each.relative_to(built.tree) for each in wanted)
        made = self._steps_by_output(
            map(functools.partial(self._read, built), sorted((built.folder / _COMMANDS).iterdir()))
        )
        self._steps: dict[Step, None] = {}
        for file in self.files:
            self._include(made[file])
        outputs = [each for step in self._steps for each in step.outputs]
        written = {self.copy.tree / each.relative_to(built.tree) for each in binaries}
        if len(set(outputs)) < len(outputs) or any(step.others & written for step in self._steps):
            raise LookupError("it writes a file twice, or by a tool that was not recorded")

    def build(
        self, rewritten: Callable[[Call], Sequence[str]], limits: Limits, fatal: re.Pattern[bytes] | None
    ) -> list[Finished]:
        """Make the wanted files, with each call's words `rewritten`. Return the commands that ran, up to a failure.

        A command that prints something `fatal` has failed too.
        """
        keys: dict[Step, str] = {}
        futures: dict[Step, Future[None]] = {}
        finished: list[Finished] = []

        def make(step: Step, lines: Sequence[Sequence[str]]) -> None:
            for each in step.inputs:
                futures[each].result()
            if any(each.status for each in finished):
                return
            for file in step.outputs:
                file.unlink(missing_ok=True)
            if (kept := self._cache / keys[step]).exists():
                for number, file in enumerate(step.outputs):
                    shutil.copy(kept / str(number), file)
                return
            for call, words in zip(step.calls, lines, strict=True):
                done = self.copy.run(words, limits, call.directory, call.variables)
                finished.append(done := replace(done, status=1) if fatal and fatal.search(done.stderr) else done)
                if done.status:
                    return
            kept.mkdir()
            for number, file in enumerate(step.outputs):
                shutil.copy(file, kept / str(number))

        with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
            for step in self._steps:  # Each comes after its inputs, so no thread waits for a step that has none.
                lines = [rewritten(call) if call.is_compiler else call.words for call in step.calls]
                about = step.outputs, [list(each) for each in lines], [keys[each] for each in step.inputs]
                keys[step] = hashlib.sha256(repr(about).encode(errors="replace")).hexdigest()
                futures[step] = pool.submit(make, step, lines)
        for future in futures.values():
            future.result()
        self._kept = [*self._kept[1 - KEPT_BUILDS :], set(keys.values())]
        for folder in self._cache.iterdir():
            if not any(folder.name in each for each in self._kept):
                shutil.rmtree(folder)
        return finished

    def _read(self, built: Copy, file: Path) -> Call:
        text = os.fsdecode(file.read_bytes()).replace(str(built.seen), str(self.copy.seen))
        count, directory, *rest = text.split("\0")[:-1]
        variables = dict(each.partition("=")[::2] for each in rest[int(count) :])
        return Call(directory, tuple(rest[: int(count)]), variables | dict.fromkeys(_OF_THE_RECORDING, ""))

    def _steps_by_output(self, calls: Iterable[Call]) -> dict[Path, Step]:
        """Return the last step that made each file of the copy."""
        made: dict[Path, Step] = {}
        for call in calls:
            outputs = tuple(self.copy.local(call.directory, each).resolve() for each in call.outputs)
            if not (outputs and all(each.is_relative_to(self.copy.tree) for each in outputs)):
                continue
            asked = (each[2:] for each in call.words if each.startswith("-l"))
            libraries = tuple(each[1:] if each.startswith(":") else f"lib{each}." for each in asked)
            named = [self.copy.local(call.directory, each).resolve() for each in call.words[1:] if _is_file(each)]
            named += [each for each in made if each.name.startswith(libraries)] if libraries else []
            inputs = [made[each] for each in named if each in made and each not in outputs]
            if call.copies and not (inputs and outputs[0].is_file()):
                made.pop(outputs[0], None)
                continue
            others = frozenset(each for each in named if each not in made and each not in outputs)
            earlier = made.get(outputs[0]) if call.archives else None  # An archive may be added to.
            own_calls, inputs = (earlier.calls, [*earlier.inputs, *inputs]) if earlier else ((), inputs)
            made |= dict.fromkeys(outputs, Step((*own_calls, call), outputs, tuple(dict.fromkeys(inputs)), others))
        return made

    def _include(self, step: Step) -> None:
        if step not in self._steps:
            for each in step.inputs:
                self._include(each)
            self._steps[step] = None


def _is_file(word: str) -> bool:
    return not word.startswith("-") and all(len(os.fsencode(each)) < 256 for each in word.split("/"))

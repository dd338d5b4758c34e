"""One translation unit: its baseline, and the object that each plan gives."""

import functools
import hashlib
import re
import shutil
import tempfile
import weakref
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from supersonic.protocol import BadInput, Measurement
from supersonic_tasks.common import limited, objects
from supersonic_tasks.common.limited import Failed, Limits
from supersonic_tasks.common.warm import WarmTool
from supersonic_tasks.llvm import features, pipeline
from supersonic_tasks.llvm.actions import Actions
from supersonic_tasks.llvm.edits import Settings, from_ir, printed_pipeline
from supersonic_tasks.llvm.invocation import CXX
from supersonic_tasks.llvm.recipe import Commands

CACHED_MODULES = 8
CACHED_SIZES = 2048


@dataclass(frozen=True)
class Tools:
    clang: WarmTool
    opt: WarmTool
    actions: Actions
    seconds: int
    """Processor seconds for each step of a candidate of a small unit."""
    sizes: dict[tuple[Path, bytes, tuple[str, ...]], Measurement] = field(default_factory=dict)
    """By unit, module and code generator's options. All units share it, so that finished ones hold none for long."""


class Unit:
    def __init__(self, name: str, commands: Commands, tools: Tools) -> None:
        self.name, self.commands, self._tools = name, commands, tools
        self._folder = Path(tempfile.mkdtemp())
        weakref.finalize(self, shutil.rmtree, self._folder, ignore_errors=True)
        self._bitcode = self._folder / "front.bc"
        self.baseline_file, ir = self._folder / "baseline.o", self._folder / "baseline.ll"

        self._compile(commands.baseline(str(self.baseline_file)))
        try:
            self.baseline = objects.read(self.baseline_file.read_bytes())
        except ValueError as error:
            raise BadInput(f"{name}: {error}; only ELF targets can be measured") from None
        if not self.baseline.size:
            raise BadInput(f"{name} compiles to no code or data")
        # With the clock stopped, so that a source that uses __TIME__ keeps its digest.
        self._compile([*commands.front_end(str(self._bitcode)), "-Xclang", "-source-date-epoch", "-Xclang", "0"])
        arguments = [*from_ir(commands.flags, str(self._bitcode), str(ir)), "-mllvm", "-print-pipeline-passes"]
        self._pipeline = pipeline.parse(printed_pipeline(self._compile(arguments)))

        bitcode = self._bitcode.read_bytes()
        self.digest = hashlib.sha256(bitcode + repr(commands.flags).encode()).hexdigest()
        # By size and not by the baseline's time, so that the limit is the same on every run.
        self.limits = Limits(tools.seconds * (1 + len(bitcode) // 200_000), (2 << 30) + 500 * len(bitcode))
        arguments = commands.optimiser(self.settings(""), str(self._bitcode), str(ir))
        self._compile([*arguments, "-S"], tools.opt)
        text = ir.read_text(errors="replace")
        ir.unlink()
        if re.search(r"\basm\b.*\.(incbin|include)\b", text):
            self.commands = replace(commands, reads_files=True)
            # The bitcode does not hold those files.
            self.digest = hashlib.sha256(self.digest.encode() + self.baseline_file.read_bytes()).hexdigest()
        self.observation = features.observe(text, self.baseline)
        self.excluded = tools.actions.excluded(self._pipeline, text, commands.flags)

        # An edit of the code generator reuses the module, and one that leaves the module as it was
        # reuses the size.
        self._optimise = functools.lru_cache(CACHED_MODULES)(self._run_optimiser)

    def settings(self, plan: str) -> Settings:
        return self._tools.actions.settings(plan, self._pipeline)

    def measure(self, plan: str) -> Measurement:
        settings = self.settings(plan)
        try:
            module = self._optimise(Settings(settings.passes, settings.opt, ()))
            key, sizes = (self._folder, hashlib.sha256(module).digest(), settings.codegen), self._tools.sizes
            measurement = sizes.get(key)
            if measurement is None:
                if len(sizes) >= CACHED_SIZES:
                    sizes.clear()
                measurement = sizes[key] = self.judge(self._generate(module, settings))
        except Failed as failed:
            return failed.measurement
        return measurement

    def build(self, plan: str) -> bytes:
        settings = self.settings(plan)
        return self._generate(self._optimise(Settings(settings.passes, settings.opt, ())), settings)

    def link(self, built: Path, program: Path, link_flags: Sequence[str]) -> str:
        """Say why an object of this unit does not link, or nothing if it does."""
        commands, needed = self.commands, self.baseline.needed
        cxx = commands.source.file.endswith(CXX) or any(name.startswith(("_Z", "__cxa")) for name in needed)
        driver = [commands.toolchain.clang, *(["--driver-mode=g++"] if cxx else []), *commands.flags]
        inputs = ["-Qunused-arguments", "-x", "none", str(built), *link_flags, "-lm"]
        done = limited.run([*driver, *inputs, "-o", program], Limits(), commands.source.directory)
        if done.outcome() == "ok":
            return ""
        cause = re.search(r"undefined.*|$", done.message)
        return f"it does not link (see --ldflags): {(cause and cause[0]) or done.message.splitlines()[0]}"

    def judge(self, content: bytes) -> Measurement:
        built = objects.read(content)
        if difference := built.difference(self.baseline):
            return Measurement(outcome="invalid", message=difference)
        return Measurement(built.size, costs={"size": built.size})

    def _run_optimiser(self, settings: Settings) -> bytes:
        with tempfile.TemporaryDirectory(dir=self._folder) as folder:
            output = Path(folder, "tuned.bc")
            self._step(self._tools.opt, self.commands.optimiser(settings, str(self._bitcode), str(output)))
            return output.read_bytes()

    def _generate(self, module: bytes, settings: Settings) -> bytes:
        with tempfile.TemporaryDirectory(dir=self._folder) as folder:
            bitcode, output = Path(folder, "tuned.bc"), Path(folder, "tuned.o")
            bitcode.write_bytes(module)
            self._step(self._tools.clang, self.commands.code_generator(settings, str(bitcode), str(output)))
            return output.read_bytes()

    def _step(self, tool: WarmTool, arguments: list[str]) -> None:
        folder = self.commands.source.directory if self.commands.reads_files else self._folder
        done = tool.run(arguments, self.limits, folder)
        if done.status:
            raise Failed(done.outcome(), done.message)

    def _compile(self, arguments: list[str], tool: WarmTool | None = None) -> str:
        done = (tool or self._tools.clang).run(arguments, Limits(), self.commands.source.directory)
        if done.outcome() == "ok":
            return done.stderr.decode(errors="replace")
        errors = [line for line in done.message.splitlines() if "error" in line] or [done.message]
        more = f" (and {len(errors) - 2} more)" if len(errors) > 2 else ""
        hint = ""
        if self.commands.source.file.endswith((".bc", ".ll")):
            version = self.commands.toolchain.version
            hint = f". If a newer LLVM than {version} wrote it, name that one with --clang"
        raise BadInput(f"{self.name} does not compile: {errors[0]}{more}{hint}")

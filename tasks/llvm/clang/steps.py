"""Splits a compilation into three stock steps: clang's front end, `opt`, and clang's code generator.

The search, the exported recipe and `supersonic-cc` all take their commands from here.
"""

import functools
import os
import tempfile
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from supersonic_tasks.common.binary import disassembly
from supersonic_tasks.common.binary.objects import Object
from supersonic_tasks.common.binary.promises import Code
from supersonic_tasks.common.builds import toolchain
from supersonic_tasks.common.process.execution import Failed
from supersonic_tasks.llvm.clang.cc1 import OBJECT, Job
from supersonic_tasks.llvm.driver.jobs import Runner
from supersonic_tasks.llvm.edits import pipeline
from supersonic_tasks.llvm.edits.edit import Settings, settings_of
from supersonic_tasks.llvm.edits.pipeline import Pipeline

_NO_PASSES = "-disable-llvm-passes"
_FRONT_END = ("-emit-llvm-bc", _NO_PASSES, "-emit-llvm-uselists")
"""Passes walk a value's uses in order, and bitcode forgets that order unless asked to keep it."""
INLINE_THRESHOLDS = {
    "-Oz": ("-inlinedefault-threshold=5",),
    "-O3": ("-inlinedefault-threshold=250", "-locally-hot-callsite-threshold=525"),
}
"""The thresholds that clang gives its inliner at each level. A printed pipeline does not show them."""
_TARGET_OPTIONS = {"-mrelocation-model": "relocation-model", "-target-cpu": "mcpu", "-target-abi": "target-abi"}


@dataclass(frozen=True)
class Tools:
    """The LLVM tools that the steps need beside clang, and the function that runs a command."""

    opt: str
    objdump: str
    version: str
    run: Runner

    def running(self, run: Runner) -> "Tools":
        return replace(self, run=run)

    def beside(self, tool: str) -> str:
        """Find another tool of `opt`'s package. Raise `BadInput` if it is missing."""
        return toolchain.beside(self.opt, tool, self.version)

    def text(self, module: bytes) -> str:
        """Return the textual IR of a module's bitcode."""
        with tempfile.TemporaryDirectory() as folder:
            file, output = Path(folder, "module.bc"), Path(folder, "module.ll")
            file.write_bytes(module)
            self.run.printed([self.opt, "-S", "-strip-debug", str(file), "-o", str(output)], folder)
            return output.read_text(errors="replace").partition("\n")[2]  # The first line names the file.

    def code(self, file: Object) -> Code:
        """Disassemble an object."""
        with tempfile.NamedTemporaryFile() as copy:
            Path(copy.name).write_bytes(file.content)
            return Code.of(file, self.run.printed([self.objdump, *disassembly.OPTIONS, copy.name], "/"))


@dataclass(frozen=True)
class Products:
    """The output of a compilation."""

    files: Mapping[str, bytes]
    """The contents of each output file, by the option that names it."""
    diagnostics: str = ""

    @property
    def object(self) -> bytes:
        return self.files[OBJECT]


class Steps:
    """The three steps of one job. Each method that runs a tool raises `Failed` if the tool fails."""

    def __init__(self, job: Job, tools: Tools, folder: Path) -> None:
        self.job, self.tools, self._folder = job, tools, folder

    def for_job(self, job: Job) -> "Steps":
        """Return the steps of another job, with the same tools."""
        return Steps(job, self.tools, self._folder)

    def plain_command(self, outputs: Mapping[str, str]) -> list[str]:
        return self.job.command(["-emit-obj"], outputs)

    def front_command(self, outputs: Mapping[str, str]) -> list[str]:
        """Return the front end's command.

        `outputs` names the side files too, since asking for one can make the front end record source lines.
        """
        return self.job.command(_FRONT_END, outputs)

    def optimiser_command(self, settings: Settings, bitcode: str, output: str) -> list[str]:
        options = [*self._driver_options, *settings.opt, f"-passes={settings.passes}"]
        return [self.tools.opt, *options, bitcode, "-o", output]

    def generator_command(self, settings: Settings, bitcode: str, outputs: Mapping[str, str]) -> list[str]:
        options = [word for option in settings.codegen for word in ("-mllvm", option)]
        return self.job.command(["-emit-obj", _NO_PASSES, *options], outputs, bitcode)

    def plain(self) -> Products:
        """Compile in clang's usual single step."""
        with tempfile.TemporaryDirectory(dir=self._folder) as folder:
            return self._produce(self.plain_command, folder)

    @functools.cached_property
    def bitcode(self) -> Path:
        """The front end's output."""
        outputs = self._outputs(tempfile.mkdtemp(dir=self._folder))
        self._run(self.front_command(outputs))
        return Path(outputs[OBJECT])

    @functools.cached_property
    def pipeline(self) -> Pipeline:
        """The passes that clang would run."""
        action = ["-emit-obj", "-w", "-mllvm", "-print-pipeline-passes"]  # A warning would land within the line.
        printed = self._run(self.job.command(action, {OBJECT: os.devnull}, os.devnull))
        return pipeline.parse(max(printed.splitlines() or [""], key=lambda line: line.count("(")))

    @functools.cached_property
    def unedited(self) -> Products:
        """The output of the three steps for the empty plan."""
        return self.generate(self.unedited_module, settings_of((), self.pipeline))

    def optimise(self, settings: Settings, run: Runner | None = None) -> bytes:
        """Run `opt` on the front end's output, and return the module's bitcode."""
        with tempfile.TemporaryDirectory(dir=self._folder) as folder:
            output = Path(folder, "tuned.bc")
            self._run(self.optimiser_command(settings, str(self.bitcode), str(output)), run)
            return output.read_bytes()

    def generate(self, module: bytes, settings: Settings, run: Runner | None = None) -> Products:
        """Run the code generator on a module's bitcode."""
        with tempfile.TemporaryDirectory(dir=self._folder) as folder:
            bitcode = Path(folder, "tuned.bc")
            bitcode.write_bytes(module)
            made = self._produce(functools.partial(self.generator_command, settings, str(bitcode)), folder, run)
        # Without debug information, a report of stack usage names the file that the code generator read.
        files = dict(made.files)
        if report := files.get("-stack-usage-file"):
            files["-stack-usage-file"] = report.replace(bytes(bitcode), os.fsencode(self.job.source))
        return Products(files, made.diagnostics.replace(str(bitcode), self.job.source))

    def text(self, module: bytes | None = None) -> str:
        """Return the textual IR of a module, by default of the front end's output."""
        return self.tools.text(module or self.bitcode.read_bytes())

    @functools.cached_property
    def unedited_module(self) -> bytes:
        return self.optimise(settings_of((), self.pipeline))

    @functools.cached_property
    def _driver_options(self) -> list[str]:
        """The `opt` options for what clang tells its optimiser directly, and the bitcode does not hold."""
        job, user_options = self.job, self.job.values("-mllvm")
        options = [f"-{name}={value}" for own, name in _TARGET_OPTIONS.items() for value in job.values(own)[-1:]]
        options += INLINE_THRESHOLDS[job.level]
        if "fast" in job.values("-ffp-contract")[-1:]:
            options.append("-fp-contract=fast")
        for library in job.values("-fveclib")[-1:]:
            spellings = {
                "libmvec": "LIBMVEC" if int(self.tools.version.partition(".")[0]) > 20 else "LIBMVEC-X86",
                "SLEEF": "sleefgnuabi",
            }
            options.append(f"-vector-library={spellings.get(library, library)}")
        return [*options, *user_options]

    def _outputs(self, folder: str) -> dict[str, str]:
        return {option: os.path.join(folder, f"product{option}") for option in self.job.products}

    def _produce(
        self, command: Callable[[Mapping[str, str]], list[str]], folder: str, run: Runner | None = None
    ) -> Products:
        outputs = self._outputs(folder)
        diagnostics = self._run(command(outputs), run)
        files = {option: Path(file).read_bytes() for option, file in outputs.items() if os.path.exists(file)}
        return Products(files, diagnostics)

    def _run(self, command: Sequence[str], run: Runner | None = None) -> str:
        # Run in the job's folder, since inline assembly may name files.
        done = (run or self.tools.run)(command, self.job.directory)
        if done.status:
            errors = [line for line in done.message.splitlines() if "error" in line] or [done.message]
            more = f" (and {len(errors) - 2} more)" if len(errors) > 2 else ""
            raise Failed(done.outcome(), errors[0] + more)
        return done.stderr.decode(errors="replace")

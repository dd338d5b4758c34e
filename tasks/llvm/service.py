"""The `llvm` task: it minimises object bytes against `clang -Oz`, or run time against `clang -O3`."""

import hashlib
import os
import threading
from collections.abc import Mapping, Sequence
from pathlib import Path

from supersonic.protocol import (
    ActionSet,
    Artifact,
    BadInput,
    Candidate,
    Choice,
    Description,
    Exported,
    Measurement,
    Observation,
    Opened,
    Option,
    Program,
)
from supersonic.protocol.errors import choose
from supersonic.protocol.values import FOLDERS
from supersonic_tasks.common.binary import promises
from supersonic_tasks.common.builds import commands, toolchain
from supersonic_tasks.common.caching_task import CachingTask
from supersonic_tasks.common.corpus import sources
from supersonic_tasks.common.options import count, paths, words
from supersonic_tasks.common.process.execution import Failed
from supersonic_tasks.common.timing.executable import require_slot, run_option
from supersonic_tasks.llvm.benchmarks import closed_modules, owned_programs, whole_programs
from supersonic_tasks.llvm.clang import features, inline_choices
from supersonic_tasks.llvm.edits import catalogue
from supersonic_tasks.llvm.edits.actions import Actions
from supersonic_tasks.llvm.edits.edit import INLINE, PROFILE
from supersonic_tasks.llvm.files.checked_unit import CheckedUnit
from supersonic_tasks.llvm.files.timed_unit import TimedUnit
from supersonic_tasks.llvm.gcc import flags as gcc_flags
from supersonic_tasks.llvm.launcher import recipes
from supersonic_tasks.llvm.launcher.recipes import Recipes
from supersonic_tasks.llvm.linked import linked_build
from supersonic_tasks.llvm.linked.build import Commands
from supersonic_tasks.llvm.linked.owned_search import client_for
from supersonic_tasks.llvm.owned import inlining, passes, shipped
from supersonic_tasks.llvm.owned import plan as owned
from supersonic_tasks.llvm.projects.project import Project
from supersonic_tasks.llvm.units import stock_commands
from supersonic_tasks.llvm.units.clang_unit import ClangUnit
from supersonic_tasks.llvm.units.compiler import Command, Compiler
from supersonic_tasks.llvm.units.tunable import Tunable

SUFFIXES = (".c", *sources.CXX, ".ll", ".bc")
LEVELS = {"size": "-Oz", "speed": "-O3"}
CLIENT = Path(__file__).with_name("client")
SPEED_CLIENT = Path(__file__).with_name("speed-client")
USAGE = """Link each object in place of the one that clang makes, or rebuild it with stock clang and opt:
    jq -r '.commands[]' FOLDER/recipe.json | sh -e
For a whole project, set SUPERSONIC_RECIPES to its recipes.json, and build from clean with CC="supersonic-cc $CC".
"""
BUILD_USAGE = """Set SUPERSONIC_RECIPES to the full path of recipes.json.
Then build from clean through the supersonic-cc beside it:
    make CC="/path/to/supersonic-cc $CC"
With CMake, name it in CMAKE_C_COMPILER_LAUNCHER and CMAKE_C_LINKER_LAUNCHER, or those for CXX.
"""
OWNED_ACTIONS = ActionSet("owned", (INLINE, owned.MORE_PLANS), looks=inlining.LOOKS, finishing=owned.MORE_PLANS)
HERE = Program(".", split="test")
"""The current folder, which `--build` builds if no program is named."""


class LlvmTask(CachingTask[Tunable]):
    """Tunes LLVM's passes and options for a source file, a `compile_commands.json`, or the file that a build links."""

    options = (
        Option("objective", "What to improve: size, against -Oz, or speed, against -O3.", "size"),
        run_option("A shell command that runs and times the linked {program}: for speed, or with --build."),
        Option("clang", "The clang to use. Default: a suitable one on PATH, else a pinned one is installed."),
        Option("cflags", "Flags for the baseline and every candidate, such as '-Iinclude -DNDEBUG'."),
        Option("ldflags", "What the {program} of --check or --run needs to link."),
        Option(
            "check",
            "A shell command that tests {object}, {program} or --binary; or builds and tests a database.",
        ),
        Option("build", "A shell command that builds the folder with clang or gcc. It runs in a copy."),
        Option("binary", "A file that --build links. Its bytes are what is minimised.", repeats=True),
        Option("recipes", "An earlier recipes.json of the same project, to start from."),
        Option("target", "The target triple, such as thumbv7em-none-eabi. Default: the flags' own, or this machine."),
        Option(
            "corpus",
            "The benchmarks: files; all, with small programs and gcc's; or a processor, for whole ones.",
            "files",
        ),
        Option("compile-seconds", "Processor time for a candidate's step, per 200 KB of bitcode.", "10"),
    )

    def __init__(self, settings: Mapping[str, str] | None = None) -> None:
        super().__init__(settings)
        objective = choose("objective", self.settings["objective"], LEVELS)
        self._timed = objective == "speed"
        unused, instead = ("check", "run") if self._timed else ("run", "check")
        if not self.settings["build"]:
            if self.settings[unused]:
                raise BadInput(f"--objective {objective} takes --{instead}, and not --{unused}")
            require_slot(self.settings["run"])
        self._corpus = choose("corpus", self.settings["corpus"], ("files", "all", *shipped.PROCESSORS))
        self._flags = words(self.settings, "cflags")
        if target := self.settings["target"]:
            self._flags += (f"--target={target}",)
        self._link_flags = words(self.settings, "ldflags")
        seconds = count(self.settings, "compile-seconds")
        found = self._toolchain = toolchain.find(self.settings["clang"])
        edits = [*catalogue.edits(found, objective), *([PROFILE] if self._timed else gcc_flags.edits().values())]
        self._actions = Actions(edits, inlining=not self._timed)
        self._compiler = Compiler(found, self._actions, LEVELS[objective], seconds)
        if self.settings["build"] and self._timed:
            raise BadInput("--build is tuned for size. For its speed, give it to the flags task")
        self._commands = Commands(*(self.settings[name] for name in ("build", "binary", "check", "run")))
        _require_consistent(self._commands, bool(self._flags or self._link_flags))
        try:
            self._earlier = recipes.read(self.settings["recipes"]) if self.settings["recipes"] else Recipes("", {})
        except (OSError, ValueError) as error:
            raise BadInput(f"--recipes {self.settings['recipes']} cannot be used: {error}") from None
        self._wholes: dict[str, Tunable] = {}
        self._wholes_lock = threading.Lock()

    def describe(self) -> Description:
        # A plan only names the passes that it adds, so stored measurements also depend on what the names mean.
        added = [edit.subject for edit in self._actions.edits.values() if edit.kind == "append"]
        owned_meaning = passes.SIMPLIFY, passes.INLINE, passes.VERSION, list(map(shipped.plans, shipped.PROCESSORS))
        definitions = repr((added, self._compiler.seconds, promises.VERSION, INLINE, owned_meaning))
        semantics = hashlib.sha256(definitions.encode()).hexdigest()[:8]
        tools = self._toolchain.fingerprint
        if self._commands.build:  # It may be gcc's, which is known only once it has run. Its baseline's name says.
            tools = f"the-build's-own-{tools.rpartition('-')[2]}"
        benchmarks = sources.workloads() if self._timed else sources.benchmarks()
        sets: tuple[ActionSet, ...] = self._actions.sets
        client = str(SPEED_CLIENT if self._timed else CLIENT)
        if self._corpus == "all" and not self._timed:
            benchmarks = whole_programs.benchmarks()
        elif self._corpus in shipped.PROCESSORS and not self._timed:
            benchmarks, sets, client = (
                owned_programs.benchmarks(self._corpus),
                (OWNED_ACTIONS,),
                client_for(self._corpus),
            )
        if self._commands.build:
            sets = *sets, OWNED_ACTIONS
        return Description(
            name="llvm",
            metric="ms" if self._timed else "bytes",
            action_sets=sets,
            toolchain=f"{tools}-{semantics}",
            target=" ".join(each for each in self._flags if each.startswith(("--target=", "-march=", "-mcpu="))),
            features=features.NAMES,
            choice_features=inline_choices.FEATURES,
            suffixes=(FOLDERS,) if self.settings["build"] else SUFFIXES,
            benchmarks=(HERE,) if self.settings["build"] else benchmarks,
            timed=self._timed,
            usage=BUILD_USAGE if self.settings["build"] else USAGE,
            client=client,
            withdrawn=catalogue.withdrawn(self._actions.edits.values()),
        )

    def open(self, program: Program) -> Opened:
        return self.loaded(program).opened()

    def mask(self, program: Program, candidate: Candidate, action_set: ActionSet) -> Sequence[bool]:
        if (loaded := self.loaded(program)).settled:
            return [False] * len(action_set.actions)
        if owned.is_owned(lines := candidate.plan.split()):
            return [
                each == owned.MORE_PLANS and owned.read(lines).plans < owned.MOST_PLANS for each in action_set.actions
            ]
        return self._actions.mask(candidate.plan, action_set, loaded.excluded)

    def apply(self, program: Program, candidate: Candidate, action: str) -> Candidate:
        if action == owned.MORE_PLANS:
            chosen = owned.read(candidate.plan.split())
            return Candidate(chosen._replace(plans=chosen.plans + owned.PLANS_AT_A_TIME).text)
        return Candidate(self._actions.apply(candidate.plan, action))

    def choices(self, program: Program, candidate: Candidate, action_set: ActionSet) -> Sequence[Choice]:
        if INLINE not in action_set.actions or self.loaded(program).settled:
            return ()
        taken = set(candidate.plan.split())
        return [each for each in self._view(program, candidate)[1] if "@".join(each.key) not in taken]

    def apply_at(self, program: Program, candidate: Candidate, action: str, site: str) -> Candidate:
        if action != INLINE or site not in self.loaded(program).callees:
            return candidate
        if owned.is_owned(lines := candidate.plan.split()):
            return Candidate(owned.inlining(lines, site))
        return Candidate(self._actions.apply(candidate.plan, f"{INLINE}@{site}"))

    def observe(self, program: Program, candidate: Candidate) -> Observation | None:
        return self._view(program, candidate)[0]

    def measure(self, program: Program, candidate: Candidate) -> Measurement:
        try:
            return self._knowing(program, candidate).measure(candidate.plan)
        except Failed as failure:
            return failure.measurement

    def export(self, program: Program, candidate: Candidate | None) -> Exported:
        try:
            return self._knowing(program, candidate).export_to(candidate.plan if candidate else None, program.out)
        except Failed as failure:
            return Exported(failure.measurement)

    def provisional(self, program: Program, candidate: Candidate) -> Sequence[Artifact]:
        try:
            return self._knowing(program, candidate).provisional(candidate.plan)
        except Failed:
            return ()

    def forget(self) -> None:
        super().forget()
        with self._wholes_lock:
            self._wholes.clear()

    def cache_key(self, program: Program) -> Program:
        return Program(program.part or program.name, program.path, program.content, part=program.part)

    def digest_of(self, loaded: Tunable, program: Program) -> str:
        return loaded.digest

    def load(self, program: Program) -> Tunable:
        if program.part or self._commands.build or program.path.endswith(".json"):
            whole = self._whole(program.path)
            loaded = whole.part(program.part) if program.part else whole
            loaded.resume(self._earlier, self._actions)
            return loaded
        if owned_programs.is_one(program):
            return owned_programs.opened(program, self._compiler)
        if other := whole_programs.load(program, self._compiler):
            return other
        source = sources.locate(program, self._flags, SUFFIXES)
        if sources.is_closed(program):
            source = closed_modules.closed(program.name, source, self._toolchain, self._flags)
        flags = *self._toolchain.flags, *commands.expanded(source.flags, source.directory)
        files = "-c", source.file, "-o", f"{stock_commands.stem(source.file)}.o"
        unit = program.name, Command((self._toolchain.clang, *flags, *files), source.directory, flags), self._compiler
        if self._timed:
            return TimedUnit(*unit, self._link_flags, self._commands.run)
        return CheckedUnit(*unit, self._link_flags, self._commands.check) if self._commands.check else ClangUnit(*unit)

    def _whole(self, path: str) -> Tunable:
        """Read a database, or run a build, once."""
        if self._timed:
            raise BadInput("a whole project is tuned for size. For its speed, give its build to the flags task")
        with self._wholes_lock:
            if path not in self._wholes and self._commands.build:
                self._wholes[path] = linked_build.opened(path, self._commands, self._compiler)
            elif path not in self._wholes:
                self._wholes[path] = Project(Path(path), self._compiler, self._flags, self._commands.check)
            return self._wholes[path]

    def _knowing(self, program: Program, candidate: Candidate | None) -> Tunable:
        """Return the loaded program. Raise `Failed` if the candidate has an edit that is not known."""
        loaded = self.loaded(program)
        if candidate and not self._actions.knows(loaded.names_in(candidate.plan)):
            raise Failed("invalid", "the plan holds an unknown edit")
        return loaded

    def _view(self, program: Program, candidate: Candidate) -> tuple[Observation | None, Sequence[Choice]]:
        try:
            return self.loaded(program).view(candidate.plan)
        except Failed:
            return None, ()


def _require_consistent(asked: Commands, has_flags: bool) -> None:
    if bool(asked.build) != bool(asked.binary):
        raise BadInput("--build and --binary go together: the command, and the file that it links")
    if asked.build and has_flags:
        raise BadInput("with --build, put your own flags in its command, and not in --cflags, --ldflags or --target")
    if "{flags}" in asked.build:
        raise BadInput("--build needs no {flags} here: give the command as you run it, with your own flags")
    for binary in paths(asked.binary, lambda _: False):
        if os.path.isabs(binary) or ".." in Path(binary).parts:
            raise BadInput(f"--binary {binary} must be a path inside the folder, since the build runs in a copy")

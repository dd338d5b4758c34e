"""Opens what the user names: one function, or a project of them."""

import functools
from collections.abc import Mapping
from pathlib import Path

from supersonic.protocol import BadInput, Program
from supersonic_tasks.common.corpus import sources as corpus
from supersonic_tasks.common.process import locks
from supersonic_tasks.common.process.execution import Failed
from supersonic_tasks.stoke import routine_sources, scan, sources, units
from supersonic_tasks.stoke.agreement import require_agreement
from supersonic_tasks.stoke.compilers import Compilers
from supersonic_tasks.stoke.declarations import SeveralFunctions
from supersonic_tasks.stoke.engine import MAX_RUN_NODES, Engine
from supersonic_tasks.stoke.kernel import Kernel
from supersonic_tasks.stoke.march import MACROS
from supersonic_tasks.stoke.native import Native
from supersonic_tasks.stoke.project import Project
from supersonic_tasks.stoke.scan import Eligible, Scan
from supersonic_tasks.stoke.sources import Source

SUFFIXES = (*sources.SUFFIXES, *corpus.CXX)
_SCANNED = (*corpus.CXX, *units.HEADERS[1:], ".json")
_HARVESTED = "harvested-"


def harvested() -> tuple[Program, ...]:
    """Return the real projects whose functions clients train on."""
    projects = dict.fromkeys(
        each.project for each in corpus.benchmarks() if each.split == "training" and each.name.endswith(".c")
    )
    return tuple(Program(_HARVESTED + each, project=_HARVESTED + each, split="training") for each in projects)


class Loader:
    def __init__(self, settings: Mapping[str, str], compilers: Compilers, engine: Engine, native: Native) -> None:
        self._settings, self._compilers, self._engine, self._native = settings, compilers, engine, native

    def load(self, program: Program) -> Kernel | Project:
        """One C function of integers is exported as a header. Any other is a routine, and gets a patch."""
        suffix = Path(program.path or program.name).suffix
        if not (program.path or program.content) and any(each.name == program.name for each in harvested()):
            return self._project(program.name, self._harvest(program.name.removeprefix(_HARVESTED)))
        if program.path and (Path(program.path).is_dir() or suffix == ".json"):
            return self._project(program.name, self._scan(program))
        if suffix in _SCANNED:
            return self._one_or_all(program.name, self._scan(program))
        try:
            with locks.working():
                return self._kernel(program.name, sources.load(program, self._settings, self._compilers))
        except SeveralFunctions:
            return self._project(program.name, self._scan(program))
        except sources.HasPointers:
            return self._one_or_all(program.name, self._scan(program))

    def _scan(self, program: Program) -> Scan:
        path = program.path
        if program.content:
            located = corpus.locate(program, (), (*SUFFIXES, *units.HEADERS))
            path = str(Path(located.directory, located.file))
        if self._settings["assume"]:
            raise BadInput("--assume is for assembly, and for one C function of integers: name that with --function")
        return scan.of_path(Path(path), self._compilers, self._settings["function"])

    def _harvest(self, name: str) -> Scan:
        root, files = (
            corpus.project_folder(name).resolve(),
            (each for each in corpus.benchmarks() if each.project == name),
        )
        located = (corpus.locate(each, (), ()) for each in files)
        found = [
            units.of_file(
                root / each.file, [f"-I{root / flag[2:]}" if flag.startswith("-I") else flag for flag in each.flags]
            )
            for each in located
        ]
        return scan.of_units(found, root, self._compilers)

    def _one_or_all(self, name: str, found: Scan) -> Kernel | Project:
        """A file's only function, or the one that --function names, is refused by line if it cannot be tuned."""
        if len(found.eligible) + len(found.skipped) != 1:
            return self._project(name, found)
        for title, reason in found.skipped.items():
            place, _, function = title.rpartition(":")[2].partition(" ")
            raise BadInput(
                f"{name}, line {place}: {function} cannot be tuned, as {reason}" if place.isdecimal() else reason
            )
        (eligible,) = found.eligible.values()
        return self._of_routine(found, name, eligible)

    def _project(self, name: str, found: Scan) -> Project:
        def estimate(eligible: Eligible) -> float:
            graphs = (each.pruned() for each in self._source(found, eligible).graphs.values())
            return min(
                (self._engine.cycles(each) for each in graphs if len(each.nodes) < MAX_RUN_NODES - 4), default=1.0
            )

        if self._settings["function"] and not (found.eligible or found.skipped):
            raise BadInput(f"{name} defines no function '{self._settings['function']}'")
        return Project(name, found, functools.partial(self._of_routine, found), estimate, self._compilers)

    def _source(self, found: Scan, eligible: Eligible) -> Source:
        original = routine_sources.Original(eligible.routine, found.root, found.includes, self._compilers)
        return routine_sources.source(original, eligible.functions, self._settings["march"])

    def _of_routine(self, found: Scan, name: str, eligible: Eligible) -> Kernel:
        with locks.working():
            return self._kernel(name, self._source(found, eligible))

    def _kernel(self, name: str, source: Source) -> Kernel:
        engine = self._engine
        if source.target:
            macros = self._compilers.macros("clang", *source.target)
            engine = engine.without(name for name, macro in MACROS.items() if macro not in macros)
        kernel = Kernel(name, source, self._settings["march"], engine, self._native)
        # Proofs rely on the reference's graph, so check that the processor runs its code as the graph says.
        compiler = next(each for each, graph in source.graphs.items() if graph is kernel.specification.reference)
        if failure := kernel.native_failure(source.baselines[compiler]):
            raise BadInput(f"{name} does not run as it reads: {failure}")
        require_agreement(kernel)
        if self._compilers.user_flags and source.frame:
            try:  # With a sanitizer's flags, for one, the exported assembly could not be run.
                empty = source.frame.empty("gcc", (), self._compilers)
                self._native.run(empty, [(source.symbol, source.interface, kernel.goal().cases[:, :1])])
            except Failed as failure:
                raise BadInput(f"{name}: with --cflags, its code needs a run-time library: {failure}") from None
        return kernel

"""Opens what the user names: one function, or a project of them."""

from collections.abc import Mapping
from pathlib import Path

from supersonic.protocol import BadInput, Program
from supersonic_tasks.common.corpus import sources as corpus
from supersonic_tasks.common.process import locks
from supersonic_tasks.common.process.execution import Failed
from supersonic_tasks.stoke.benchmarks import catalogue
from supersonic_tasks.stoke.compile import units
from supersonic_tasks.stoke.compile.compilers import Compilers
from supersonic_tasks.stoke.compile.includes import Includes
from supersonic_tasks.stoke.engine.binding import Engine
from supersonic_tasks.stoke.frontend import scan, sources
from supersonic_tasks.stoke.frontend.excerpt import SeveralFunctions
from supersonic_tasks.stoke.frontend.scan import Scan
from supersonic_tasks.stoke.frontend.sources import Source
from supersonic_tasks.stoke.measure.native import Native
from supersonic_tasks.stoke.project import Project
from supersonic_tasks.stoke.search.agreement import require_agreement
from supersonic_tasks.stoke.search.kernel import Kernel
from supersonic_tasks.stoke.x86.march import MACROS

SUFFIXES = (*sources.SUFFIXES, *corpus.CXX)
_SCANNED = (*corpus.CXX, *units.HEADERS[1:], ".json")


class Loader:
    def __init__(self, settings: Mapping[str, str], compilers: Compilers, engine: Engine, native: Native) -> None:
        self._settings, self._compilers, self._engine, self._native = settings, compilers, engine, native

    def load(self, program: Program) -> Kernel | Project:
        """One C function of integers is exported as a header. Any other is a routine, and gets a patch."""
        suffix = Path(program.path or program.name).suffix
        if not (program.path or program.content) and any(each.name == program.name for each in catalogue.projects()):
            found, root = catalogue.units_of(program.name)
            return self._project(
                program.name, scan.of_units(found, Includes(root, units.files_in(root)), self._compilers)
            )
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
        with locks.working():
            return self._kernel(name, eligible.source(self._compilers))

    def _project(self, name: str, found: Scan) -> Project:
        if self._settings["function"] and not (found.eligible or found.skipped):
            raise BadInput(f"{name} defines no function '{self._settings['function']}'")
        return Project(name, found, self._compilers, self._engine, self._kernel)

    def _kernel(self, name: str, source: Source) -> Kernel:
        engine = self._engine
        if source.target:
            macros = source.originals["clang"].compilation.macros()
            engine = engine.without(name for name, macro in MACROS.items() if macro not in macros)
        kernel = Kernel(name, source, self._settings["march"], engine, self._native)
        # Proofs rely on the reference's graph, so check that the processor runs its code as the graph says.
        compiler = next(each for each, graph in source.graphs.items() if graph is kernel.specification.reference)
        if failure := kernel.native_failure(source.baselines[compiler]):
            raise BadInput(f"{name} does not run as it reads: {failure}")
        require_agreement(kernel)
        if self._compilers.user_flags and source.frame:
            try:  # With a sanitizer's flags, for one, the exported assembly could not be run.
                empty = source.frame.empty("gcc", ())
                self._native.run(empty, [(source.symbol, source.interface, kernel.goal().cases[:, :1])])
            except Failed as failure:
                raise BadInput(f"{name}: with --cflags, its code needs a run-time library: {failure}") from None
        return kernel

"""Finds every function of a file, a folder or a compilation database that can be tuned."""

import itertools
import os
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from pathlib import Path

from supersonic.protocol import BadInput
from supersonic_tasks.common.builds import database
from supersonic_tasks.common.process import locks
from supersonic_tasks.stoke.compile import units
from supersonic_tasks.stoke.compile.compilers import Compilers
from supersonic_tasks.stoke.compile.guards import guard_of
from supersonic_tasks.stoke.compile.includes import Includes
from supersonic_tasks.stoke.compile.units import Unit
from supersonic_tasks.stoke.frontend import baselines, discovery
from supersonic_tasks.stoke.frontend.baselines import Eligible
from supersonic_tasks.stoke.frontend.discovery import Found
from supersonic_tasks.stoke.frontend.routine import Routine


@dataclass(frozen=True)
class Scan:
    eligible: Mapping[str, Eligible]
    """By their names, as in `src/bits.h:12 round_up`."""
    skipped: Mapping[str, str]
    """The reason for each other function, and for each file that does not compile."""
    units: Sequence[Unit]
    includes: Includes


def of_path(path: Path, compilers: Compilers, name: str = "") -> Scan:
    """With a `name`, only the functions of that name, qualified or not, are looked at."""
    path = path.resolve()
    if path.is_dir():
        found = of_units(units.of_folder(path), Includes(path, units.files_in(path)), compilers, name)
        assembly = (str(each.relative_to(path)) for each in units.files_in(path, units.ASSEMBLY))
        return replace(found, skipped={**found.skipped, **dict.fromkeys(assembly, "assembly is tuned only by name")})
    if path.suffix == ".json":
        root = (listed := database.read(path)).root.resolve()
        includes = Includes(root, units.files_in(root))
        return of_units(units.of_database(listed), includes, compilers, name, units.unreadable_in(listed))
    return of_units([units.of_file(path)], Includes(path.parent, units.files_near(path.parent)), compilers, name)


def of_units(
    found: Sequence[Unit], includes: Includes, compilers: Compilers, name: str = "", unreadable: Mapping[str, str] = {}
) -> Scan:
    """Scan the functions that lie in a project's files. `unreadable` has the reasons why other sources have no unit."""
    skipped, root = dict(unreadable), includes.root
    unread = {each: [each] for each in skipped}  # The sources that are not understood, and the files that each is.
    functions = defaultdict[tuple[Path, tuple[int, int] | tuple[int, str]], list[Found]](list)
    """By their file and their place in it."""

    def discovered(unit: Unit) -> list[Found]:
        try:
            with locks.working():
                return discovery.discover(unit, compilers, includes)
        except BadInput as error:
            if unit.path.suffix == ".h" and not unit.is_cxx:
                return discovered(Unit(unit.path, unit.flags, is_cxx=True))
            skipped[source := os.path.relpath(unit.path, root)] = str(error)
            if unit.path.suffix not in units.HEADERS:  # No build compiles a header by itself.
                unread.setdefault(source, []).extend([str(unit.path), *unit.forced_includes])
            return []

    def compiled(routines: dict[str, Routine]) -> dict[str, Eligible | BadInput]:
        with locks.working():
            unit, refusals = next(iter(routines.values())).originals(compilers)["clang"].compilation.preprocessed(), {}
            for title, routine in list(routines.items()):
                try:
                    guard_of(unit, routine.file, routine.line, includes)
                except BadInput as reason:
                    refusals[title] = reason
                    del routines[title]
            outcomes = baselines.compiled(list(routines.values()), compilers) if routines else []
            return {**refusals, **dict(zip(routines, outcomes, strict=True))}

    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        seen: set[Path] = set()
        for headers in (False, True):  # A header is compiled by itself only if no source has shown its functions.
            batch = [each for each in found if (each.path.suffix in units.HEADERS) == headers and each.path not in seen]
            for each in (each for listed in pool.map(discovered, batch) for each in listed):
                seen.add(each.file)
                functions[each.file, each.body or (each.line, each.name)].append(each)
        by_unit, doubts = defaultdict[Unit, dict[str, Routine]](dict), _doubts(unread, includes)
        for title, versions in sorted(_titled(functions.values(), root, name).items()):
            if reason := _reason(versions) or doubts.get(versions[0].file.resolve(), ""):
                skipped[title] = reason
            else:
                routine = _chosen([each.routine for each in versions if each.routine])
                by_unit[routine.unit][title] = routine
        outcomes = dict(sorted(each for done in pool.map(compiled, by_unit.values()) for each in done.items()))
    skipped |= {title: str(each) for title, each in outcomes.items() if isinstance(each, BadInput)}
    return Scan(
        {title: each for title, each in outcomes.items() if isinstance(each, Eligible)}, skipped, found, includes
    )


def _titled(functions: Iterable[Sequence[Found]], root: Path, name: str) -> dict[str, Sequence[Found]]:
    """Name each function's versions, if it has the wanted name. Overloads that share a line are numbered."""
    titled: dict[str, Sequence[Found]] = {}
    for versions in functions:
        for each in [each for each in versions if f"::{each.name}".endswith(f"::{name}") or not name][:1]:
            title = f"{each.file.relative_to(root)}:{each.line} {each.name}"
            numbered = (f"{title} ({number})" for number in itertools.count(2))
            titled[next(each for each in itertools.chain([title], numbered) if each not in titled)] = versions
    return titled


def _chosen(versions: Sequence[Routine]) -> Routine:
    """Prefer a unit that names its processor, and then the smallest, which is likely the quickest to compile."""
    routine = min(versions, key=lambda each: ("-march" not in "".join(each.unit.target), each.unit.path.stat().st_size))
    return replace(routine, units=tuple(each.unit for each in versions))


def _doubts(unread: Mapping[str, Sequence[str]], includes: Includes) -> dict[Path, str]:
    """Return why not to patch each file that is part of an unread source: its macros may give it another meaning."""
    return {
        file: f"it may mean something else in {source}, which cannot be read"
        for source, names in sorted(unread.items(), reverse=True)
        for file in includes.reached_from(*names)
    }


def _reason(versions: Sequence[Found]) -> str:
    if len({each.name for each in versions}) > 1 and not any(each.reason for each in versions):
        return "its text defines several functions"
    if len({each.meaning for each in versions if each.routine}) > 1:
        return "it means different things in different units"
    return next((each.reason for each in versions if each.reason), "")

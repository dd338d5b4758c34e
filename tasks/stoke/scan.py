"""Finds every function of a file, a folder or a compilation database that can be tuned."""

import functools
import hashlib
import itertools
import os
import re
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from pathlib import Path

from supersonic.protocol import BadInput
from supersonic_tasks.common.builds import database
from supersonic_tasks.common.process import locks
from supersonic_tasks.stoke import discovery, routine_sources, units
from supersonic_tasks.stoke.accesses import Ineligible
from supersonic_tasks.stoke.compilers import Compilers
from supersonic_tasks.stoke.discovery import Found
from supersonic_tasks.stoke.guards import guard_of
from supersonic_tasks.stoke.includes import Includes
from supersonic_tasks.stoke.routine import Routine
from supersonic_tasks.stoke.routine_sources import Functions, Use
from supersonic_tasks.stoke.units import Unit


@dataclass(frozen=True)
class Eligible:
    routine: Routine
    functions: Functions

    @functools.cached_property
    def digest(self) -> str:
        code = {name: (list(map(str, each.statements)), each.constants) for name, each in self.functions.items()}
        return hashlib.sha256(
            re.sub(r"\.L\w+", "", repr((self.routine.interface, code, *self.routine.unit.target))).encode()
        ).hexdigest()


@dataclass(frozen=True)
class Scan:
    root: Path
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
        found = of_units(units.of_folder(path), path, compilers, name)
        assembly = (str(each.relative_to(path)) for each in units.files_in(path, units.ASSEMBLY))
        return replace(found, skipped={**found.skipped, **dict.fromkeys(assembly, "assembly is tuned only by name")})
    if path.suffix == ".json":
        listed = database.read(path)
        return of_units(units.of_database(listed), listed.root.resolve(), compilers, name, units.unreadable_in(listed))
    return of_units([units.of_file(path)], path.parent, compilers, name, files=units.files_near(path.parent))


def of_units(
    found: Sequence[Unit],
    root: Path,
    compilers: Compilers,
    name: str = "",
    unreadable: Mapping[str, str] | None = None,
    files: Iterable[Path] | None = None,
) -> Scan:
    """Scan the functions that lie under `root`. `unreadable` has the reasons why other sources have no unit."""
    skipped, includes = dict(unreadable or {}), Includes(root, units.files_in(root) if files is None else files)
    unread = {each: [each] for each in skipped}  # The sources that are not understood, and the files that each is.
    functions = defaultdict[tuple[Path, tuple[int, int] | tuple[int, str]], list[Found]](list)
    """By their file and their place in it."""

    def discovered(unit: Unit) -> list[Found]:
        try:
            with locks.working():
                return discovery.discover(unit, compilers, lambda file: file.is_relative_to(root))
        except BadInput as error:
            if unit.path.suffix == ".h" and not unit.is_cxx:
                return discovered(Unit(unit.path, unit.flags, is_cxx=True))
            skipped[source := os.path.relpath(unit.path, root)] = str(error)
            if unit.path.suffix not in units.HEADERS:  # No build compiles a header by itself.
                unread.setdefault(source, []).extend([str(unit.path), *unit.forced_includes])
            return []

    def compiled(routines: Mapping[str, Routine]) -> dict[str, Functions | BadInput]:
        with locks.working():
            unit, refusals = Use(next(iter(routines.values())).unit, compilers, "clang").preprocessed(), {}
            for title, routine in routines.items():
                try:
                    guard_of(unit, routine.file, routine.line, includes)
                except Ineligible as reason:
                    refusals[title] = BadInput(str(reason))
            titles = [each for each in routines if each not in refusals]
            outcomes = routine_sources.compiled([routines[each] for each in titles], compilers) if titles else []
            return {**refusals, **dict(zip(titles, outcomes, strict=True))}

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
        outcomes = {title: each for done in pool.map(compiled, by_unit.values()) for title, each in done.items()}
    routines, eligible = {title: each for own in by_unit.values() for title, each in own.items()}, {}
    for title, outcome in sorted(outcomes.items()):
        if isinstance(outcome, BadInput):
            skipped[title] = str(outcome)
        else:
            eligible[title] = Eligible(routines[title], outcome)
    return Scan(root, eligible, skipped, found, includes)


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

"""Finds every function of a file, a folder or a compilation database that can be tuned."""

import functools
import hashlib
import os
import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from pathlib import Path

from supersonic.protocol import BadInput
from supersonic_tasks.common.builds import database
from supersonic_tasks.common.process import locks
from supersonic_tasks.stoke import discovery, routine_sources, units
from supersonic_tasks.stoke.compilers import Compilers
from supersonic_tasks.stoke.discovery import Found
from supersonic_tasks.stoke.includes import Includes
from supersonic_tasks.stoke.routine import Routine
from supersonic_tasks.stoke.routine_sources import Functions
from supersonic_tasks.stoke.units import Unit


@dataclass(frozen=True)
class Eligible:
    routine: Routine
    functions: Functions

    @functools.cached_property
    def digest(self) -> str:
        code = {name: (list(map(str, each.statements)), each.constants) for name, each in self.functions.items()}
        return hashlib.sha256(re.sub(r"\.L\w+", "", repr((self.routine.interface, code))).encode()).hexdigest()


@dataclass(frozen=True)
class Scan:
    root: Path
    eligible: Mapping[str, Eligible]
    """By their names, as in `src/bits.h:12 round_up`."""
    skipped: Mapping[str, str]
    """The reason for each other function, and for each file that does not compile."""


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
    return of_units([units.of_file(path)], path.parent, compilers, name)


def of_units(
    found: Sequence[Unit], root: Path, compilers: Compilers, name: str = "", unreadable: Mapping[str, str] | None = None
) -> Scan:
    """Scan the functions that lie under `root`. `unreadable` has the reasons why other sources have no unit."""
    skipped = dict(unreadable or {})
    unread = {each: [each] for each in skipped}  # The sources that are not understood, and the files that each is.
    functions = defaultdict[str, list[Found]](list)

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
            return dict(zip(routines, routine_sources.compiled(list(routines.values()), compilers), strict=True))

    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        seen: set[Path] = set()
        for headers in (False, True):  # A header is compiled by itself only if no source has shown its functions.
            batch = [each for each in found if (each.path.suffix in units.HEADERS) == headers and each.path not in seen]
            for each in (each for listed in pool.map(discovered, batch) for each in listed):
                seen.add(each.file)
                if not name or f"::{each.name}".endswith(f"::{name}"):
                    functions[f"{each.file.relative_to(root)}:{each.line} {each.name}"].append(each)
        by_unit, doubts = defaultdict[Unit, dict[str, Routine]](dict), _doubts(unread, root) if functions else {}
        for title, versions in sorted(functions.items()):
            if reason := _reason(versions) or doubts.get(versions[0].file.resolve(), ""):
                skipped[title] = reason
            else:  # The smallest unit is likely the quickest to compile.
                routine = min(
                    (each.routine for each in versions if each.routine), key=lambda each: each.unit.path.stat().st_size
                )
                by_unit[routine.unit][title] = routine
        outcomes = {title: each for done in pool.map(compiled, by_unit.values()) for title, each in done.items()}
    routines, eligible = {title: each for own in by_unit.values() for title, each in own.items()}, {}
    for title, outcome in sorted(outcomes.items()):
        if isinstance(outcome, BadInput):
            skipped[title] = str(outcome)
        else:
            eligible[title] = Eligible(routines[title], outcome)
    return Scan(root, eligible, skipped)


def _doubts(unread: Mapping[str, Sequence[str]], root: Path) -> dict[Path, str]:
    """Return why not to patch each file that is part of an unread source: its macros may give it another meaning."""
    if not unread:
        return {}
    includes = Includes(root)
    return {
        file: f"it may mean something else in {source}, which cannot be read"
        for source, names in sorted(unread.items(), reverse=True)
        for file in includes.reached_from(*names)
    }


def _reason(versions: Sequence[Found]) -> str:
    if len({each.meaning for each in versions if each.routine}) > 1:
        return "it means different things in different units"
    return next((each.reason for each in versions if each.reason), "")

"""Finds the files that a source may include in any configuration, which no one compilation can say."""

import copy
import re
from collections import ChainMap
from collections.abc import Iterable
from pathlib import Path

from supersonic_tasks.common.corpus.sources import CXX

_INCLUDE = re.compile(rb'#\s*(?:include|include_next|import)\s*[<"]([^>"\n]+)')


class Includes:
    """Follows every `#include` whatever its condition, to every file of that name among a project's `files`."""

    def __init__(self, root: Path, files: Iterable[Path]) -> None:
        self.root, self._by_stem = root, ChainMap[str, list[Path]]()
        self._included: dict[Path, list[bytes]] = {}
        self._add(files)

    def with_files(self, files: Iterable[Path]) -> "Includes":
        more = copy.copy(self)
        more._by_stem = self._by_stem.new_child()
        more._add(files)
        return more

    def reached_from(self, *names: str | Path) -> set[Path]:
        """Return the files of these names, which are absolute or relative to any folder, and all that they include."""
        reached, waiting = set[Path](), [file for name in names for file in self._named(name, self.root)]
        while waiting:
            if (file := waiting.pop().resolve()) not in reached:
                reached.add(file)
                if file not in self._included:
                    self._included[file] = _INCLUDE.findall(file.read_bytes())
                for name in self._included[file]:
                    waiting += self._named(name.decode(errors="surrogateescape"), file.parent)
        return reached

    def versions_of(self, header: Path, includer: Path) -> list[Path]:
        """Return what another build may read in place of a header: its template, or a namesake in another folder."""
        return [
            each
            for each in self._by_stem.get(_stem(header), ())
            if each.suffix not in (".c", *CXX, ".o", ".d", ".orig", ".gch", ".pch")
            and header.suffix in each.suffixes
            and (each.name != header.name or header.parent != includer.parent)
            and each.read_bytes() != header.read_bytes()
        ]

    def _add(self, files: Iterable[Path]) -> None:
        for each in files:
            self._by_stem[_stem(each)] = [*self._by_stem.get(_stem(each), ()), each]

    def _named(self, name: str | Path, folder: Path) -> list[Path]:
        ending = tuple(part for part in Path(name).parts if part != "..")
        found = [each for each in self._by_stem.get(_stem(Path(name)), ()) if each.parts[-len(ending) :] == ending]
        return [*found, folder / name] if (folder / name).is_file() else found


def _stem(file: Path) -> str:
    return file.name.partition(".")[0]

"""Finds the files that a source may include, where no compiler can say because the source does not compile."""

import re
from collections import defaultdict
from pathlib import Path

from supersonic_tasks.stoke import units

_INCLUDE = re.compile(rb'#\s*(?:include|include_next|import)\s*[<"]([^>"\n]+)')


class Includes:
    """Follows every `#include` whatever its condition, to every file of that name in a project."""

    def __init__(self, root: Path) -> None:
        self._root, self._by_name = root, defaultdict[str, list[Path]](list)
        for each in units.files_in(root):
            self._by_name[each.name].append(each)

    def reached_from(self, *names: str) -> set[Path]:
        """Return the files of these names, which are absolute or relative to any folder, and all that they include."""
        reached, waiting = set[Path](), [file for name in names for file in self._named(name, self._root)]
        while waiting:
            if (file := waiting.pop().resolve()) not in reached:
                reached.add(file)
                for name in _INCLUDE.findall(file.read_bytes()):
                    waiting += self._named(name.decode(errors="surrogateescape"), file.parent)
        return reached

    def _named(self, name: str, folder: Path) -> list[Path]:
        ending = tuple(part for part in Path(name).parts if part != "..")
        found = [each for each in self._by_name[Path(name).name] if each.parts[-len(ending) :] == ending]
        return [*found, folder / name] if (folder / name).is_file() else found

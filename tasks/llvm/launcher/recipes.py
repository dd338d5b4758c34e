"""Reads and writes `recipes.json`, which holds the edits of each unit or link of a project.

`supersonic-cc` imports this module for every command of a build, so it imports little.
"""

import itertools
import json
import os
import re
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

FORMAT = 3
LARGEST_BYTES = 64 << 20
FILE = "recipes.json"
ROOT_SAMPLES = 8
"""At most this many other units are looked for, to confirm that a folder is the project's root."""


class Digests(NamedTuple):
    """What identifies the output of a recipe: the fields of `Recipe` that have these names."""

    checked: str
    code: str


class Recipe(NamedTuple):
    """The edits of one unit or link."""

    level: str
    """The `-O` flag of the build that was tuned. A link may have none, and then serves any."""
    edits: Sequence[str]
    checked: str = ""
    """A digest of what passed deploy's checks. A replay that gives anything else is checked again."""
    compiler: str = "clang"
    """The compiler that it is for: "clang" or "gcc"."""
    code: str = ""
    """A digest of its instructions alone, which debug information and version stamps do not change."""

    @property
    def owned(self) -> bool:
        """Whether it is for the owned pipeline, and so says only where it differs from the shipped policy."""
        return "pipeline:owned" in self.edits[:1]

    def is_stale(self, made: Digests) -> bool:
        """Return whether a replay gave other code than deploy checked."""
        return self.checked not in ("", made.checked) and not (self.code and self.code == made.code)


class Recipes(NamedTuple):
    """The contents of a `recipes.json`."""

    llvm: str
    units: Mapping[str, Recipe]
    """The recipes, by the path of their source relative to the project's root."""
    links: Mapping[str, Recipe] = {}
    """The recipes of links that do LTO, by the path from the project's root of the file that they write."""
    full_lto: bool = False
    """Whether the links were tuned with full LTO in place of the build's own ThinLTO."""
    other_links: Sequence[str] = ()
    """The build's other outputs that are named like one of `links`, and must not be taken for it."""

    def text(self) -> str:
        """Return the JSON, sorted and with one unit to a line, so that a change reads well in version control."""

        def table(recipes: Mapping[str, Recipe]) -> str:
            lines = (f"\n  {json.dumps(name)}: {json.dumps(each._asdict())}" for name, each in sorted(recipes.items()))
            return "{" + ",".join(lines) + "\n}"

        head = f'"format": {FORMAT}, "llvm": {json.dumps(self.llvm)}, "full_lto": {json.dumps(self.full_lto)}'
        head += f', "other_links": {json.dumps(sorted(self.other_links))}'
        return f'{{{head}, "links": {table(self.links)}, "units": {table(self.units)}}}\n'

    def locate(self, source: str) -> tuple[str, str] | None:
        """Return the project's root and the unit's name for a source file, or None if it has no recipe.

        The name is the longest one that ends the file's path and leaves a root that holds at least half of a sample of
        the other units.
        """
        for path in dict.fromkeys((os.path.abspath(source), os.path.realpath(source))):
            components = path.split("/")
            for cut in range(1, len(components)):
                if (name := "/".join(components[cut:])) in self.units:
                    others = [each for each in self.units if each != name]
                    others = others[:: len(others) // ROOT_SAMPLES + 1]
                    root = "/".join(components[:cut])
                    present = sum(os.path.exists(f"{root}/{each}") for each in others)
                    if 2 * present >= len(others):
                        return root, name
        return None

    def link_of(self, output: str) -> str | None:
        """Return the name of the link whose recipe is for an output, or None if there is none.

        A build folder may have another name than at deploy, and a library another version. So of the links that are
        named like the output, it is the one whose path ends most like the output's.
        """
        folders = os.path.abspath(output).split("/")[-2::-1]

        def likeness(name: str) -> tuple[int, bool, int]:
            own = name.split("/")[-2::-1]
            common = sum(1 for _ in itertools.takewhile(bool, map(str.__eq__, own, folders)))
            return common, os.path.basename(name) == os.path.basename(output), common - len(own)

        alike = [each for each in (*self.links, *self.other_links) if unversioned(each) == unversioned(output)]
        best = max(alike, key=likeness, default=None)
        return best if best in self.links else None


def unversioned(path: str) -> str:
    """Return a file's name without its version, as `libx.so` for `libx-1.2.so.3`. libtool adds a T as it installs."""
    return re.sub(r"(?<=\.so)(\.\d+)*T?$|[-_]v?\d+(\.\d+)+", "", os.path.basename(path))


def read(file: str) -> Recipes:
    """Read a `recipes.json`, or raise ValueError or OSError.

    The edits are only names, which the launcher looks up in its catalogue.
    """
    with open(file, "rb") as stream:
        if os.fstat(stream.fileno()).st_size > LARGEST_BYTES:
            raise ValueError(f"it is larger than the limit of {LARGEST_BYTES >> 20} MB")
        content = stream.read(LARGEST_BYTES)
    try:
        data = json.loads(content)
        if data["format"] not in range(1, FORMAT + 1):
            raise ValueError(f"it has format {data['format']!r}, and this SuperSonic reads up to {FORMAT}: upgrade it")
        units, links = (
            {name: _recipe(each) for name, each in table.items()}
            for table in (data["units"], data.get("links", {}))  # Format 1 had no links.
        )
        others = tuple(map(str, data.get("other_links", ())))
        if all(isinstance(name, str) for each in (*units.values(), *links.values()) for name in each.edits):
            return Recipes(str(data["llvm"]), units, links, data.get("full_lto") is True, others)
    except RecursionError:
        raise ValueError(f"it is nested too deeply to be the {FILE} of a deploy") from None
    except (KeyError, TypeError, AttributeError):
        pass
    raise ValueError(f"it is not the {FILE} of a deploy")


def _recipe(data: Mapping[str, Any]) -> Recipe:
    return Recipe(
        data["level"], data["edits"], data.get("checked", ""), data.get("compiler", "clang"), data.get("code", "")
    )

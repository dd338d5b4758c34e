"""Copies a user's source tree, with no link left by which a write to the copy would reach their files."""

import os
import shutil
import stat
from collections.abc import Callable, Iterator
from pathlib import Path

from supersonic.protocol import BadInput

LARGEST_BYTES = 4 << 30
DEEPEST = 100
LARGEST_LINKED_BYTES = 256 << 20
"""A folder outside the tree that a link leads to is copied if it holds at most this much."""
PROBE_FOLDERS = {"CMakeFiles", "meson-private"}
"""The folders in which build systems link programs of their own, to test the compiler."""
ANCIENT = 1
"""The time that is given to the binaries in a copy."""
CMAKE_CACHE = "CMakeCache.txt"
_OUTPUT_MARKS = (CMAKE_CACHE, "meson-private", "run.sqlite")
_SOURCE_MARKS = ("CMakeLists.txt", "meson.build")
_BINARIES = (b"\x7fELF", b"!<ar", b"!<th", b"BC\xc0\xde", b"\0asm")
_VERSION_CONTROL = {".git", ".hg", ".svn"}


def copy(root: Path, tree: Path, unwanted: Callable[[Path], bool]) -> list[Path]:
    """Copy `root` to `tree`, without the `unwanted` paths, SuperSonic's runs, and CMake's or Meson's build folders.

    Version control and virtual environments are left out too. They are returned, since a build may need to read them.
    Old objects, archives and programs are made to look ancient: make rebuilds them if it can, and else still has them.
    """
    folders, files, links, shared, size = [root], list[Path](), list[Path](), list[Path](), 0
    try:
        for folder in folders:  # All is listed first, so that a tree which is too large is refused at once.
            for path in (each for each in folder.iterdir() if not unwanted(each)):
                if path.is_symlink() and not _is_copied_in(path, root):
                    links.append(path)
                elif path.is_file():
                    files.append(path)
                    size += path.stat().st_size
                elif path.name in _VERSION_CONTROL or (path / "pyvenv.cfg").exists() or tree.is_relative_to(path):
                    shared.append(path)
                elif path.is_dir() and not (_holds(path, _OUTPUT_MARKS) and not _holds(path, _SOURCE_MARKS)):
                    folders.append(path)
            if len(folder.parts) - len(root.parts) > DEEPEST:
                raise BadInput(f"builds run in a copy of {root}, whose folders are nested over {DEEPEST} deep")
            if size > LARGEST_BYTES:
                raise BadInput(f"builds run in a copy of {root}, which holds over {LARGEST_BYTES >> 30} GB")
        for path in folders:
            (tree / path.relative_to(root)).mkdir(parents=True)
        for path in files:
            _copy_file(path, tree / path.relative_to(root))
        for path in links:
            (tree / path.relative_to(root)).symlink_to(_target(path, root))
    except PermissionError as error:
        raise BadInput(f"builds run in a copy of {root}, and {error.filename} cannot be read") from None
    return shared


def files_in(tree: Path) -> Iterator[Path]:
    """Yield the regular files of a tree in order, without following links."""
    found = (Path(folder, name) for folder, _, names in os.walk(tree) for name in names)
    return (each for each in sorted(found) if each.is_file() and not each.is_symlink())


def _holds(folder: Path, names: tuple[str, ...]) -> bool:
    return any((folder / each).exists() for each in names)


def _is_copied_in(link: Path, root: Path) -> bool:
    """Return whether a link leads to a small folder outside the tree, which the build may well write to."""
    target = Path(os.path.realpath(link))
    if not target.is_dir() or target.is_relative_to(root) or root.is_relative_to(target):
        return False
    if not link.parent.resolve().is_relative_to(root):  # It is itself in such a folder, and may lead in a circle.
        return False
    size = 0
    for folder, _, names in os.walk(target):
        if (size := size + sum(os.lstat(os.path.join(folder, each)).st_size for each in names)) > LARGEST_LINKED_BYTES:
            return False
    return True


def _target(link: Path, root: Path) -> str:
    """Return what a link's copy must hold: a relative path if it stays in the tree, and else an absolute one."""
    named = Path(os.path.normpath(link.parent / link.readlink()))
    for target in (named, Path(os.path.realpath(link))):
        if target.is_relative_to(root):
            return os.path.relpath(target, link.parent)
    return os.path.realpath(link)


def _copy_file(source: Path, target: Path) -> None:
    shutil.copy2(source, target)
    target.chmod(target.stat().st_mode | stat.S_IWUSR)
    with target.open("rb") as stream:
        if stream.read(4) in _BINARIES:
            os.utime(target, (ANCIENT, ANCIENT))

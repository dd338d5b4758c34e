"""Copies a user's source tree, so that a build never changes the original."""

import os
import shutil
from collections.abc import Callable
from pathlib import Path

from supersonic.protocol import BadInput

LARGEST = 4 << 30
PROBE_FOLDERS = {"CMakeFiles", "meson-private"}
"""The folders in which build systems link programs of their own, to test the compiler."""
_BUILD_MARKS = ("CMakeCache.txt", "meson-private")
_BINARIES = (b"\x7fELF", b"!<ar", b"!<th", b"BC\xc0\xde")
_RUN_MARK = "run.sqlite"
_VERSION_CONTROL = {".git", ".hg", ".svn"}


def backdate_binaries(tree: Path) -> None:
    """Make old objects, archives and programs look ancient. make rebuilds them if it can, and else still has them."""
    for file in tree.rglob("*"):
        if file.is_file() and not file.is_symlink():
            with file.open("rb") as stream:
                if stream.read(4) in _BINARIES:
                    os.utime(file, (1, 1))


def copy(root: Path, tree: Path, unwanted: Callable[[Path], bool]) -> None:
    """Copy `root` to `tree`, without the `unwanted` paths, version control, SuperSonic's runs and build folders.

    Build folders are left out because they hold paths into the original.
    """
    size = 0

    def ignored(folder: str, names: list[str]) -> list[str]:
        return [name for name in names if unwanted(Path(folder, name)) or skipped(Path(folder, name))]

    def skipped(path: Path) -> bool:
        nonlocal size
        if path.is_dir() and not path.is_symlink():
            built = any((path / mark).exists() for mark in (*_BUILD_MARKS, _RUN_MARK))
            return built or path.name in _VERSION_CONTROL or tree.is_relative_to(path)
        if (size := size + path.lstat().st_size) > LARGEST:
            raise BadInput(f"builds run in a copy of {root}, which holds over {LARGEST >> 30} GB")
        return not (path.is_symlink() or path.is_file()) or path.name in _BUILD_MARKS

    shutil.copytree(root, tree, symlinks=True, ignore=ignored)
    for link in (each for each in tree.rglob("*") if each.is_symlink()):
        if (target := link.readlink()).is_relative_to(root):  # Writing through it would reach the original.
            link.unlink()
            link.symlink_to(tree / target.relative_to(root))

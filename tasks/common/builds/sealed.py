"""Runs a user's commands so that they can change nothing of the user's, whatever their Makefiles and links name.

    copy = Snapshot(root).copy()
    done = copy.run(["make"], limits)      # In the copy's top folder.
    copy.local("b/app").read_bytes()       # A file that the command wrote.

Where Linux allows a mount namespace, a command sees its copy at the path of the user's own folder. So absolute paths,
`__FILE__`, run-time paths and version stamps are those of the user's own build. Elsewhere Landlock forbids the writes,
and the command sees the copy where it really is. `Copy.seen` is that path in either case. See confine.c.
"""

import functools
import os
import shutil
import tempfile
import weakref
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path

from supersonic.protocol import BadInput, MachineFault
from supersonic_tasks.common.builds import native, trees
from supersonic_tasks.common.process import execution
from supersonic_tasks.common.process.execution import Finished, Limits

BUILD_LIMITS = Limits(seconds=3600, memory=1 << 46)
MOUNTS, LANDLOCK = "mounts", "landlock"
_CONFINE = Path(__file__).with_name("confine.c")
_SETUP_FAILED = 125
_REMOTE_WRAPPERS = ("sccache", "distcc", "icecc")
"""These hand a compilation to a server, which is not confined, and whose compiler we would not see."""
_PASS_ON = '#!/bin/sh\ncase $1 in -*|"") exit 0;; esac\nexec "$@"\n'

Rule = tuple[str, Path, Path]
"""A kind of confine.c's, with its source and its target."""


@functools.cache
def method() -> str:
    """Return how commands are confined on this machine. Raise `BadInput` if they cannot be."""
    causes = []
    for each in (MOUNTS, LANDLOCK):
        if not (done := execution.run([native.program(_CONFINE), each, "--", "/", "true"], Limits())).status:
            return each
        causes.append(done.message.removeprefix("confine: "))
    raise BadInput(f"your files cannot be protected from a build without user namespaces or Landlock: {causes}")


def prefix(directory: str | Path, writable: Iterable[Path], more: Iterable[Rule] = ()) -> list[str]:
    """Return the words that confine the command after them, which then runs in `directory`."""
    mounts = [Path(line.split()[1]) for line in Path("/proc/self/mounts").read_text().splitlines()]
    # Tests and package managers write to these two. An overlay would hide what is mounted inside them.
    usual = {Path(os.path.realpath(each)) for each in ("/tmp", os.path.expanduser("~")) if os.path.isdir(each)}
    kept = {each.resolve() for each in writable}
    rules = [("o", each, each) for each in usual - kept if not any(each in mount.parents for mount in mounts)]
    rules += [*(("w", each, each) for each in kept), *more]
    words = [str(word) for rule in sorted(rules, key=lambda rule: len(rule[2].parts)) for word in rule]
    return [str(native.program(_CONFINE)), method(), *words, "--", os.path.abspath(directory)]


def run(
    command: Sequence[str | Path],
    limits: Limits,
    directory: str | Path,
    variables: Mapping[str, str] | None = None,
) -> Finished:
    """Run a command in one of the user's own folders. It can write only to this process's temporary folder."""
    return finished([*prefix(directory, [Path(tempfile.gettempdir())]), *command], limits, variables)


def finished(command: Sequence[str | Path], limits: Limits, variables: Mapping[str, str] | None) -> Finished:
    """Run a command that begins with a `prefix`."""
    done = execution.run(command, limits, None, variables)
    if done.status == _SETUP_FAILED and done.stderr.startswith(b"confine: "):
        raise MachineFault(f"a command could not be confined: {done.message.removeprefix('confine: ')}")
    return done


def scratch(owner: object) -> Path:
    """Return a folder that is removed when its owner is no longer referred to."""
    folder = tempfile.TemporaryDirectory(ignore_cleanup_errors=True)  # It also removes what a build made read-only.
    weakref.finalize(owner, folder.cleanup)
    return Path(folder.name).resolve()


class Snapshot:
    """A user's folder as it is now, from which fresh copies are made."""

    def __init__(self, root: Path, unwanted: Callable[[Path], bool] = lambda _: False) -> None:
        self.root, self.tree = root.resolve(), scratch(self) / "tree"
        moved = method() != MOUNTS  # CMake refuses a cache that was made in another folder.
        self.shared = trees.copy(
            self.root, self.tree, lambda path: unwanted(path) or (moved and path.name == trees.CMAKE_CACHE)
        )
        """The folders that are not copied, and that a command can only read."""

    def copy(self) -> "Copy":
        return Copy(self)


class Copy:
    """A private copy of a snapshot, in which commands run. It is removed when it is no longer referred to."""

    def __init__(self, snapshot: Snapshot, built: Path | None = None) -> None:
        """`built` is the tree of another copy, to begin from in place of the snapshot's."""
        self._snapshot, self.root, self.folder = snapshot, snapshot.root, scratch(self)
        """Commands may write to all of `folder`, which holds the tree."""
        self.tree = self.folder / "tree" / (self.root.name or "root")
        self.seen = self.root if method() == MOUNTS else self.tree
        shutil.copytree(built or snapshot.tree, self.tree, symlinks=True)
        self._rules: list[Rule] = [("w", self.tree, self.seen)]
        for each in snapshot.shared:
            inside = self.tree / each.relative_to(self.root)
            if method() == MOUNTS:
                inside.mkdir(exist_ok=True)
                self._rules.append(("o", each, each))
            elif not built:
                inside.symlink_to(each)
        self._wrappers = self.folder / "wrappers"
        for each in (self._wrappers, self.folder / "tmp"):
            each.mkdir()
        for name, found in ((name, found) for name in _REMOTE_WRAPPERS if (found := shutil.which(name))):
            (self._wrappers / name).write_text(_PASS_ON)
            (self._wrappers / name).chmod(0o755)
            if name == "sccache" and method() == MOUNTS:  # CMake names it by its full path.
                self._rules.append(("w", self._wrappers / name, Path(found).resolve()))

    def clone(self) -> "Copy":
        """Return a copy of this one as it is now."""
        return Copy(self._snapshot, self.tree)

    def allow(self, folder: Path) -> None:
        """Let all later commands write to a folder of ours too."""
        self._rules.append(("w", folder, folder))

    def local(self, *parts: str | Path) -> Path:
        """Return where this process finds a path that a command names. A relative one is from the top folder."""
        path = Path(os.path.normpath(self.seen.joinpath(*parts)))
        for each in (path, Path(os.path.realpath(path))):
            if each.is_relative_to(self.seen):
                return self.tree / each.relative_to(self.seen)
        return path

    def holds(self, file: Path) -> bool:
        """Return whether a `local` path is a file of the copy itself, which may therefore be overwritten."""
        return file.is_file() and file.resolve().is_relative_to(self.tree)

    def prefix(self, directory: str | Path = "", writable: Iterable[Path] = ()) -> list[str]:
        """Return the words that confine a command to the copy and the `writable` folders."""
        return prefix(self.seen / directory, [self.folder, *writable], self._rules)

    def environment(self, variables: Mapping[str, str] | None = None) -> dict[str, str]:
        """Return these variables with those that a confined command needs."""
        given = {"PATH": os.environ.get("PATH", os.defpath), **(variables or {})}
        path = os.pathsep.join([str(self._wrappers), given["PATH"]])
        return {**given, "PATH": path, "TMPDIR": str(self.folder / "tmp"), "CCACHE_DISABLE": "1", "CCACHE_PREFIX": ""}

    def run(
        self,
        command: Sequence[str | Path],
        limits: Limits,
        directory: str | Path = "",
        variables: Mapping[str, str] | None = None,
        writable: Iterable[Path] = (),
    ) -> Finished:
        """Run a command in a folder of the copy, by default its top one."""
        return finished([*self.prefix(directory, writable), *command], limits, self.environment(variables))

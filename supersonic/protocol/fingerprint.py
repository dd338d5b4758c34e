"""Hashes the code of a user's task, and what else it is given, so that no result from before an edit is served.

The user's modules are followed through their `import` statements, including those within functions, which may not have
run yet. A library that they import counts by its version, and is not followed.
"""

import ast
import contextlib
import functools
import hashlib
import inspect
import itertools
import os
import re
import site
import sys
from collections.abc import Collection, Iterable, Iterator, Mapping
from dataclasses import replace
from importlib import metadata
from importlib.machinery import ModuleSpec, PathFinder
from importlib.util import find_spec
from pathlib import Path

from supersonic.protocol.task import Task
from supersonic.protocol.values import Description

OWN_PACKAGES = ("supersonic", "supersonic_tasks")
_IGNORED = frozenset({*OWN_PACKAGES, *sys.stdlib_module_names, "__main__", "__mp_main__", "sitecustomize"})
HASHED_BYTES = 64 << 20
"""A larger file counts by its size and the time of its last change."""


def is_own(kind: type) -> bool:
    """Say whether a class comes with SuperSonic. Such a class names its versions itself."""
    return _top(kind.__module__) in OWN_PACKAGES


def described(task: Task) -> Description:
    """Return a task's description, with `code` and `inputs` filled in if a user's task leaves them empty."""
    description = task.describe()
    if is_own(type(task)):
        return description
    sources = Sources([each.__module__ for each in type(task).__mro__])
    inputs = description.inputs or sources.inputs(task.settings)
    return replace(description, code=description.code or sources.code(), inputs=inputs)


class Sources:
    """The user's code: the modules in `roots`, those of the user's that are loaded, and all that these import."""

    def __init__(self, roots: Collection[str]) -> None:
        self._packages = set(map(_top, roots))
        self._modules: dict[str, str] = {}
        self._libraries: dict[str, str] = {}
        self._named_files: set[str] = set()
        waiting = [*roots, *filter(self._is_users, list(sys.modules))]
        while waiting:
            name = waiting.pop()
            if name in self._modules or name in self._libraries or not (file := _module_file(name)):
                continue
            if self._is_users(name):
                self._modules[name], nodes = _file_hash(file), _syntax_nodes(file)
                self._named_files |= _named_files(nodes, file.parent)
                waiting += _imports(nodes, f"{name}.__init__" if file.stem == "__init__" else name)
            else:
                self._libraries[name] = _file_hash(file)
                with contextlib.suppress(metadata.PackageNotFoundError):
                    self._libraries[name] += metadata.version(name)

    def code(self) -> str:
        """Hash the user's modules. Their paths do not count, so the hash is the same on every machine."""
        return _hash(self._modules)

    def inputs(self, settings: Mapping[str, str]) -> str:
        """Hash the libraries, a task's options, and each file that an option or a string in the code names."""
        words = {word for value in settings.values() for word in (value, *re.split(r"""[\s'"]""", value))}
        files = {each: _file_hash(Path(each)) for each in (*self._named_files, *filter(os.path.isfile, words))}
        return _hash(self._libraries | files | {f"--{name}": value for name, value in settings.items()})

    def _is_users(self, name: str) -> bool:
        """Say whether a module is the user's own, and not a library from a package index."""
        if not (file := _module_file(name)):
            return False
        installed = any(map(file.is_relative_to, _library_folders()))
        return _top(name) in self._packages or not installed or file in _installed_from_source()


def _syntax_nodes(file: Path) -> list[ast.AST]:
    try:
        return list(ast.walk(ast.parse(file.read_bytes()))) if file.suffix == ".py" else []
    except (OSError, SyntaxError, ValueError, RecursionError):  # It cannot be imported either.
        return []


def _imports(nodes: Iterable[ast.AST], module: str) -> Iterator[str]:
    """Yield every name in a module's `import` statements that may be a module, and the packages that hold it."""
    for node in nodes:
        if isinstance(node, ast.Import | ast.ImportFrom):
            origin = [*module.split(".")[: -node.level], node.module] if isinstance(node, ast.ImportFrom) else []
            for alias in node.names:
                words = ".".join(filter(None, [*origin, alias.name])).split(".")
                yield from itertools.accumulate(words, "{}.{}".format)


def _named_files(nodes: Iterable[ast.AST], folder: Path) -> set[str]:
    """Return the files that a module's strings name, alone or as a folder and a file, or as a module to `importlib`.

    They are looked for in the module's folder and in the current one.
    """
    strings = [each.value for each in nodes if isinstance(each, ast.Constant) and isinstance(each.value, str)]
    words = {word for each in strings if "\n" not in each for word in (each, *each.split())}
    roots = {str(folder), os.getcwd()}
    folders = roots | set(filter(os.path.isdir, itertools.starmap(os.path.join, itertools.product(roots, words))))
    names = words | {f"{word.lstrip('.').replace('.', '/')}.py" for word in words}
    return set(filter(os.path.isfile, itertools.starmap(os.path.join, itertools.product(folders, names))))


def _top(module: str) -> str:
    return module.partition(".")[0]


def _module_file(name: str) -> Path | None:
    """Find the file of a module that is neither Python's nor SuperSonic's, without importing it."""
    spec = None if _top(name) in _IGNORED else _spec(name)
    return Path(spec.origin) if spec and spec.origin and os.path.isfile(spec.origin) else None


def _spec(name: str) -> ModuleSpec | None:
    if name in sys.modules:
        return inspect.getattr_static(sys.modules[name], "__spec__", None)  # A lazy module must not be loaded.
    parent, _, last = name.rpartition(".")
    if not parent:
        return find_spec(name) if name else None
    package = _spec(parent)
    return package and PathFinder.find_spec(last, list(package.submodule_search_locations or ()))


@functools.cache
def _library_folders() -> list[Path]:
    return list(map(Path, [*site.getsitepackages(), site.getusersitepackages(), os.path.dirname(os.__file__)]))


@functools.cache
def _installed_from_source() -> set[Path]:
    """Return the files of the packages that pip installed from a folder or a repository, whose versions say little."""
    records = (each for folder in _library_folders() for each in folder.glob("*.dist-info/direct_url.json"))
    packages = (metadata.Distribution.at(each.parent) for each in records if "archive_info" not in each.read_text())
    return {Path(str(file.locate())) for package in packages for file in package.files or ()}


def _file_hash(file: Path) -> str:
    try:
        if (status := file.stat()).st_size > HASHED_BYTES:
            return f"{status.st_size} {status.st_mtime_ns}"
        return hashlib.sha256(file.read_bytes()).hexdigest()
    except OSError:
        return "unreadable"


def _hash(parts: Mapping[str, str]) -> str:
    return hashlib.sha256(ascii(sorted(parts.items())).encode()).hexdigest()[:24]

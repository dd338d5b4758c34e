"""Packs some of our modules into one executable file, for a machine that does not have SuperSonic."""

import ast
import io
import zipfile
from importlib import resources

_MAIN = """import sys

if sys.version_info < (3, 11):
    sys.exit("{name}: Python 3.11 or newer is needed")
from {module} import main

main()
"""
_TASKS = "supersonic_tasks"
_PROTOCOL = ("__init__.py", *(f"protocol/{each}.py" for each in ("__init__", "errors", "folders", "task", "values")))
"""All that a task may use of `supersonic` without its dependencies."""


def packed(name: str, module: str) -> bytes:
    """Return an application that runs a module's `main`, with the tasks' modules that it imports and their tables.

    Its entries have no dates, so it changes only when its code does.
    """
    files = needed_by(module)
    content = io.BytesIO()
    content.write(b"#!/usr/bin/env python3\n")
    with zipfile.ZipFile(content, "a") as archive:
        archive.writestr(zipfile.ZipInfo("__main__.py"), _MAIN.format(name=name, module=module))
        for path in sorted(files):
            archive.writestr(zipfile.ZipInfo(path), files[path], zipfile.ZIP_DEFLATED)
    return content.getvalue()


def needed_by(module: str) -> dict[str, bytes]:
    """Return the files of a module and of all that it needs of ours, by their paths."""
    files = {f"supersonic/{each}": resources.files("supersonic").joinpath(each).read_bytes() for each in _PROTOCOL}
    _gather(module, files)
    return files


def _gather(dotted: str, files: dict[str, bytes]) -> None:
    """Add the module that a dotted name leads to or through, the packages above it, and what all those need."""
    top, *parts = dotted.split(".")
    if top != _TASKS:
        return
    root = resources.files(_TASKS)
    paths = ["/".join([*parts[:end], "__init__.py"]) for end in range(len(parts) + 1)]
    paths += ["/".join(parts[:end]) + ".py" for end in range(1, len(parts) + 1)]
    for path in paths:
        if f"{top}/{path}" in files or not root.joinpath(path).is_file():
            continue
        source = files[f"{top}/{path}"] = root.joinpath(path).read_bytes()
        for node in ast.walk(ast.parse(source)):
            if isinstance(node, ast.ImportFrom):
                for each in node.names:
                    _gather(f"{node.module}.{each.name}", files)
            elif isinstance(node, ast.Constant) and isinstance(node.value, str) and node.value.endswith(".toml"):
                table = "/".join([*path.split("/")[:-1], node.value])
                if root.joinpath(table).is_file():
                    files[f"{top}/{table}"] = root.joinpath(table).read_bytes()

"""Reads files within limits of size and nesting, and writes files atomically."""

import contextlib
import hashlib
import json
import os
import shutil
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, BinaryIO

from supersonic.protocol import BadInput
from supersonic.storage import limits

TOO_DEEP = f"it is nested too deeply, by more than {limits.NESTING_LEVELS} levels"
_NESTED = (dict, list)


def write_bytes(path: Path, content: bytes) -> None:
    """Write a file atomically: a reader sees either the old content or all of the new."""
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f".{path.name}.{os.getpid()}.partial")
    try:
        if not _write_unnamed(partial, content):
            with open(partial, "wb") as file:
                _write_to_disk(file, content)
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


def _write_unnamed(path: Path, content: bytes) -> bool:
    """Write a file that gets its name only once it is whole, so that even a kill leaves nothing of it.

    Return False if that fails, as it does on a network file system.
    """
    try:
        with open(os.open(path.parent, os.O_TMPFILE | os.O_WRONLY, 0o666), "wb") as file:
            _write_to_disk(file, content)
            # Only with some `src_dir_fd` does Python follow the link in /proc.
            os.link(f"/proc/self/fd/{file.fileno()}", path, src_dir_fd=file.fileno())
    except OSError:
        return False
    return True


def _write_to_disk(file: BinaryIO, content: bytes) -> None:
    file.write(content)
    file.flush()
    os.fsync(file.fileno())


def remove_partial(run: Path) -> None:
    """Remove the partial files and checkpoints that a killed command left in a run's folder."""
    for folder in run.glob("checkpoints/.*.partial"):
        shutil.rmtree(folder)
    for file in list(run.rglob(".*.[0-9]*.partial")):
        writer_pid = file.suffixes[-2].removeprefix(".")
        if not os.path.exists(f"/proc/{writer_pid}"):  # Another run, still writing, may lie within this one's folder.
            file.unlink()


def nearest_existing(path: Path) -> Path:
    """Return the path if it exists, or else the nearest of its parents that does."""
    return next(filter(os.path.exists, (path.absolute(), *path.absolute().parents)))


def digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()


def write_json(path: Path, content: dict[str, Any], indent: int | None = 2) -> None:
    write_bytes(path, json.dumps(content, indent=indent, allow_nan=False).encode() + b"\n")


def read_bytes(path: Path, limit: int = limits.FILE_BYTES) -> bytes:
    """Read a file, and refuse one of more than `limit` bytes without reading it."""
    with open(path, "rb") as file:
        size = os.fstat(file.fileno()).st_size or limit  # A pipe or a device has no size until it is read.
        if size > limit or len(content := file.read(size + 1)) > limit:
            raise BadInput(f"{path} is too large: such a file may have up to {limit >> 20:,} MiB")
    return content


def parse(loads: Callable[[Any], Any], text: str | bytes) -> Any:
    """Parse JSON or TOML with `loads`. Raise `ValueError` if it nests so deeply that whatever walks it would fail."""
    with contextlib.suppress(RecursionError):
        level = [content := loads(text)]
        for _ in range(limits.NESTING_LEVELS):
            groups = [each.values() if isinstance(each, dict) else each for each in level if isinstance(each, _NESTED)]
            if not (level := [each for group in groups for each in group if isinstance(each, _NESTED)]):
                return content
    raise ValueError(TOO_DEEP)


@contextlib.contextmanager
def interpreting(what: object) -> Iterator[None]:
    """Report as bad input a file whose content, as the block uses it, lacks a part or has one of the wrong type."""
    try:
        yield
    except BadInput:
        raise
    except (LookupError, TypeError, ValueError, AttributeError) as error:
        raise BadInput(f"{what} is damaged: {f'{error} is missing' if type(error) is KeyError else error}") from None


def read_json(path: Path, kind: str, newest: int, limit: int = limits.JSON_BYTES) -> dict[str, Any]:
    """Read a JSON file whose format is at most `newest`. `kind` says in error messages what it should hold."""
    try:
        content = parse(json.loads, read_bytes(path, limit))
    except (FileNotFoundError, NotADirectoryError):
        raise BadInput(f"{path.parent} holds no {kind}: {path.name} is missing") from None
    except BadInput:
        raise
    except (OSError, ValueError) as error:
        raise BadInput(f"{path} cannot be read: {error}") from None
    version = content.get("format") if isinstance(content, dict) else None
    if not isinstance(version, int):
        raise BadInput(f"{path} is not a SuperSonic {kind}: it has no format number")
    check_format(path, version, newest)
    return content


def check_format(path: Path, version: int, newest: int) -> None:
    """Refuse a file whose format is newer than this release can read."""
    if version > newest:
        raise BadInput(f"{path} has format {version}, and this SuperSonic reads up to {newest}: upgrade it")

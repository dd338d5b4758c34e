"""What `supersonic-cc` remembers between the commands of a build. Asking a clang takes a few tenths of a second."""

import contextlib
import json
import os
import zlib
from typing import Any


def compiler_info(compiler: str) -> Any:
    """Return the compiler's version, tools and edits, or None if there is no such program."""
    folders = [""] if "/" in compiler else os.get_exec_path()
    path = next(filter(os.path.isfile, (os.path.join(each, compiler) for each in folders)), None)
    if path is None:
        return None
    loader: Any = __spec__.loader  # It reads from a folder, or from the one-file launcher's archive.
    tables = (
        os.path.join(os.path.dirname(os.path.dirname(__file__)), "edits", each)
        for each in ("actions.toml", "withdrawn.toml")
    )
    size_and_time = os.stat(path)[6:9:2]  # The mtime is in whole seconds.
    key = json.dumps([os.path.abspath(path), size_and_time, [zlib.crc32(loader.get_data(each)) for each in tables]])
    file = os.path.join(cache_folder(), f"{zlib.crc32(key.encode()):08x}.json")
    with contextlib.suppress(OSError, ValueError), open(file) as stream:
        cached = json.load(stream)
        if cached["key"] == key and os.path.exists(cached["opt"]):
            return cached

    from supersonic_tasks.llvm.edits import catalogue
    from supersonic_tasks.llvm.launcher.files import replace_file

    info = catalogue.compiler_info(path) | {"key": key}
    with contextlib.suppress(OSError):
        os.makedirs(cache_folder(), exist_ok=True)
        replace_file(file, json.dumps(info).encode())
    return info


def cache_folder() -> str:
    usual = os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")
    return os.path.join(os.environ.get("SUPERSONIC_CACHE") or os.path.join(usual, "supersonic"), "compilers")


def is_new(message: object) -> bool:
    """Return whether this is the first time for a message. If the cache cannot be written, it always is."""
    try:
        os.makedirs(cache_folder(), exist_ok=True)
        open(os.path.join(cache_folder(), f"{zlib.crc32(json.dumps(message).encode()):08x}.said"), "x").close()
    except OSError as error:
        return not isinstance(error, FileExistsError)
    return True

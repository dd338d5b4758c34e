"""Shows what a check tests: a unit removes a marker file when its code first runs, and a linked file crashes."""

import contextlib
import hashlib
import os
import tempfile
from collections.abc import Iterator
from pathlib import Path

_REMOVE = 'extern int supersonic_remove(const char *) __asm__("remove");\n'
_HOOK = """static void supersonic{hook}(void) __asm__("{hook}") __attribute__((used, no_instrument_function));
static void supersonic{hook}(void) {{
    static char done;
    if (!done) {{ done = 1; supersonic_remove("{marker}"); }}
}}
"""


def marker_path(folder: str, name: str) -> str:
    """Return the marker file of a unit."""
    return os.path.join(folder, hashlib.sha256(os.fsencode(name)).hexdigest())


@contextlib.contextmanager
def header(marker: str, *hooks: str) -> Iterator[str]:
    """Write a header that defines the hooks which the compiler's instrumentation calls, and yield its path."""
    escaped = "".join(f"\\{byte:03o}" for byte in os.fsencode(marker))
    with tempfile.NamedTemporaryFile("w", suffix=".h") as file:
        file.write(_REMOVE + "".join(_HOOK.format(hook=hook, marker=escaped) for hook in hooks))
        file.flush()
        yield file.name


def lay_traps(file: str) -> None:
    from supersonic_tasks.common.binary import traps

    Path(file).write_bytes(traps.trapped(Path(file).read_bytes()))

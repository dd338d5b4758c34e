"""Replaces the outputs of a user's command."""

import contextlib
import os


def replace_file(file: str, content: bytes) -> None:
    """Replace a file by renaming, since ccache may have hard-linked it to its own copy. It keeps its permissions."""
    partial = f"{file}.{os.getpid()}.partial"
    try:
        with open(partial, "wb") as stream:
            stream.write(content)
        if os.path.exists(file):
            os.chmod(partial, os.stat(file).st_mode)
        os.replace(partial, file)
    finally:
        with contextlib.suppress(FileNotFoundError):
            os.remove(partial)

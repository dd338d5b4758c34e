"""The folder in which downloaded toolchains and corpora are kept."""

import os
import shutil
from collections.abc import Callable
from pathlib import Path

from supersonic.protocol.folders import require_writable


def home() -> Path:
    from platformdirs import user_data_path  # The one-file `supersonic-cc` imports this module, and has no packages.

    return Path(os.environ.get("SUPERSONIC_HOME") or user_data_path("supersonic")).absolute()


def provided(name: str, fill: Callable[[Path], object]) -> Path:
    """Return a folder under `home()`, which `fill` populates once, however many processes ask at a time.

    It is filled in place and marked complete afterwards, since a toolchain records the path that it is installed at.
    """
    folder = home() / name
    complete = folder / ".complete"
    if not os.path.exists(complete):
        from filelock import FileLock

        require_writable(folder.parent, "SUPERSONIC_HOME")
        with FileLock(f"{folder}.lock"):
            if not complete.exists():
                shutil.rmtree(folder, ignore_errors=True)
                folder.mkdir()
                fill(folder)
                complete.touch()
    return folder

"""Records the software, machine and command that produced a result."""

import json
import os
import platform
import re
import subprocess
import sys
from collections.abc import Mapping
from datetime import UTC, datetime
from importlib.metadata import distributions, version
from pathlib import Path
from typing import Any

from supersonic.protocol import Description
from supersonic.storage.files import digest


def processor() -> str:
    found = re.search(r"^model name\s*: (.*)", Path("/proc/cpuinfo").read_text(), re.M)
    return found[1] if found else platform.machine()


def cores() -> int:
    return len(os.sched_getaffinity(0))


def origin(request: Mapping[str, Any]) -> dict[str, Any]:
    """Return all that is needed to run a command again. It includes the user's paths, so clients never hold it."""
    configuration = {name: value for name, value in request.items() if name != "provenance"}
    commit = _git("rev-parse", "HEAD")
    return {
        "command": sys.argv,
        "configuration_sha256": digest(json.dumps(configuration, sort_keys=True).encode()),
        "git": commit and {"commit": commit, "dirty": _git("status", "--porcelain", "--untracked-files=no") != ""},
        "system": platform.platform(),
        "packages": dict(sorted(filter(all, map(_name_and_version, distributions())))),
    }


def _name_and_version(package: Any) -> tuple[str, str]:
    """Read a package's name and version from the header of its metadata.

    Parsing the whole metadata of every package would take longer than a small deploy.
    """
    head = (package.read_text("METADATA") or package.read_text("PKG-INFO") or "").partition("\n\n")[0]
    fields = dict(re.findall(r"^(Name|Version): (.*)", head, re.M)[::-1])  # Reversed, so the first one wins.
    return fields.get("Name", ""), fields.get("Version", "")


def _git(*arguments: str) -> str | None:
    """Run git in the current folder, where the programs are. Return its output, or `None` if it fails."""
    try:
        command = ["git", "--no-optional-locks", *arguments]
        done = subprocess.run(command, capture_output=True, timeout=10, check=True, stdin=subprocess.DEVNULL)
    except (OSError, subprocess.SubprocessError):
        return None
    return done.stdout.decode(errors="replace").strip()


def provenance(description: Description, **facts: Any) -> dict[str, Any]:
    """Return the versions, machine and date to store with a result, together with `facts`."""
    return {
        "supersonic": version("supersonic"),
        "python": platform.python_version(),
        "toolchain": description.toolchain,
        **({"code": description.code} if description.code else {}),
        "processor": processor(),
        "cores": cores(),
        "date": datetime.now(UTC).isoformat(timespec="seconds"),
        **facts,
    }

"""What a figure was measured with."""

import os
import platform
import re
from datetime import UTC, datetime
from importlib.metadata import version
from pathlib import Path
from typing import Any

from supersonic.protocol import Description


def processor() -> str:
    found = re.search(r"^model name\s*: (.*)", Path("/proc/cpuinfo").read_text(), re.M)
    return found[1] if found else platform.machine()


def cores() -> int:
    return len(os.sched_getaffinity(0))


def provenance(description: Description, **facts: Any) -> dict[str, Any]:
    return {
        "supersonic": version("supersonic"),
        "python": platform.python_version(),
        "toolchain": description.toolchain,
        "processor": processor(),
        "cores": cores(),
        "date": datetime.now(UTC).isoformat(timespec="seconds"),
        **facts,
    }

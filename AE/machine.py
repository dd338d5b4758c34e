"""Names the machine that a figure was measured on."""

import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from supersonic.storage import provenance


def family_and_model() -> str:
    """Return the processor's numbers. A virtual machine often hides the rest of its name."""
    return ".".join(re.findall(r"^(?:cpu family|model)\s*: (\d+)", Path("/proc/cpuinfo").read_text(), re.M)[:2])


def facts() -> dict[str, Any]:
    return {"cores": provenance.cores(), "processor": provenance.processor(), "family_and_model": family_and_model()}


def named(facts: Mapping[str, Any]) -> str:
    return f"{facts['cores']} cores of {facts['processor']} (family and model {facts['family_and_model']})"

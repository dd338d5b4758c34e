"""Names the machine that a figure was measured on."""

import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from supersonic.storage import provenance


def facts() -> dict[str, Any]:
    """Return the cores and the processor. Its numbers are there since a virtual machine often hides its full name."""
    numbers = re.findall(r"^(?:cpu family|model)\s*: (\d+)", Path("/proc/cpuinfo").read_text(), re.M)[:2]
    return {"cores": provenance.cores(), "processor": provenance.processor(), "family_and_model": ".".join(numbers)}


def named(facts: Mapping[str, Any]) -> str:
    return f"{facts['cores']} cores of {facts['processor']} (family and model {facts['family_and_model']})"

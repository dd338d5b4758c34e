"""Describes this machine's processor."""

import platform
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Self


@dataclass(frozen=True)
class Processor:
    """A processor's architecture and its instruction-set extensions."""

    machine: str
    features: frozenset[str]
    amd: bool

    @classmethod
    def here(cls) -> Self:
        text = Path("/proc/cpuinfo").read_text()
        flags = re.search(r"^flags\s*:(.*)", text, re.MULTILINE)
        features = {"lzcnt" if each == "abm" else each for each in (flags[1].split() if flags else ())}
        return cls(platform.machine(), frozenset(features), "AuthenticAMD" in text)

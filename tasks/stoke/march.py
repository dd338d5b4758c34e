"""The x86-64 levels, and whether this machine can run one."""

import platform
import re
from dataclasses import dataclass
from pathlib import Path

from supersonic.protocol import BadInput

_V2 = ("popcnt", "sse4_1", "sse4_2", "ssse3", "cx16")
_V3 = (*_V2, "bmi1", "bmi2", "lzcnt", "movbe", "avx", "avx2", "fma", "f16c")
_V4 = (*_V3, "avx512f", "avx512bw", "avx512cd", "avx512dq", "avx512vl")
LEVELS = {"x86-64": (), "x86-64-v2": _V2, "x86-64-v3": _V3, "x86-64-v4": _V4}


@dataclass(frozen=True)
class Processor:
    machine: str
    features: frozenset[str]
    amd: bool

    @classmethod
    def here(cls) -> "Processor":
        text = Path("/proc/cpuinfo").read_text()
        flags = re.search(r"^flags\s*:(.*)", text, re.MULTILINE)
        features = {"lzcnt" if each == "abm" else each for each in (flags[1].split() if flags else ())}
        return cls(platform.machine(), frozenset(features), "AuthenticAMD" in text)

    def require(self, march: str) -> None:
        if march not in LEVELS:
            raise BadInput(f"unknown --march '{march}'. Known: {', '.join(LEVELS)}")
        if self.machine != "x86_64":
            raise BadInput(f"the stoke task times x86-64 code natively, and this machine is {self.machine}")
        if missing := [each for each in LEVELS[march] if each not in self.features]:
            highest = [name for name, needs in LEVELS.items() if self.features.issuperset(needs)][-1]
            raise BadInput(f"this CPU cannot run --march {march}: it lacks {', '.join(missing)}. Try --march {highest}")

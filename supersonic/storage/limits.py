"""These limits bound the size of inputs. Each is far above real use, so that only a mistake is refused, at once."""

import os
import re

from supersonic.protocol import BadInput

FILE_BYTES = 1 << 30
"""The limit of a program, of a survey and of a network's weights."""
JSON_BYTES = 256 << 20
POLICY_BYTES = 1 << 20
NESTING_LEVELS = 50
PROGRAMS = 100_000
COMBINATIONS = 10_000
STORE = "SUPERSONIC_CACHE_LIMIT"
_UNITS = {"": 1, "k": 10**3, "m": 10**6, "g": 10**9, "t": 10**12}


def size(text: str, what: str) -> int:
    """Parse a size such as "500MB" into bytes. `what` names the setting in the error message."""
    match = re.fullmatch(r"(\d+\.?\d*) *([kmgt]?)b?", text.strip().lower())
    if not match:
        raise BadInput(f"{what} is '{text}', which is not a size such as 500MB or 2GB")
    return round(float(match[1]) * _UNITS[match[2]])


def store_bytes() -> int:
    """Return the size to which the evaluation store is trimmed."""
    return size(os.environ.get(STORE) or "2GB", STORE)

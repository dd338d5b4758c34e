"""The observation of a program: its source, and how often some constructs occur in it."""

import math
import re

from supersonic.protocol import Observation
from supersonic_tasks.flags.builders import TEXT_LIMIT

_CONSTRUCTS = {
    "loops": r"\b(?:for|while)\b",
    "conditions": r"\bif\b|\?",
    "cases": r"\bcase\b",
    "jumps": r"\b(?:goto|break|continue)\b",
    "returns": r"\breturn\b",
    "statics": r"\bstatic\b",
    "floats": r"\b(?:float|double)\b",
    "subscripts": r"\[",
    "members": r"->",
    "bit-operations": r"<<|>>|\^",
}
NAMES = ("log-bytes", "log-statements", *_CONSTRUCTS)


def observe(source: str, size: int) -> Observation:
    text = re.sub(r"\n\s+", "\n", source)[:TEXT_LIMIT]
    statements = 1 + text.count(";")
    shares = (math.sqrt(len(re.findall(pattern, text)) / statements) for pattern in _CONSTRUCTS.values())
    return Observation(text, (math.log1p(size), math.log(statements), *shares))

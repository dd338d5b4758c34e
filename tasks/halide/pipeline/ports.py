"""Describes a pipeline's inputs and outputs, with the estimates and constraints that serialisation loses."""

import json
import re
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from pathlib import Path

from supersonic.protocol import BadInput

PIPELINE, PORTS, ORDER, ERROR = "pipeline.hlpipe", "ports.json", "order", "error"
"""The names of the files that the loader writes into an opened program's folder."""
SCHEDULED = "scheduled.hlpipe"
"""The pipeline as the user scheduled it, if they did."""
Constants = Sequence[int | None]


@dataclass(frozen=True)
class Port:
    """An input buffer, a scalar parameter or an output buffer of a pipeline."""

    name: str
    kind: str
    """`input`, `scalar` or `output`."""
    type: str
    """NumPy's name for the element type."""
    mins: Sequence[int] = ()
    extents: Sequence[int] = ()
    value: float = 0
    fixed: Sequence[Constants] = ()
    """For each dimension, the minimum, extent and stride that the pipeline requires, where they are constants."""

    @property
    def any_layout(self) -> bool:
        """Whether the pipeline leaves open which of its dimensions is dense."""
        return bool(self.fixed) and self.fixed[0][2] is None and all(stride != 1 for _, _, stride in self.fixed)


def save(folder: Path, ports: Sequence[Port]) -> None:
    (folder / PORTS).write_text(json.dumps([asdict(each) for each in ports]))


def load(folder: Path) -> list[Port]:
    return [Port(**each) for each in json.loads((folder / PORTS).read_text())]


def estimates(text: str) -> dict[str, list[float]]:
    """Parse the values of `--estimate`, such as `input=1536x2560x3 sigma=1.5`."""
    found = {}
    for word in text.replace(",", " ").split():
        name, _, value = word.rpartition("=")
        if not (name and re.fullmatch(r"\d{1,9}(x\d{1,9})+|-?\d+(\.\d*)?(e-?\d+)?", value, re.ASCII)):
            raise BadInput(f"--estimate {word}: write NAME=WxHxC for a buffer, or NAME=VALUE for a scalar")
        found[name] = [int(each) if each.lstrip("-").isdecimal() else float(each) for each in value.split("x")]
    return found


def parameters(text: str) -> dict[str, str]:
    """Parse the values of `--parameter`, such as `levels=8 input.type=uint8`."""
    for word in text.split():
        if not re.fullmatch(r"[\w.]+=.*", word):
            raise BadInput(f"--parameter {word}: write NAME=VALUE")
    return dict(word.split("=", 1) for word in text.split())

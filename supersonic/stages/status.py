"""What a run has done so far. It can be read while the run goes on."""

import contextlib
import os
from pathlib import Path
from typing import Any

from supersonic.runs.run import Run


def status(run: str | os.PathLike[str]) -> dict[str, Any]:
    """Return the run's state, its trials, and the evaluations and time of each stage."""
    with contextlib.closing(Run(Path(run))) as opened:
        return opened.status()

"""Keeps each proved rewrite in SuperSonic's home folder, under what its function gives on fixed inputs.

Another function that gives the same may still differ elsewhere, so a rewrite from here is checked like any other.
"""

import contextlib
import hashlib
import json
import tempfile
from pathlib import Path

import numpy as np

from supersonic_tasks.common.machine.home import home
from supersonic_tasks.stoke.engine import cases
from supersonic_tasks.stoke.measure.native import masks
from supersonic_tasks.stoke.search.kernel import Kernel
from supersonic_tasks.stoke.x86.graph import Graph

CASES = 256


def recall(kernel: Kernel, target: str) -> Graph | None:
    """`target` names the processor's level and the objective."""
    with contextlib.suppress(OSError, ValueError, LookupError, TypeError):  # This is only a cache.
        rewrite = Graph.from_json(json.loads(_file(kernel, target).read_bytes()))
        return rewrite if kernel.engine.can_propose(rewrite) else None
    return None


def remember(kernel: Kernel, target: str, rewrite: Graph) -> None:
    file = _file(kernel, target)
    with contextlib.suppress(OSError):  # The home folder may be read-only.
        file.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.NamedTemporaryFile("w", dir=file.parent, delete=False) as partial:
            json.dump(rewrite.to_json(), partial)
        Path(partial.name).replace(file)


def _file(kernel: Kernel, target: str) -> Path:
    interface = kernel.interface
    columns = cases.draw(interface.inputs, cases.constants([]), np.random.default_rng(0), CASES)
    outputs = kernel.engine.run(kernel.specification.reference, columns)[0] & masks(interface)
    widths = [[(port.width, port.extension) for port in each] for each in (interface.inputs, interface.outputs)]
    digest = hashlib.sha256(repr((target, widths)).encode() + (outputs * kernel.admits(columns)).tobytes())
    return home() / "stoke-rewrites" / f"{digest.hexdigest()[:24]}.json"

"""A recipe is all that the exported script needs, beside the model and the database, to build the library again."""

import hashlib
import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from supersonic_tasks.tvm.kernels import operations
from supersonic_tasks.tvm.kernels.operations import Operation
from supersonic_tasks.tvm.onnx.options import Shapes

FILE = "recipe.json"


@dataclass(frozen=True)
class Recipe:
    threads: int
    shapes: Shapes = field(default_factory=dict)
    own_kernels: bool = False
    schedules: Mapping[str, str] = field(default_factory=dict)
    """The schedule of each of our kernels, by its name."""
    repaired: Sequence[str] = ()
    """The digests of the nodes that were repaired."""
    floats: bool = True
    """Whether the program computes in floating point, so that its outputs need not be exact."""
    tolerance: float = 0.0
    """The user's. With none, it follows from what rounding does to the model."""
    target: str = ""
    """LLVM's name of the processor to compile for, if it is not the one that compiles."""


def name_of(operation: Operation) -> str:
    """Return a name that tells an operation from every other."""
    digest = hashlib.sha256(json.dumps(operations.to_json(operation)).encode()).hexdigest()
    return f"{operations.title(operation)}_{digest[:6]}"

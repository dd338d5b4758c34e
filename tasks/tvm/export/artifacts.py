"""The files that are exported beside a model's library: to build it again, and to call it from C."""

import io
import json
import zipfile
from collections.abc import Sequence
from dataclasses import asdict
from importlib import resources
from string import Template
from typing import Any

from numpy.typing import NDArray

from supersonic.protocol import Artifact
from supersonic_tasks.common import zip_application
from supersonic_tasks.tvm.export import recipe
from supersonic_tasks.tvm.export.recipe import Recipe

SCRIPT = "rebuild.pyz"
_RUNTIME = "tvm/export/runtime.c"
_TYPE_CODES = {"f": "kDLFloat", "i": "kDLInt", "u": "kDLUInt", "b": "kDLBool"}


def files(chosen: Recipe, library: str, inputs: Sequence[NDArray[Any]]) -> list[Artifact]:
    """`inputs` are examples of the model's, for their shapes and types."""
    package = resources.files(__package__)
    declared = (
        f"{{{each.nbytes}, {_TYPE_CODES[each.dtype.kind]}, {8 * each.itemsize}, {each.ndim}, "
        f"{{{', '.join(map(str, each.shape or [1]))}}}}},"
        for each in inputs
    )
    example = Template(package.joinpath("example.c").read_text()).safe_substitute(
        library=library, inputs="\n    ".join(declared)
    )
    return [
        Artifact("script", SCRIPT, _script()),
        Artifact("recipe", recipe.FILE, json.dumps(asdict(chosen), indent=2).encode()),
        Artifact("header", "network.h", package.joinpath("network.h").read_bytes()),
        Artifact("example", "example.c", example.encode()),
    ]


def _script() -> bytes:
    """Pack the script's modules, and the C file that they link into the library."""
    content = io.BytesIO(zip_application.packed(SCRIPT, f"{__package__}.rebuild"))
    with zipfile.ZipFile(content, "a") as archive:
        source = resources.files("supersonic_tasks").joinpath(_RUNTIME).read_bytes()
        archive.writestr(zipfile.ZipInfo(f"supersonic_tasks/{_RUNTIME}"), source)
    return content.getvalue()

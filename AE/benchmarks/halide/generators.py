"""Halide's own applications, from Debian's source package of Halide 14, adapted to Halide 21 as they are read."""

import re
from pathlib import Path

from AE.harness import debian
from supersonic.protocol import Program
from supersonic.storage.files import write_bytes

NAMES = (
    *("bilateral_grid", "interpolate", "local_laplacian", "harris", "unsharp", "hist", "iir_blur", "max_filter"),
    *("nl_means", "conv_layer", "stencil_chain", "bgu", "lens_blur", "depthwise_separable_conv", "camera_pipe"),
)
QUICK = "harris", "unsharp", "hist"
"""These compile fastest, so they serve the comparisons that take many evaluations."""
ESTIMATES = {"camera_pipe": "processed=2560x1920x3"}
"""Its own estimate for the output is that of the input, which it would then read beyond. Its test has this size."""


def provided(name: str, folder: Path) -> Program:
    """Write an application's generator into a folder. The one change is how it asks whether it is autoscheduled."""
    (source,) = (debian.upstream_source("halide") / "apps" / name).glob("*generator.cpp")
    text = re.sub(r"\bauto_schedule\b", "using_autoscheduler()", source.read_text())
    write_bytes(file := folder / f"sources/{name}.cpp", text.encode())
    return Program(file.name, str(file.absolute()))

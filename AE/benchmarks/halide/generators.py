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
ESTIMATES = {"camera_pipe": "processed=2560x1920x3", "depthwise_separable_conv": "depthwise_filter=1x32x3x3"}
"""These are the sizes of their own tests. At its estimate, the first reads beyond its input, and the second misses the
specialisation for which its schedule was written."""


def provided(name: str, folder: Path) -> Program:
    """Write an application's generator into a folder. The one change is how it asks whether it is autoscheduled."""
    (source,) = (debian.upstream_source("halide") / "apps" / name).glob("*generator.cpp")
    text = re.sub(r"\bauto_schedule\b", "using_autoscheduler()", source.read_text())
    write_bytes(file := folder / f"sources/{name}.cpp", text.encode())
    return Program(file.name, str(file.absolute()))

"""Halide's own applications, from Debian's source package of Halide 14, adapted to Halide 21 as they are read."""

import re
from pathlib import Path

from AE.benchmarks import debian

NAMES = (
    *("bilateral_grid", "interpolate", "local_laplacian", "harris", "unsharp", "hist", "iir_blur", "max_filter"),
    *("nl_means", "conv_layer"),
)
QUICK = "harris", "unsharp", "hist"
"""These compile fastest, so they serve the comparisons that take many evaluations."""
_SHA256 = "f9fc9765217cbd10e3a3e3883a60fc8f2dbbeaac634b45c789577a8a87999a01"


def sources() -> Path:
    return debian.upstream_source("halide", _SHA256)


def provided(name: str, folder: Path) -> Path:
    """Write an application's generator into a folder. The one change is how it asks whether it is autoscheduled."""
    (source,) = (sources() / "apps" / name).glob("*generator.cpp")
    folder.mkdir(parents=True, exist_ok=True)
    (file := folder / f"{name}.cpp").write_text(
        re.sub(r"\bauto_schedule\b", "using_autoscheduler()", source.read_text())
    )
    return file

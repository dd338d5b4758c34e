"""The one version of Halide whose serialised pipelines this task can read."""

from importlib import metadata

from supersonic.protocol import BadInput

VERSION = "21.0.0"


def require_extra() -> None:
    """Raise `BadInput` unless the packages of the halide extra are installed."""
    remedy = "pip install '.[halide]' in SuperSonic's checkout"
    version = _installed_version("halide")
    if version != VERSION:
        found = f"Halide {version}" if version else "no Halide"
        raise BadInput(f"the halide task needs Halide {VERSION}, and this Python has {found}: {remedy}")
    if not _installed_version("flatbuffers"):
        raise BadInput(f"the halide task needs flatbuffers, and this Python has none: {remedy}")


def _installed_version(package: str) -> str | None:
    try:
        return metadata.version(package)
    except metadata.PackageNotFoundError:
        return None

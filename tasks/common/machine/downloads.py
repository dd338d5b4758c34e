"""Downloads third-party code by package name, without root: source packages and conda-forge programs."""

import os
import subprocess
import sys
from collections.abc import Sequence
from pathlib import Path

from supersonic.protocol import MachineFault
from supersonic_tasks.common.machine.home import home, provided


def source_package(name: str, version: str, sha256: str) -> Path:
    """Return the unpacked source distribution. Nothing in it is built or run."""

    def download(folder: Path) -> None:
        from unearth import PackageFinder

        try:
            finder = PackageFinder(index_urls=_index(), no_binary=[":all:"], ignore_compatibility=True)
            found = finder.find_best_match(f"{name}=={version}").best
            if found is None:
                raise LookupError("the package index does not have it, or cannot be reached")
            finder.download_and_unpack(found.link, folder, hashes={"sha256": [sha256]})
        except Exception as error:
            raise MachineFault(f"cannot download the source package {name} {version}: {error}") from error

    return provided(f"corpus/{name}-{version}", download)


def _index() -> list[str]:
    """Return the index that the user's pip would ask. An empty list means the default one."""
    index = os.environ.get("PIP_INDEX_URL")
    if not index:
        ask = [sys.executable, "-P", "-m", "pip", "config", "get", "global.index-url"]
        index = subprocess.run(ask, capture_output=True, text=True).stdout.strip()
    return [index] if index else []


def conda_prefix(name: str, packages: Sequence[str]) -> Path:
    """Return a folder with the packages installed from conda-forge."""

    async def install(folder: Path) -> None:
        import rattler

        cache = home() / "conda-cache"
        records = await rattler.solve(
            ["conda-forge"],
            packages,
            gateway=rattler.Gateway(cache_dir=cache / "index"),
            virtual_packages=rattler.VirtualPackage.detect(),
        )
        await rattler.install(records, folder, cache_dir=cache / "packages", show_progress=False)

    def fill(folder: Path) -> None:
        import asyncio

        try:
            asyncio.run(install(folder))
        except Exception as error:
            raise MachineFault(f"cannot install {', '.join(packages)} from conda-forge: {error}") from error

    return provided(f"toolchains/{name}", fill)

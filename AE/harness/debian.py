"""Downloads the authors' own archive of a Debian source package, from the machine's own mirror, without root."""

import hashlib
import shutil
import subprocess
import tempfile
import tomllib
from pathlib import Path

from supersonic_tasks.common.machine.home import provided

SUITE = "bookworm"
SHA256 = tomllib.loads(Path(__file__).with_suffix(".toml").read_text())


def upstream_source(package: str) -> Path:
    """Return the unpacked sources. Nothing in them is built or run."""
    sha256 = SHA256[package]

    def download(folder: Path) -> None:
        with tempfile.TemporaryDirectory() as scratch:
            asked = ["apt-get", "indextargets", "--format", "$(REPO_URI)", "Origin: Debian", "Label: Debian"]
            mirror = subprocess.check_output(asked, text=True).split()[0]
            Path(scratch, "sources.list").write_text(f"deb-src {mirror} {SUITE} main\n")
            Path(scratch, "lists/partial").mkdir(parents=True)
            options = {"Etc::sourcelist": f"{scratch}/sources.list", "Etc::sourceparts": "-"}
            options |= {"State::lists": f"{scratch}/lists", "Cache": scratch}
            apt = ["apt-get", "-qq", *(f"-oDir::{name}={value}" for name, value in options.items())]
            for command in ["update"], ["source", "--download-only", package]:
                subprocess.run([*apt, *command], cwd=scratch, check=True, capture_output=True)
            (archive,) = Path(scratch).glob("*.orig.tar.?z")
            if hashlib.sha256(archive.read_bytes()).hexdigest() != sha256:
                raise ValueError(f"{archive.name} is not the version of {package} that the benchmark names")
            shutil.unpack_archive(archive, folder, filter="data")

    (top,) = (each for each in provided(f"corpus/debian-{package}-{sha256[:8]}", download).iterdir() if each.is_dir())
    return top

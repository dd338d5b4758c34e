"""The manual's commands, as a user has them: from a wheel, in a new environment outside the checkout."""

import json
import os
import re
import shutil
import subprocess
import sys
import zipfile
from importlib import metadata
from importlib.util import cache_from_source
from pathlib import Path

import cmake
import pytest
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from supersonic_tasks.common.builds import toolchain
from tests.conftest import ROOT
from tests.test_docs import PAGES

pytestmark = pytest.mark.slow

EXTRAS = ("ae", "halide", "tvm")
BRIEFLY = """
supersonic() {
    case "$1 $2" in
    "deploy halide") command supersonic "$@" --evals 2 --baseline-seconds 3 ;;
    deploy*) command supersonic "$@" --evals 2 ;;
    run*) command supersonic "$@" --evals 3 --survey 60 --steps 200 --trials 1 --tune-trials 1 --jobs 1 ;;
    *) command supersonic "$@" ;;
    esac
}
"""
"""The commands run as they are written, but for their budgets."""
SCRIPTS = {page.name: re.findall(r"^```sh\n(.*?)^```", page.read_text(), re.M | re.S) for page in PAGES}
SCRIPTS["README.md"] += SCRIPTS.pop("builds.md")  # It uses what those commands made.


def call(folder, *command, **variables):
    own = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"} | variables
    done = subprocess.run(command, cwd=folder, env=own, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr


def needed_by(package, extras):
    """The installed packages that a package declares, and those that they do."""
    found, seen, waiting = {}, set(), [(package, extra) for extra in ("", *extras)]
    while waiting:
        package, extra = waiting.pop()
        for need in map(Requirement, package.requires or ()):
            if need.marker and not need.marker.evaluate({"extra": extra}):
                continue
            for other in metadata.distributions(name=need.name):
                found[name := canonicalize_name(need.name)] = other
                waiting += [(other, each) for each in ("", *need.extras) if (name, each) not in seen]
                seen |= {(name, each) for each in ("", *need.extras)}
    return found.values()


def lend(packages, site):
    """Put this environment's copies of some packages into another, so that pip need not unpack and compile them."""
    for file in (file for package in packages for file in package.files if ".." not in file.parts):
        compiled = [Path(cache_from_source(file))] if file.suffix == ".py" else []
        for name in (file, *compiled):
            if (source := file.dist.locate_file(name)).exists() and not (site / name).exists():
                (site / name).parent.mkdir(parents=True, exist_ok=True)
                try:
                    os.link(source, site / name)
                except OSError:  # They are on different disks.
                    shutil.copy2(source, site / name)


@pytest.fixture(scope="module")
def environment(tmp_path_factory):
    """It holds only what the wheel declares. SUPERSONIC_TEST_INSTALL=git has pip fetch that and the last commit."""
    folder = tmp_path_factory.mktemp("install")
    call(folder, sys.executable, "-m", "venv", "--without-pip", "new")
    source = ROOT.as_uri().replace("file://", "git+file://localhost")  # The pip of Python 3.11 wants a host.
    if os.environ.get("SUPERSONIC_TEST_INSTALL") != "git":
        call(folder, sys.executable, "-m", "build", "--outdir", "dist", ROOT)  # By way of the source archive.
        source = (wheel := next(folder.glob("dist/*.whl"))).as_uri()
        (about,) = (each for each in zipfile.Path(wheel).iterdir() if each.name.endswith(".dist-info"))
        lend(needed_by(metadata.PathDistribution(about), EXTRAS), next(folder.glob("new/lib/*/site-packages")))
    pins = "--constraint", ROOT / "requirements.txt"
    pip = sys.executable, "-m", "pip", "--python", "new/bin/python"
    call(folder, *pip, "install", *pins, f"supersonic[{','.join(EXTRAS)}] @ {source}")
    return folder / "new"


@pytest.mark.parametrize("page", [name for name, scripts in SCRIPTS.items() if scripts])
def test_a_pages_commands_run(page, environment, tmp_path):
    folder = shutil.copytree(ROOT / "examples/programs", tmp_path / "programs")
    clang = Path(toolchain.find("").clang).resolve()  # Debian's clang-19 leads to a folder that has a plain `clang`.
    path = environment / "bin", cmake.CMAKE_BIN_DIR, os.environ["PATH"], clang.parent
    call(
        folder,
        "sh",
        "-ec",
        BRIEFLY + "".join(SCRIPTS[page]),
        PATH=os.pathsep.join(map(str, path)),
        SUPERSONIC_STRICT="1",
    )

    results = {file.parent: json.loads(file.read_text()) for file in folder.glob("*/result.json")}
    assert len(results) == len(re.findall(r"^supersonic (deploy|run) ", "".join(SCRIPTS[page]), re.M))
    for run, result in results.items():
        assert result["client"]["folder"].startswith((str(environment), str(folder)))
        assert result["usage"][:20] in (run / "report.html").read_text()
        for program in result["programs"]:
            assert bool(program["changes"]) == (program["check"] != "baseline")
    if page == "README.md":
        assert {each["task"] for each in results.values()} == {"llvm", "stoke", "halide", "tvm", "flags"}
        assert results[folder / "smaller"]["geomean"] > 1

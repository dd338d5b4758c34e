"""The manual's commands, as a user has them: from a wheel, in a new environment outside the checkout."""

import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from supersonic_tasks.common.builds import toolchain
from supersonic_tasks.common.machine.downloads import conda_prefix
from tests.conftest import ROOT
from tests.test_docs import PAGES

pytestmark = pytest.mark.slow

BRIEFLY = """
supersonic() {
    case "$1 $2" in
    "deploy halide") command supersonic "$@" --evals 2 --baseline-seconds 3 ;;
    deploy*) command supersonic "$@" --evals 2 ;;
    run*) command supersonic "$@" --evals 3 --survey 60 --steps 200 --trials 1 --tune-trials 1 ;;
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


@pytest.fixture(scope="module")
def environment(tmp_path_factory):
    """With SUPERSONIC_TEST_INSTALL=git, the last commit is installed from its URL in the wheel's place."""
    folder = tmp_path_factory.mktemp("install")
    source = ROOT.as_uri().replace("file://", "git+file://localhost")  # The pip of Python 3.11 wants a host.
    if os.environ.get("SUPERSONIC_TEST_INSTALL") != "git":
        call(folder, sys.executable, "-m", "build", "--outdir", "dist", ROOT)  # By way of the source archive.
        source = next(folder.glob("dist/*.whl")).as_uri()
    call(folder, sys.executable, "-m", "venv", "new")
    pins = "--constraint", ROOT / "requirements.txt"
    call(folder, "new/bin/pip", "install", "--no-compile", *pins, f"supersonic[ae,halide,tvm] @ {source}")
    return folder / "new"


@pytest.mark.parametrize("page", [name for name, scripts in SCRIPTS.items() if scripts])
def test_a_pages_commands_run(page, environment, tmp_path):
    folder = shutil.copytree(ROOT / "examples/programs", tmp_path / "programs")
    cmake = shutil.which("cmake") or conda_prefix("cmake", ["cmake"]) / "bin/cmake"
    path = environment / "bin", os.environ["PATH"], Path(toolchain.find("").clang).parent, Path(cmake).parent
    call(folder, "sh", "-ec", BRIEFLY + "".join(SCRIPTS[page]), PATH=os.pathsep.join(map(str, path)))

    results = {file.parent: json.loads(file.read_text()) for file in folder.glob("*/result.json")}
    assert len(results) == len(re.findall(r"^supersonic (deploy|run) ", "".join(SCRIPTS[page]), re.M))
    for run, result in results.items():
        assert result["client"]["folder"].startswith((str(environment), str(folder)))
        assert result["usage"][:20] in (run / "report.html").read_text()
        for program in result["programs"]:
            assert program["ratio"] >= 1
            assert bool(program["changes"]) == (program["check"] != "baseline")
    if page == "README.md":
        assert {each["task"] for each in results.values()} == {"llvm", "stoke", "halide", "tvm", "flags"}

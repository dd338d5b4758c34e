import shutil
from pathlib import Path

import pytest

from supersonic_tasks.common.builds import toolchain

OTHER_VERSIONS = [pytest.param(each, marks=pytest.mark.slow) for each in ("19.1.7", "22.1.0")]


@pytest.fixture(scope="session", params=[toolchain.PINNED, *OTHER_VERSIONS])
def tools(request):
    return toolchain.pinned(request.param)


@pytest.fixture(scope="session")
def settings(tools):
    return {"clang": tools.clang, "cflags": " ".join(tools.flags)}


@pytest.fixture
def faults(tmp_path, monkeypatch):
    """Work in a copy of the inputs that once gave wrong code."""
    root = shutil.copytree(Path(__file__).with_name("faults"), tmp_path / "faults")
    monkeypatch.chdir(root)
    return root

import pytest

from supersonic_tasks.common import toolchain


@pytest.fixture(scope="session", params=["19.1.7", toolchain.PINNED])
def tools(request):
    return toolchain.pinned(request.param)


@pytest.fixture(scope="session")
def settings(tools):
    return {"clang": tools.clang, "cflags": " ".join(tools.flags)}

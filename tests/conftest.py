import gc
import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest
from filelock import FileLock

import supersonic
from supersonic.cli.main import OBJECTS_PER_COLLECTION
from supersonic.environment.evaluator import Evaluator
from supersonic.protocol.connection import TaskSpec
from supersonic_tasks.common.timing import build_timer
from tests import locks
from tests.support import SMALL

ROOT = Path(__file__).parent.parent
ISOLATED = ["unshare", "--map-root-user", "--net", "--mount", "sh", "-c", 'ip link set lo up && exec "$@"', "sh"]
LONGEST = ("test_notebook", "test_faults", "test_install", "test_builds", "test_search", "test_algorithms")


gc.set_threshold(OBJECTS_PER_COLLECTION)
# Idle threads would else take the other process's core.
os.environ.update(OMP_WAIT_POLICY="passive", OMP_NUM_THREADS="1", TVM_THREAD_POOL_SPIN_COUNT="0")


def pytest_collection_modifyitems(items):
    """The longest files go first, so that the processes end together."""
    items.sort(key=lambda each: (*LONGEST, each.path.stem).index(each.path.stem))


@pytest.fixture(scope="session", autouse=True)
def _installed_plugin(tmp_path_factory):
    """Install the synthetic task as a user's plug-in would be, and keep the user's store out of it."""
    site = tmp_path_factory.mktemp("site")
    info = site / "locks-1.dist-info"
    info.mkdir()
    (info / "METADATA").write_text("Metadata-Version: 2.1\nName: locks\nVersion: 1\n")
    puzzles = "Cue", "Enable", "CartPole", "Field", "Switches", "Tiles"
    others = (f"{name.lower()} = tests.puzzles:{name}\n" for name in puzzles)
    (info / "entry_points.txt").write_text("[supersonic.tasks]\nlocks = tests.locks:Locks\n" + "".join(others))
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(sys, "path", [str(site), *sys.path])
        patch.setenv("PYTHONPATH", os.pathsep.join([str(site), str(ROOT)]))
        patch.setenv("SUPERSONIC_CACHE", str(tmp_path_factory.mktemp("cache")))
        # No test needs a quiet machine, and the processes of one test run would else take turns at timed tasks.
        patch.setenv("SUPERSONIC_LOCKS", str(tmp_path_factory.mktemp("locks")))
        patch.setenv("RAY_worker_niceness", "0")  # Else a trial would starve beside the other process's tests.
        yield


@pytest.fixture
def isolated():
    """The start of a command that has loopback alone, and mounts of its own."""
    if not (shutil.which("strace") and subprocess.run([*ISOLATED, "true"]).returncode == 0):
        assert not os.environ.get("CI"), "CI must be able to run this"
        pytest.skip("needs strace, ip and user namespaces")
    return ISOLATED


@pytest.fixture
def scratch():
    """Short enough for Ray's sockets, which pytest's own folders are not."""
    with tempfile.TemporaryDirectory(dir="/tmp") as folder:
        yield Path(folder)


@pytest.fixture
def rough_timing(monkeypatch):
    """Beside other tests, a timing would go on to its limit for a precision that no test needs."""
    monkeypatch.setattr(build_timer, "BATCH_MILLISECONDS", 30)
    monkeypatch.setattr(build_timer, "WANTED_ERROR", 0.2)


@pytest.fixture
def cold_store(tmp_path, monkeypatch):
    monkeypatch.setenv("SUPERSONIC_CACHE", str(tmp_path / "cache"))


@pytest.fixture(scope="session")
def training_locks(tmp_path_factory):
    return locks.write_programs(tmp_path_factory.mktemp("training"), 36)


@pytest.fixture(scope="session")
def unseen_locks(tmp_path_factory):
    return locks.write_programs(tmp_path_factory.mktemp("unseen"), 12, first=600)


@pytest.fixture(scope="session")
def evaluator(_installed_plugin):
    with Evaluator(TaskSpec("locks")) as evaluator:
        yield evaluator


@pytest.fixture(scope="session")
def searched(_installed_plugin, training_locks, tmp_path_factory):
    """The folder of one search, which all processes of a test run share. Copy it to change it."""
    shared = tmp_path_factory.getbasetemp()
    out = (shared.parent if "PYTEST_XDIST_WORKER" in os.environ else shared) / "searched"
    with FileLock(f"{out}.lock"):
        if not out.exists():
            space = ["Features", "Actionhistory"], ["func", "tanh"], ["QLearning"]
            policy = supersonic.SuperOptimizer(*space, datapath=training_locks)
            supersonic.search("locks", out=out, policy=policy, strategy="grid", **SMALL)
    return out

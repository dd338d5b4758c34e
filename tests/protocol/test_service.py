import stat
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import psutil
import pytest

from supersonic.environment.evaluator import Evaluator
from supersonic.protocol import BadInput, Candidate, MachineFault, Program, SuperSonicError
from supersonic.protocol.connection import Connection, TaskSpec
from tests.locks import Locks
from tests.support import alive, eventually

RED = Program("red.lock", content=b"red lock rusty")


def faulty(tmp_path, fault, fuse):
    (tmp_path / "fuse").write_text(fuse)
    return Evaluator(TaskSpec("locks", {"fault": fault, "fuse": str(tmp_path / "fuse")}), tmp_path / "cache")


def test_answers_are_the_tasks_own(evaluator):
    task, connection = Locks(), evaluator.connection
    assert replace(connection.describe(), code="") == task.describe()
    assert connection.open(RED) == task.open(RED)
    assert connection.measure(RED, Candidate("jam")) == task.measure(RED, Candidate("jam"))
    assert connection.export(RED, Candidate("red")) == task.export(RED, Candidate("red"))
    assert connection.export(RED, None) == task.export(RED, None)


def test_apply_skips_masked_and_unknown_actions(evaluator):
    position = evaluator.connection.apply(RED, Candidate(""), "keys", ["red", "red", "from-another-version", "oil"])
    assert position.candidate == Candidate("oil red")
    assert position.mask == (False, True, True, True, True, True, False, True)


def test_the_socket_is_private_and_goes_with_the_service():
    with Evaluator(TaskSpec("locks")) as evaluator:
        service = evaluator.connection.service
        process = psutil.Process(service.process.pid)
        assert stat.S_IMODE(service.folder.stat().st_mode) == 0o700
        assert not process.net_connections("inet")
    assert not service.folder.exists()
    assert not alive(process)


def test_a_long_temporary_path_still_leaves_room_for_the_socket(tmp_path, monkeypatch):
    deep = tmp_path / ("x" * 120)
    deep.mkdir()
    monkeypatch.setattr("tempfile.tempdir", str(deep))
    with Evaluator(TaskSpec("locks")) as evaluator:
        assert evaluator.description.name == "locks"


@pytest.mark.parametrize("fault", ["die", "unavailable"])
def test_a_machine_fault_is_retried_and_counted(tmp_path, fault):
    with faulty(tmp_path, fault, "once") as evaluator:
        assert evaluator.measure(RED, Candidate("red")).value == 800
        counts = evaluator.take_counts()
    assert counts["evaluations"] == 1
    assert counts["unjudged"] >= 1


def test_a_lasting_machine_fault_is_never_cached(tmp_path):
    with faulty(tmp_path, "unavailable", "always") as evaluator:
        with pytest.raises(MachineFault, match="the disk is full"):
            evaluator.measure(RED, Candidate("red"))
        (tmp_path / "fuse").unlink()
        assert evaluator.measure(RED, Candidate("red")).ok


def test_the_service_ends_with_a_parent_that_is_killed():
    script = (
        "from supersonic.protocol.connection import *; import time\n"
        "c = Connection(TaskSpec('locks')); c.describe()\n"
        "print(c.service.process.pid, c.service.folder, flush=True); time.sleep(600)"
    )
    with subprocess.Popen([sys.executable, "-c", script], stdout=subprocess.PIPE, text=True) as parent:
        pid, folder = parent.stdout.readline().split()
        service = psutil.Process(int(pid))
        parent.kill()
    eventually(lambda: not alive(service))
    assert not Path(folder).exists()


def test_errors_keep_their_kind(evaluator):
    with pytest.raises(BadInput, match="is no lock"):
        evaluator.open(Program("x", content=b"door"))
    with pytest.raises(SuperSonicError, match=r"failed in Open: UnicodeDecodeError.*locks\.py"):
        evaluator.open(Program("x", content=b"\xff"))
    with pytest.raises(BadInput, match="Did you mean 'direction'"):
        Evaluator(TaskSpec("locks", {"directoin": "higher"}))
    with pytest.raises(BadInput, match="Did you mean 'llvm'"):
        Connection(TaskSpec("lvm"))

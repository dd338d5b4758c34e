import subprocess
import sys

import pytest

from supersonic.protocol import MachineFault
from supersonic_tasks.common.process.execution import Failed
from supersonic_tasks.common.process.workers import Worker

WORKER = """
import atexit
from supersonic_tasks.common.process import worker_loop
atexit.register(open, "taken-down", "w")
worker_loop.serve(lambda job, arguments: {"outcome": job}, 1 << 30)
"""


def test_a_worker_that_is_let_go_does_no_more_work(tmp_path):
    done = subprocess.run([sys.executable, "-c", WORKER], input=b'["ok", {}]\n', stdout=subprocess.PIPE, cwd=tmp_path)
    assert (done.returncode, done.stdout) == (0, b'{"outcome": "ok"}\n')
    assert not list(tmp_path.iterdir())


EXITING = """
import os
from supersonic_tasks.common.process import worker_loop
def answer(job, arguments):
    if job != "prepare":
        os.write(2, job.encode())
        os._exit(127)
    return {"outcome": "ok"}
worker_loop.serve(answer, 1 << 30)
"""


def test_a_job_that_the_loader_ends_at_the_limit_of_memory_has_failed_by_itself(tmp_path):
    (tmp_path / "exiting.py").write_text(EXITING)
    worker = Worker(["exiting"], {"PYTHONPATH": str(tmp_path)}, "PYTHONPATH")
    with pytest.raises(Failed) as failure:
        worker.ask("cannot allocate memory for thread-local data: ABORT")
    assert failure.value.outcome == "memory"
    with pytest.raises(MachineFault, match="a missing library"):
        worker.ask("a missing library")

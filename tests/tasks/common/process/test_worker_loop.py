import subprocess
import sys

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

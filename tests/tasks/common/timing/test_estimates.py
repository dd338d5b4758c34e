import os
import subprocess
import sys

import pytest

from supersonic_tasks.common.process import locks
from supersonic_tasks.common.timing import estimates

WORK = "from supersonic_tasks.common.process import locks\nprint(flush=True)\nwith locks.working(): pass"


def test_a_timing_holds_back_a_service_with_another_temporary_folder(tmp_path):
    with locks.alone():
        other = subprocess.Popen(
            [sys.executable, "-c", WORK], stdout=subprocess.PIPE, env=os.environ | {"TMPDIR": str(tmp_path)}
        )
        other.stdout.readline()
        with pytest.raises(subprocess.TimeoutExpired):
            other.wait(0.5)
    with other:
        assert other.wait() == 0


def test_work_with_locks_of_its_own_does_not_wait(tmp_path):
    with locks.alone():
        variables = os.environ | {"SUPERSONIC_LOCKS": str(tmp_path / "new")}
        subprocess.run([sys.executable, "-c", WORK], env=variables, check=True, timeout=60)


def test_the_interval_holds_the_spread_between_builds():
    races = [[[time] * 3, [1.0] * 3] for time in (0.8, 0.8, 1.0, 1.0)]
    ours, theirs = estimates.block_medians(races)
    compared = estimates.compare(theirs, ours, 0.05)
    assert compared.baseline / compared.value > 1.1
    assert compared.interval[0] < 1

import re
import subprocess
import sys

import pytest


@pytest.mark.slow
def test_the_tools_take_a_part_of_the_time():
    command = [sys.executable, "-m", "AE.benchmarks.overhead", "zopfli/cache.c", "--evals", "2"]
    wall, tools, _ = map(float, re.findall(r"\d+\.\d+", subprocess.check_output(command, text=True)))
    assert 0 < tools < wall

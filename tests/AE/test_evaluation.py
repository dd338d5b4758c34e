import subprocess
import sys

import pytest

from AE.storage import records


@pytest.mark.slow
def test_the_command_records_prints_and_draws_a_case(tmp_path):
    methods = "client", "OpenTuner", "Nevergrad"
    command = [sys.executable, "-m", "AE", "3", "--programs", "queens", "--methods", ",".join(methods)]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert [each.name for each in tmp_path.iterdir()] == ["runs"]
    found = records.read(out := tmp_path / "runs/AE/smoke", "size")
    assert {(each.cell, each.evaluations) for each in found} == {(("queens", method, 0), 8) for method in methods}
    assert not any("every candidate failed" in each.note for each in found)
    assert "The best so far" in done.stdout
    assert (out / "size.svg").exists()

"""Ray stays on loopback, behind a token, and out of the home folder."""

import contextlib
import os
import re
import sqlite3
import subprocess
import sys

import pytest

import supersonic
from tests.conftest import ROOT
from tests.support import COMMAND, STRACE, addresses

SEARCH = ["--survey", "300", "--steps", "300", "--evals", "3", "--validation", "2", "--states", "Features"]
WITH_TOKEN = """
import os, subprocess, sys
import ray  # Too early to see the launcher's settings, as in a notebook.
from supersonic.search.ray.launcher import local_ray
ask = "import sys, ray; print(len(ray._raylet.GcsClient(address=sys.argv[1]).get_all_node_info(timeout=5)))"
with local_ray(1):
    address = ray.get_runtime_context().gcs_address
    print(address)
    for token in os.environ["RAY_AUTH_TOKEN"], "wrong":
        changes = {"RAY_AUTH_TOKEN": token, "RAY_py_gcs_connect_timeout_s": "2"}
        done = subprocess.run([sys.executable, "-c", ask, address], env=os.environ | changes, capture_output=True)
        print(done.returncode == 0)
print("RAY_AUTH_TOKEN" in os.environ)
"""


@pytest.mark.slow
def test_a_whole_run_tries_no_outside_address_and_leaves_nothing(isolated, training_locks, tmp_path, scratch):
    home, trace = tmp_path / "home", tmp_path / "trace"
    home.mkdir()
    run = ["run", "locks", training_locks, "--out", tmp_path / "run", *SEARCH, "--algorithms", "PPO"]
    run += ["--rewards", "func", "--tune-trials", "1"]
    variables = {name: value for name, value in os.environ.items() if not name.startswith("XDG_")}
    variables |= {"HOME": str(home), "TMPDIR": str(scratch)}
    subprocess.run([*isolated, *STRACE, trace, *COMMAND, *run], env=variables, check=True)

    assert {each["status"] for each in supersonic.status(tmp_path / "run")["trials"]} <= {"finished", "stopped"}
    with contextlib.closing(sqlite3.connect(tmp_path / "run/run.sqlite")) as db:
        assert all("losses/" in each for (each,) in db.execute("SELECT figures FROM snapshots WHERE trial >= 0"))
    lines = trace.read_text().splitlines()
    seen = addresses("\n".join(lines))
    assert seen, "the trace shows no network use at all, so it watched nothing"
    assert [line for line in lines if not all(each.is_loopback for each in addresses(line))] == []
    assert [line for line in lines if "htons(53)" in line] == []
    assert list(home.iterdir()) == list(scratch.iterdir()) == []


def test_ray_wants_the_token_even_if_it_was_imported_first(isolated):
    printed = subprocess.check_output([*isolated, sys.executable, "-c", WITH_TOKEN], text=True).split()
    assert printed[0].startswith("127.0.0.1:")
    assert printed[1:] == ["True", "False", "False"]


def test_only_the_launcher_starts_ray():
    sources = [file for folder in ("supersonic", "tasks", "AE") for file in (ROOT / folder).rglob("*.py")]
    assert [file.name for file in sources if re.search(r"ray\.init\b", file.read_text())] == ["launcher.py"]

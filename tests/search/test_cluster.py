import json
import os
import socket
import subprocess
import sys

import pytest

import supersonic
from supersonic.protocol import Program
from supersonic.search.ray.program_files import ProgramFiles
from tests import locks
from tests.support import COMMAND, STRACE, addresses, eventually

SEARCH = "--survey 300 --steps 2000 --evals 3 --validation 6 --states Features,Actionhistory --algorithms QLearning,ES"


@pytest.mark.slow
def test_a_search_on_two_nodes_outlives_one(isolated, tmp_path, scratch):
    locks.write_programs(tmp_path / "driver/programs", 36)
    variables = os.environ | {"SUPERSONIC_CACHE": str(tmp_path / "driver/cache"), "TMPDIR": str(scratch)}
    cluster = [*isolated, sys.executable, "-m", "tests.search.cluster", " ".join([*STRACE, "trace"])]
    search = ["search", "locks", "programs", *SEARCH.split(), "--folds", "2"]
    subprocess.run([*cluster, *search], cwd=tmp_path, env=variables, check=True)

    run = tmp_path / "driver/run"
    board, audit = json.loads((run / "search.json").read_text()), supersonic.audit(run)
    assert (board["winner"]["StatList"], len(board["standings"]), board["failures"]) == ("Features", 8, [])
    assert audit["ok"]
    assert any("its worker died" in each["unjudged"] for each in audit["trials"])
    assert (tmp_path / "node/evaluations.sqlite").exists()
    for trace in ("trace", "driver/trace"):
        seen = addresses((tmp_path / trace).read_text())
        assert seen
        assert all(each.is_loopback for each in seen)
    eventually(lambda: not list(scratch.iterdir()))


def test_an_address_without_a_cluster_is_refused_before_anything_starts(training_locks, tmp_path):
    with socket.socket() as ours:
        ours.bind(("127.0.0.1", 0))  # It does not listen.
        for address, cause in (f"127.0.0.1:{ours.getsockname()[1]}", "no Ray cluster answers"), ("auto", "HOST:PORT"):
            with pytest.raises(supersonic.BadInput, match=cause):
                supersonic.search("locks", training_locks, out=tmp_path / "run", ray_address=address)
    assert not (tmp_path / "run").exists()


def test_the_files_for_a_node_hold_the_project_but_nothing_hidden(tmp_path):
    for name in ("src/a.c", "src/include/a.h", "src/.env", "src/run/run.sqlite", "elsewhere.h"):
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(name)
    sent = ProgramFiles.of([Program("a.c", "src/a.c", project=str(tmp_path / "src"))], str(tmp_path))
    assert sent.files.keys() == {str(tmp_path / "src/a.c"), str(tmp_path / "src/include/a.h")}
    assert sent.are_here()
    (tmp_path / "src/include/a.h").write_text("another")
    assert not sent.are_here()


def test_a_node_needs_a_token_and_an_address_of_its_own(isolated):
    def refusal(address, token):
        command = [*isolated, *COMMAND, "node", "--head", "--ray-address", address]
        done = subprocess.run(command, env=os.environ | {"RAY_AUTH_TOKEN": token}, capture_output=True, text=True)
        assert done.returncode == 2
        return done.stderr

    assert "set RAY_AUTH_TOKEN" in refusal("127.0.0.1:6379", "")
    assert "by which its nodes reach it" in refusal("0.0.0.0:6379", "x" * 16)

"""Released clients and runs that name actions which the task has since withdrawn."""

import json
import shutil
from dataclasses import replace
from pathlib import Path

import pytest

import supersonic
from supersonic import BadInput
from supersonic.deploy import preparing
from supersonic.learning.client import Client
from tests import locks
from tests.conftest import ROOT

RELEASED = ROOT / "tests/storage/formats/2"
WARNING = "withdrawn actions"


@pytest.fixture(autouse=True)
def _released(tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(RELEASED, tmp_path / "stored"))
    monkeypatch.setenv("SUPERSONIC_HOME", str(Path("home").absolute()))
    monkeypatch.setenv("SUPERSONIC_CACHE", str(Path("cache").absolute()))


def upgrade(run, **settings):
    """Make a run's task a later version of itself."""
    request = json.loads(Path(run, "run.json").read_text())
    request["task"]["settings"] |= settings
    request["task"]["directory"] = str(Path.cwd())
    Path(run, "run.json").write_text(json.dumps(request))


def interrupt(run):
    result = Path(run, "result.json")
    result.write_text(json.dumps(json.loads(result.read_text()) | {"interrupted": True}))


def plans(out):
    return {action for file in Path(out).glob("*/plan.txt") for action in file.read_text().split()}


@pytest.mark.parametrize("method", ["client", "prior", "ranked", "untrained"])
def test_a_given_client_works_without_them_and_says_so_once(method, capfd):
    replace(Client.load(Path("run")), starts=(("oil",), ("red", "oil"))).save(Path("given"))
    result = supersonic.deploy("locks", "unseen", out="out", client="given", method=method, withdraw="red oil")
    assert plans("out") == set(locks.COLOURS) - {"red"}
    assert result.client["withdrawn"] == ["oil", "red"]
    (line,) = (each for each in capfd.readouterr().err.splitlines() if WARNING in each)
    assert "oil, red" in line


def test_a_promoted_client_says_so_and_the_shipped_one_does_not(capfd, monkeypatch):
    supersonic.deploy("locks", "unseen", out="promoted", withdraw="oil")
    assert capfd.readouterr().err.count(WARNING) == 1
    monkeypatch.setattr(preparing, "default_client", lambda _: ("shipped", Path("run/client")))
    supersonic.deploy("locks", "unseen", out="shipped", withdraw="oil")
    assert WARNING not in capfd.readouterr().err
    assert plans("shipped") == plans("promoted") == set(locks.COLOURS)
    assert supersonic.list("locks", withdraw="oil")["withdrawn:oil"] == ["it bends"]


def test_a_released_run_is_verified_and_compared_without_them(capfd):
    upgrade("run", withdraw="oil", version="2")
    assert all(each.ok for each in supersonic.verify("run"))
    assert supersonic.promote("run", "unseen", evals=8).programs == 6
    assert plans("run/promotions/2/candidate") == plans("run/promotions/2/default") == set(locks.COLOURS)
    assert capfd.readouterr().err.count(WARNING) == 1


@pytest.mark.parametrize(
    ("version", "cause"), [("2", "now has lower2: start a new run"), ("", r"\(oil\): search again")]
)
@pytest.mark.parametrize("command", [supersonic.tune, supersonic.resume])
def test_a_released_search_is_not_carried_on(command, version, cause):
    upgrade("run", withdraw="oil", version=version)
    interrupt("run")
    with pytest.raises(BadInput, match=cause):
        command("run")


def test_a_resumed_deploy_keeps_no_result_from_before(capfd):
    supersonic.deploy("locks", "unseen", out="out", client="run")
    assert "oil" in plans("out")
    upgrade("out", withdraw="oil")
    interrupt("out")
    supersonic.resume("out")
    assert plans("out") == set(locks.COLOURS)
    assert capfd.readouterr().err.count(WARNING) == 1

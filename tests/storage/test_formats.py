"""What a release stored must open in every later one. Each folder of formats/ holds a generation of them."""

import json
import shutil
import sqlite3
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest

import supersonic
from supersonic import BadInput, SuperSonicError
from supersonic.learning.client import Client
from supersonic.protocol import ActionSet, Description, Measurement
from supersonic.search.survey import Survey
from supersonic.storage.run import Run
from supersonic.storage.store import Store
from tests.conftest import ROOT

VERSIONS = sorted(Path(__file__).with_name("formats").iterdir())


@pytest.fixture(params=VERSIONS, ids=lambda path: path.name)
def stored(request, tmp_path):
    return shutil.copytree(request.param, tmp_path / "stored")


def test_a_stored_run_opens(stored):
    status = supersonic.status(stored / "run")
    assert status["state"] == "finished"
    assert {each["stage"] for each in status["trials"]} == {"search", "rescore", "tune"}
    assert Survey.load(stored / "run").trainable(0)


def test_a_stored_client_and_store_give_the_stored_result(stored, monkeypatch):
    monkeypatch.setenv("SUPERSONIC_CACHE", str(stored / "cache"))
    monkeypatch.setattr(Description, "fingerprints", ())  # As for a task that comes with SuperSonic.
    before = json.loads((stored / "run/result.json").read_text())
    options = {"client": stored / "run/client", "evals": before["provenance"]["evals"], "progress": False}
    result = supersonic.deploy("locks", stored / "unseen", out=stored / "again", **options)
    assert [each.value for each in result.programs] == [each["value"] for each in before["programs"]]
    counts = supersonic.status(stored / "again")["stages"]["deploy"]
    assert counts["cached"] >= len(result.programs), "each program's best was in the store"


def test_an_earlier_client_takes_no_timed_edit_unmeasured_and_never_ends_a_walk_early():
    client, rng = Client.load(VERSIONS[1] / "run"), np.random.default_rng(0)
    state, slots = rng.normal(0, 2, client.network.inputs), rng.normal(0, 2, (200, 2 + client.network.choice_inputs))
    slots[:, :2] = client.actions.index("turn"), 1

    def taken(walk, timed):
        network = client.for_actions(ActionSet("sites", client.actions, walk=walk), timed).network
        return (network.scores(state, slots) > 0).mean()

    assert taken(0, True) == 0 < taken(0, False) < taken(3, False) == 1


@pytest.mark.parametrize(
    ("file", "read"), [("run.json", Run), ("survey.json", Survey.load), ("client/client.json", Client.load)]
)
def test_a_newer_file_is_refused(stored, file, read):
    path = stored / "run" / file
    path.write_text(json.dumps(json.loads(path.read_text()) | {"format": 99}))
    with pytest.raises(BadInput, match=r"format 99.*upgrade"):
        read(path.parent)


@pytest.mark.parametrize("version", [1, 99])
def test_a_journal_of_another_format_is_refused(stored, version):
    sqlite3.connect(stored / "run/run.sqlite").execute(f"PRAGMA user_version = {version}").connection.close()
    with pytest.raises(BadInput, match=f"format {version}"):
        supersonic.status(stored / "run")


def test_a_request_that_lacks_a_part_is_refused(stored):
    path = stored / "run/run.json"
    path.write_text(json.dumps({name: part for name, part in json.loads(path.read_text()).items() if name != "effort"}))
    with pytest.raises(BadInput, match=r"run\.json is damaged.*effort"):
        supersonic.status(stored / "run")


def test_a_stored_run_is_audited_and_verified_and_has_nothing_to_resume(stored):
    assert supersonic.audit(stored / "run")["ok"]
    assert all(each.ok or not each.required for each in supersonic.verify(stored / "run"))
    assert supersonic.resume(stored / "run") is None
    for each in supersonic.status(stored / "run")["checkpoints"]:
        assert all(check.ok for check in supersonic.verify(stored / "run" / each["folder"]))


def test_a_stored_promotion_is_still_the_default(stored, monkeypatch):
    monkeypatch.setenv("SUPERSONIC_HOME", str(stored / "home"))
    result = supersonic.deploy("locks", stored / "unseen", out=stored / "again", evals=3, progress=False)
    assert (result.client["origin"], result.geomean > 1.25) == ("promoted", True)


def test_a_newer_or_damaged_store_is_refused(tmp_path):
    sqlite3.connect(tmp_path / "evaluations.sqlite").execute("PRAGMA user_version = 99").connection.close()
    with pytest.raises(BadInput, match="format 99"):
        Store(tmp_path)
    (tmp_path / "evaluations.sqlite").write_bytes(b"no database" * 100)
    with pytest.raises(SuperSonicError, match="remove it if it is damaged"):
        Store(tmp_path)


@pytest.mark.parametrize("file", ["client.json", "weights-*"])
def test_a_truncated_client_is_refused(stored, file):
    (path,) = (stored / "run/client").glob(file)
    path.write_bytes(path.read_bytes()[:-20])
    with pytest.raises(BadInput, match=r"damaged|cannot be read"):
        Client.load(path.parent)


def test_many_writers_share_a_new_store(tmp_path):
    def write(number):
        Store(tmp_path).add_measurement(bytes([number]), Measurement(number + 1))

    with ThreadPoolExecutor(8) as pool:
        list(pool.map(write, range(16)))
    assert [Store(tmp_path).measurement(bytes([number])).value for number in range(16)] == list(range(1, 17))


def test_two_commands_cannot_work_on_one_run(stored):
    with Run(stored / "run").working(), pytest.raises(BadInput, match="another command"), Run(stored / "run").working():
        pytest.fail("both got in")


@pytest.mark.parametrize(
    ("client", "names"), json.loads(Path(__file__).with_name("released_features.json").read_text()).items()
)
def test_a_task_adds_features_only_after_those_that_users_clients_have(client, names):
    shipped = json.loads((ROOT / "tasks" / client / "client.json").read_text())
    assert {kind: shipped.get(kind, [])[: len(each)] for kind, each in names.items()} == names

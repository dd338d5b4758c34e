"""The checks before a command, what a run records, and the commands that look after clients and the store."""

import json
import os
import shutil
import sqlite3
import struct
import subprocess
import sys
from collections import Counter

import pytest
from tensorboardX.proto.event_pb2 import Event

import supersonic
from supersonic import BadInput, SuperOptimizer, SuperSonicError
from supersonic.commands import preflight
from supersonic.protocol import Artifact, Measurement, wire
from supersonic.protocol.process import private_folder, remove_abandoned
from supersonic.storage import limits
from supersonic.storage.store import Store
from tests.conftest import ROOT
from tests.support import cli_here, succeeded


@pytest.fixture
def run(searched, tmp_path, monkeypatch):
    monkeypatch.setenv("SUPERSONIC_HOME", str(tmp_path / "home"))
    return shutil.copytree(searched, tmp_path / "run")


def retold(run, **settings):
    request = json.loads((run / "run.json").read_text())
    request["task"]["settings"] |= settings
    (run / "run.json").write_text(json.dumps(request))


def test_doctor_passes_for_llvm():
    done = cli_here("doctor", "--json")
    checks = json.loads(done.stdout)["checks"]
    assert done.returncode == 0
    assert Counter(each["name"].split(":")[0] for each in checks if each["ok"]) >= Counter(
        configuration=1, disk=3, store=1, toolchain=1, client=1, agreement=3
    )


@pytest.mark.parametrize(
    ("arguments", "variables", "failed"),
    [
        (["llvm", "--clang", "no-such-clang"], {}, "toolchain"),
        (["locks", "--bert-model", "."], {}, "model"),
        (["locks"], {limits.STORE: "plenty"}, "configuration"),
    ],
)
def test_doctor_names_what_is_wrong(arguments, variables, failed, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name, value in variables.items():
        monkeypatch.setenv(name, value)
    done = cli_here("doctor", *arguments)
    assert done.returncode == 1
    assert [line.split()[0] for line in done.stdout.splitlines() if "FAILED" in line] == [failed]


def test_the_checks_stop_a_fast_path_that_disagrees_and_a_disk_that_is_full(unseen_locks, tmp_path, monkeypatch):
    with pytest.raises(SuperSonicError, match=r"agreement.*expected 1010 cost.*found 1000 cost"):
        supersonic.deploy("locks", unseen_locks, out=tmp_path / "run", method="random", skew=1.01)
    monkeypatch.setattr(preflight, "FREE_BYTES", 1 << 60)
    with pytest.raises(SuperSonicError, match=r"disk: run.*Make room"):
        supersonic.deploy("locks", unseen_locks, out=tmp_path / "run", method="random")
    assert not (tmp_path / "run").exists()


def test_the_checks_are_recorded_with_provenance(unseen_locks, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    git = ["git", "-c", "user.name=test", "-c", "user.email=test@example.org"]
    (tmp_path / "file").write_text("one")
    for command in ("init -q", "add file", "commit -qm one"):
        subprocess.run([*git, *command.split()], check=True)
    records = []
    for out, seed in ("a", 3), ("b", 3), ("c", 4):
        succeeded("deploy", "locks", unseen_locks, "--out", out, "--method", "random", "--seed", seed, "--evals", 2)
        records += json.loads((tmp_path / out / "doctor.json").read_text())["commands"]
        (tmp_path / "file").write_text("two")
    a, b, c = (each["provenance"] for each in records)
    assert a["configuration_sha256"] == b["configuration_sha256"] != c["configuration_sha256"]
    assert (a["git"]["dirty"], b["git"]["dirty"], len(a["git"]["commit"])) == (False, True, 40)
    assert (a["seed"], a["command"][1:3], a["packages"]["ray"]) == (3, ["deploy", "locks"], "2.61.0")
    assert any(each["name"].startswith("agreement") and each["ok"] for each in records[0]["checks"])


def test_a_run_records_snapshots_evaluations_and_curves(searched):
    status, db = supersonic.status(searched), sqlite3.connect(searched / "run.sqlite")
    assert db.execute("SELECT count(*) FROM evaluations").fetchone() == (status["evaluations"],)
    assert status["leader"]["score"] == max(each["score"] for each in status["trials"] if not each["fold"])
    for trial in status["trials"]:
        rows = db.execute("SELECT step, figures FROM snapshots WHERE trial = ?", [trial["number"]]).fetchall()
        last = json.loads(rows[-1][1])
        assert {"reward", "steps_per_second", "cache_hit_rate", "compile_failure_rate", "wrong_output_rate"} <= {*last}
        assert any(name.startswith("losses/") for name in last)
        taken = sum(share for name, share in last.items() if name.startswith("actions/"))
        assert 0 < taken < 1 or trial["policy"]["StatList"] == "Actionhistory", "a policy that sees takes some choices"

        curve = []
        for file in sorted(searched.glob(f"tensorboard/{trial['number']}-*/*tfevents*")):
            content = file.read_bytes()
            event = Event.FromString(content[struct.unpack_from("Q", content)[0] + 16 + 12 : -4])
            curve += [each.simple_value for each in event.summary.value if each.tag == "validation"]
        assert curve == pytest.approx(trial["curve"])


def test_only_the_leaders_keep_checkpoints_and_each_is_a_client(searched, unseen_locks, tmp_path):
    status = supersonic.status(searched)
    kept = status["checkpoints"]
    assert {each["folder"] for each in kept} == {f"checkpoints/{each.name}" for each in searched.glob("checkpoints/*")}
    counts = Counter(each["trial"] for each in kept)
    assert (len(counts), max(counts.values()) <= 4) == (3, True)
    best = [each for each in kept if each["trigger"] == "best" and each["trial"] == status["leader"]["number"]][-1]
    assert best["figures"]["validation"] == status["leader"]["score"]
    assert supersonic.deploy("locks", unseen_locks, out=tmp_path, client=searched / best["folder"]).geomean > 1.2


def test_verify_finds_an_edit_and_a_damaged_file(run):
    def failed():
        return [each.name for each in supersonic.verify(run) if not each.ok]

    assert (failed(), cli_here("verify", run / "client").returncode) == ([], 0)
    manifest = json.loads((run / "client/client.json").read_text())
    (run / "client/client.json").write_text(json.dumps(manifest | {"starts": [["jam"]]}))
    assert failed() == ["client.json"]
    (weights,) = run.glob("client/weights-*")
    weights.write_bytes(weights.read_bytes()[:-1])
    assert (failed(), cli_here("verify", run).returncode) == ([weights.name, "client.json", "loads"], 1)
    with pytest.raises(BadInput, match="failed"):
        supersonic.promote(run)


@pytest.mark.parametrize("client", sorted(ROOT.glob("tasks/*/*client")), ids=lambda path: "/".join(path.parts[-2:]))
def test_a_shipped_client_verifies(client):
    assert [each for each in supersonic.verify(client) if not each.ok] == []


def test_a_promoted_client_is_the_default_of_its_target_alone(run, unseen_locks, tmp_path):
    decision = supersonic.promote(run, unseen_locks, progress=False)
    assert (decision.promoted, decision.against, decision.programs) == (True, "baseline", 12)
    done = cli_here("deploy", "locks", unseen_locks, "--out", tmp_path / "out")
    assert "the one that you promoted" in done.stdout
    with pytest.raises(BadInput, match="no client ships"):
        supersonic.deploy("locks", unseen_locks, out=tmp_path / "other", target="another")

    again = cli_here("promote", run, unseen_locks)
    assert (again.returncode, "no gain beyond noise" in again.stdout) == (1, True)
    assert [each["kind"] for each in supersonic.status(run)["events"][-2:]] == ["promoted", "not promoted"]
    assert json.loads((run / "promotions/2/promotion.json").read_text())["against"] == "promoted"


def test_a_client_that_is_wrong_once_or_tried_on_its_own_programs_is_not_promoted(run, training_locks, unseen_locks):
    seen = [training_locks / name for name in json.loads((run / "client/client.json").read_text())["training"].values()]
    assert "two held-out programs" in supersonic.promote(run, seen, progress=False).reason
    retold(run, refuse="red")
    decision = supersonic.promote(run, unseen_locks, evals=20, progress=False)
    assert (decision.promoted, decision.interval[0] > 1) == (False, True)
    assert "not correct on 2 of the programs" in decision.reason
    assert not os.path.exists(decision.folder)


def test_the_store_drops_its_oldest_at_its_limit_and_clean_empties_it(cold_store, monkeypatch):
    monkeypatch.setenv(limits.STORE, "400kB")
    monkeypatch.setattr("supersonic.storage.store.SLOW_SECONDS", 0)  # Gathered, the entries are written sooner.
    store, keys = Store(), [number.to_bytes(32) for number in range(10_000)]
    for key in keys:
        store.add_measurement(key, Measurement(1))
    store.close()
    store = Store()
    assert 200_000 < store.size() < 450_000
    assert (store.measurement(keys[0]), store.measurement(keys[-1])) == (None, Measurement(1))
    assert supersonic.clean("150kB")["after"] < 200_000
    assert store.measurement(keys[-1])
    assert cli_here("clean").returncode == 0
    assert not store.measurement(keys[-1])


def test_only_abandoned_scratch_folders_are_removed(scratch, monkeypatch):
    monkeypatch.setenv("TMPDIR", str(scratch))
    monkeypatch.setattr("tempfile.tempdir", str(scratch))
    leave = "from supersonic.protocol.process import private_folder; private_folder('supersonic-', 0)"
    subprocess.run([sys.executable, "-c", leave], check=True)
    (scratch / "supersonic-notes").mkdir()
    ours = private_folder("supersonic-", 0)
    assert remove_abandoned() >= 1
    assert set(scratch.iterdir()) == {ours, scratch / "supersonic-notes"}


def test_what_is_beyond_a_limit_is_refused(unseen_locks, tmp_path, monkeypatch):
    with open(tmp_path / "huge.lock", "wb") as file:
        file.truncate(limits.FILE_BYTES + 1)
    with pytest.raises(BadInput, match="up to 1 GiB"):
        supersonic.deploy("locks", tmp_path / "huge.lock", out=tmp_path / "run", method="random")
    with pytest.raises(BadInput, match="18,000 combinations"):
        SuperOptimizer(ActionFunctions=[str(number) for number in range(1000)])
    with pytest.raises(BadInput, match="up to 2 GB"):
        wire.encode(Artifact("a", "a", bytes(wire.MESSAGE_LIMIT)))
    monkeypatch.setattr(limits, "PROGRAMS", 11)
    with pytest.raises(BadInput, match="more than 11 programs"):
        supersonic.deploy("locks", unseen_locks, out=tmp_path / "run", method="random")

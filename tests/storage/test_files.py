"""Files that are too large, too deep, damaged or read-only, and writes that are cut short."""

import json
import os
import shutil
import sqlite3
import subprocess
import sys
from pathlib import Path

import pytest

import supersonic
from supersonic import BadInput, SuperSonicError
from supersonic.learning.client import Client
from supersonic.policy_definition import policy_file
from supersonic.search.survey import Survey
from supersonic.storage import files
from tests.conftest import ROOT

FORMATS = ROOT / "tests/storage/formats"
READERS = {
    "run.json": supersonic.status,
    "result.json": supersonic.resume,
    "search.json": supersonic.tune,
    "doctor.json": supersonic.write_report,
    "survey.json": Survey.load,
    "client/client.json": Client.load,
}
ON_A_READ_ONLY_MOUNT = """
import json, sys, supersonic
def outcome(verb, *arguments, **options):
    try:
        return bool(verb(*arguments, **options))
    except supersonic.BadInput as error:
        return str(error)
found = {}
for run in sys.argv[1:]:
    writers = supersonic.write_report, supersonic.tune, supersonic.promote
    found[run] = [supersonic.status(run), supersonic.audit(run)["ok"], *(outcome(verb, run) for verb in writers)]
    found[run].append(outcome(supersonic.deploy, "locks", method="random", out=f"{run}/new/out"))
print(json.dumps(found))
"""


@pytest.fixture
def run(tmp_path):
    return shutil.copytree(FORMATS / "3/run", tmp_path / "run")


def nested(depth):
    return "[" * depth + "]" * depth


@pytest.mark.parametrize("name", READERS)
def test_a_stored_file_that_is_too_deep_too_large_or_hollow_is_refused(name, run):
    file, read = run / name, READERS[name]
    for depth in 200, 200_000:
        file.write_text(f'{{"format": 1, "task": {nested(depth)}}}')
        with pytest.raises(BadInput, match=f"{file.name} cannot be read: it is nested too deeply"):
            read(run)
    os.truncate(file, 1 << 40)
    with pytest.raises(BadInput, match=f"{file.name} is too large"):
        read(run)
    file.write_text('{"format": 1, "commands": [1]}')
    with pytest.raises(BadInput, match="is damaged"):
        read(run)


def test_weights_that_are_too_large_are_refused(run):
    os.truncate(next(run.glob("client/weights-*")), 1 << 40)
    for read in Client.load, supersonic.verify:
        with pytest.raises(BadInput, match="is too large"):
            read(run)


def test_a_deep_row_of_the_journal_is_named(run):
    with sqlite3.connect(run / "run.sqlite") as db:
        db.execute("UPDATE trials SET trial = ?", [nested(200_000)])
    db.close()
    with pytest.raises(SuperSonicError, match=r"run\.sqlite cannot be used: it is nested too deeply"):
        supersonic.status(run)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (f"states = {nested(5000)}", "nested too deeply"),
        (f"states = {nested(100)}", "nested too deeply"),
        ("weights = " + "{a = " * 5000 + "1" + "}" * 5000, "nested too deeply"),
        ("weights" + ".a" * 200_000 + " = 1", "nested too deeply"),
        ("#" * (2 << 20), "too large"),
    ],
    ids=["lists", "fewer lists", "tables", "keys", "size"],
)
def test_a_policy_file_beyond_the_limits_is_refused(text, cause, tmp_path):
    (tmp_path / "policy.toml").write_text(text)
    with pytest.raises(BadInput, match=cause):
        policy_file.read(tmp_path / "policy.toml")


def test_a_read_only_run_is_read_and_what_would_write_is_refused(isolated, tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(FORMATS, tmp_path / "stored"))
    shutil.copytree("3/run", "begun", ignore=shutil.ignore_patterns("run.sqlite*"))
    runs = ["2/run", "3/run", "begun"]
    script = 'mount --bind . . && mount -o remount,bind,ro "$PWD" && cd "$PWD" && exec "$@"'
    command = [*isolated, "sh", "-c", script, "sh", sys.executable, "-c", ON_A_READ_ONLY_MOUNT, *runs]
    found = json.loads(subprocess.check_output(command))
    for run in runs:
        status, audited, *refusals = found[run]
        assert (status, audited) == (json.loads(json.dumps(supersonic.status(run))), True)
        assert ["is read-only" in each for each in refusals] == [True] * 4


def test_a_write_that_is_killed_leaves_the_old_file_and_nothing_else(tmp_path):
    (tmp_path / "file").write_text("old")
    script = (
        "import os, pathlib; from supersonic.storage import files\n"
        "os.fsync = lambda _: os.kill(os.getpid(), 9)\n"
        "files.write_bytes(pathlib.Path('file'), b'new')"
    )
    assert subprocess.run([sys.executable, "-c", script], cwd=tmp_path).returncode == -9
    assert [each.read_text() for each in tmp_path.iterdir()] == ["old"]


def test_where_files_must_have_names_an_interrupted_write_leaves_none(tmp_path, monkeypatch):
    def interrupt(*_):
        raise KeyboardInterrupt

    monkeypatch.setattr(os, "O_TMPFILE", os.O_DIRECTORY)  # Opening then fails, as on a network file system.
    files.write_bytes(tmp_path / "file", b"old")
    monkeypatch.setattr(Path, "replace", interrupt)
    with pytest.raises(KeyboardInterrupt):
        files.write_bytes(tmp_path / "file", b"new")
    assert [each.read_text() for each in tmp_path.iterdir()] == ["old"]

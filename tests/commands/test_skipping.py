"""Programs that are skipped or kept as they are, and what the task says of them."""

import json
from pathlib import Path

import pytest

import supersonic
from supersonic.commands import preflight
from supersonic.protocol import NothingToTune
from tests import locks
from tests.deploy.test_deploy import CLIENT
from tests.locks import WELDED
from tests.support import SMALL, cli_here

OPEN = "it is open already"


@pytest.fixture(autouse=True)
def _in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("src").mkdir()


def write(name, *lines):
    Path("src", name).write_text("\n".join(lines))
    return f"src/{name}"


def deployed(*arguments):
    """The result, all that was printed, and the report."""
    done = cli_here("deploy", "locks", *arguments, "--method", "random", "--out", "out")
    assert done.returncode == 0, done.stderr
    result = json.loads(Path("out/result.json").read_text())
    return result, done.stdout + done.stderr, Path("out/report.html").read_text()


def test_a_program_with_nothing_to_tune_is_skipped_and_is_no_sample_for_the_gate():
    empty = [f"empty{number}.lock" for number in range(preflight.TRIES)]
    for name in empty:
        write(name, "red open")
    write("shut.lock", "red lock 1 dry")
    result, printed, report = deployed("src")
    assert [(each["name"], each["ratio"]) for each in result["programs"]] == [("shut.lock", 1.25)]
    assert result["skipped"] == dict.fromkeys(empty, OPEN)
    assert f"empty0.lock is skipped: {OPEN}" in report
    assert "empty0.lock" in printed
    assert printed.count(f"are skipped: {OPEN}") == 1
    assert "agreement: shut.lock" in Path("out/doctor.json").read_text()
    assert supersonic.resume("out") is None
    with supersonic.make_env("locks", "src") as env:
        assert env.reset(seed=0)[1]["ratio"] == 1


def test_it_is_said_when_every_program_is_skipped():
    result, printed, report = deployed(write("empty.lock", "red open"))
    assert (result["programs"], result["geomean"], result["skipped"]) == ([], None, {"empty.lock": OPEN})
    assert all("Nothing was tuned" in text for text in (printed, report))
    assert "warning" not in printed
    write("welded.lock", "red welded")
    with pytest.raises(NothingToTune, match="no program has anything to tune"):
        supersonic.search("locks", "src", out="run", **SMALL)


@pytest.mark.slow
def test_a_search_leaves_out_what_it_cannot_tune(capfd):
    locks.write_programs("src", 12)
    write("project0/empty.lock", "red open")
    write("project1/welded.lock", "red welded")
    policy = supersonic.SuperOptimizer(["Actionhistory"], ["func"], ["QLearning"], folds=2)
    supersonic.search("locks", "src", out="run", policy=policy, **SMALL | {"progress": True, "steps": 200})
    said = capfd.readouterr().err
    assert f"empty.lock is skipped: {OPEN}" in said
    assert f"welded.lock is skipped: {WELDED}" in said
    assert len(json.loads(Path("run/client/client.json").read_text())["training"]) == 12


def test_why_a_program_is_not_tuned_is_said_once():
    result, printed, report = deployed(write("welded.lock", "red welded"))
    assert [(each["check"], each["note"]) for each in result["programs"]] == [("baseline", WELDED)]
    assert printed.count(WELDED) == report.count(WELDED) == 1


@pytest.mark.parametrize(
    "options",
    [
        {"client": CLIENT},
        {"client": CLIENT, "method": "untrained"},
        {"method": "greedy", "actions": "sites"},
        {"method": "genetic", "actions": "search"},
        {"method": "random", "actions": "walk"},
    ],
)
def test_every_method_ends_where_no_action_is_open(options):
    program = write("welded.lock", "red welded")
    (result,) = supersonic.deploy("locks", program, out="out", remark="it squeaks", **options).programs
    assert (result.check, result.note) == ("baseline", f"it squeaks; {WELDED}")


def test_the_notes_of_parts_reach_the_whole():
    result, _, _ = deployed(write("chain.lock", "red lock 1 welded", "blue lock 1 welded", "gold lock 1 open"))
    assert [(each["check"], each["note"]) for each in result["programs"]] == [
        ("baseline", f"0 and 1 more: {WELDED}; 2: {OPEN}")
    ]


def test_a_collection_keeps_its_own_notes_and_its_members():
    ring = write("all.ring", "red lock 1 dry", "blue lock 1 welded", "gold lock 1 open")
    result, printed, report = deployed(ring, "--remark", "it squeaks")
    assert [(each["check"], each["note"]) for each in result["programs"]] == [
        ("tested", "it squeaks"),
        ("baseline", f"it squeaks; {WELDED}"),
    ]
    assert (result["notes"], result["skipped"]) == ({"all.ring": "it squeaks"}, {"2": OPEN})
    assert all("all.ring: it squeaks" in text and text.count(WELDED) == 1 for text in (printed, report))

"""Whatever befalls a run, it ends as the undisturbed run does, or with a message, and finished work is kept."""

import contextlib
import functools
import json
import os
import random
import shutil
import signal
import subprocess
import time
from collections import Counter
from unittest import mock

import psutil
import pytest

import supersonic
from tests.support import COMMAND, alive, cli_here, eventually, succeeded

SPACE = ["--states", "Features,Actionhistory", "--rewards", "func,tanh", "--algorithms", "QLearning,ES"]
EFFORT = ["--trials", "5", "--survey", "300", "--steps", "800", "--evals", "3", "--validation", "6", "--jobs", "1"]
STAGES = ("survey", "search", "rescore", "tune", "deploy")


def outcome(run):
    """All that a run has found, without its times and its trials' numbers."""
    trials = {(each["stage"], each["ticket"]): each for each in supersonic.status(run)["trials"]}
    found = {key: [each[name] for name in ("policy", "settings", "status", "curve")] for key, each in trials.items()}
    programs = json.loads((run / "result.json").read_text())["programs"] if (run / "result.json").exists() else []
    return {
        "trials": found,
        "board": json.loads((run / "search.json").read_text()),
        "weights": [each.name for each in run.glob("client/weights-*")],
        "programs": [(each["name"], each["value"], each["evaluations"], each["artifacts"]) for each in programs],
    }


@pytest.fixture(scope="module")
def job(training_locks, unseen_locks):
    """The pause keeps each stage going for long enough to be interrupted."""
    effort = [*EFFORT, "--tune-trials", "3", "--pause", "0.01"]
    return ["run", "locks", training_locks, "--test", unseen_locks, *SPACE, *effort]


@pytest.fixture(scope="module")
def one_trial(training_locks):
    """Each stage of trials starts a worker. This has one stage, and a state for which a worker needs no torch."""
    return ["search", "locks", training_locks, *SPACE, *EFFORT, "--trials", "1", "--states", "Actionhistory"]


@pytest.fixture(scope="module")
def undisturbed_run(tmp_path_factory):
    @functools.cache
    def of(*command):
        folder = tmp_path_factory.mktemp("undisturbed")
        with mock.patch.dict(os.environ, SUPERSONIC_CACHE=str(folder / "cache"), TMPDIR="/tmp"):
            succeeded(*command, "--out", folder / "run")
        return folder / "run"

    return of


@pytest.fixture(scope="module")
def undisturbed(undisturbed_run):
    return lambda *command: outcome(undisturbed_run(*command))


@pytest.fixture(autouse=True)
def _here(cold_store, tmp_path, scratch, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("TMPDIR", str(scratch))
    monkeypatch.setattr("tempfile.tempdir", str(scratch))


def ended(arguments, condition, sign=signal.SIGKILL, delay=0.0):
    """Signal a command once its run's status meets a condition, and see all that it started go."""
    with subprocess.Popen([*COMMAND, *map(str, arguments)]) as driver:
        try:
            eventually(lambda: os.path.exists("run/run.json") and condition(supersonic.status("run")))
            time.sleep(delay)
            started = psutil.Process(driver.pid).children(recursive=True)
        finally:
            driver.send_signal(sign)
    eventually(lambda: not any(map(alive, started)) and not os.listdir(os.environ["TMPDIR"]))
    after = supersonic.status("run")
    assert (after["state"], "running" in [each["status"] for each in after["trials"]]) == ("interrupted", False)
    return driver.returncode


def under_way(stage):
    def condition(status):
        begun = [each for each in status["trials"] if each["stage"] == stage and each["slices"]]
        return status["state"] == "running" and status["stage"] == stage and (begun or stage in ("survey", "deploy"))

    return condition


def assert_run_again(cause, count):
    audit = json.loads(succeeded("audit", "run", "--json"))
    spoilt = [each for each in audit["trials"] if each["contaminated"]]
    assert sum(each["unjudged"][cause] for each in spoilt) >= count
    assert all(each["share"] > audit["limit"] and each["replaced_by"] for each in spoilt)
    assert "run again as trial" in succeeded("audit", "run")


def measured(log):
    """How often each candidate was. The checks before a command measure the start too."""
    return Counter(line for line in log.read_text().splitlines() if json.loads(line)[-1])


@pytest.mark.slow
def test_a_driver_killed_in_every_stage_is_resumed_to_the_same_result(job, undisturbed, tmp_path, scratch):
    command, log = [*job, "--out", "run", "--log", "log", "--pause", "0.02"], tmp_path / "log"
    finished = {}
    for stage in STAGES:
        print(stage, "is killed after", delay := random.uniform(0, 0.3))
        ended(command, under_way(stage), delay=delay)
        status, command = supersonic.status("run"), ["resume", tmp_path / "run", "--jobs", "1"]
        finished |= {
            each["number"]: each for each in status["trials"] if each["done"] and each["number"] not in finished
        }
    with contextlib.chdir("/"):
        succeeded(*command)
    assert outcome(tmp_path / "run") == undisturbed(*job)
    trials = supersonic.status("run")["trials"]
    assert len(trials) == len(undisturbed(*job)["trials"])
    assert finished == {number: trials[number] for number in finished}
    assert measured(log).total() - len(measured(log)) <= len(STAGES), "only what was under way is measured again"
    assert list(scratch.iterdir()) == list((tmp_path / "run").rglob("*.partial")) == []
    assert supersonic.resume("run") is None


@pytest.mark.slow
def test_neither_failing_calls_nor_truncated_checkpoints_change_anything(job, undisturbed, tmp_path):
    def late(status):
        return [each for each in status["trials"] if each["ticket"] >= 2 and each["slices"]]

    (tmp_path / "fuse").write_text("4 trials")
    ended([*job, "--out", "run", "--fault", "unavailable", "--fuse", "fuse"], late)
    assert_run_again("the disk is full", 4)
    for file in tmp_path.glob("run/checkpoints/*/*.safetensors"):
        file.write_bytes(file.read_bytes()[:-9])
    succeeded("resume", "run", "--jobs", "1")
    assert outcome(tmp_path / "run") == undisturbed(*job)
    assert any("damaged" in each["text"] for each in supersonic.status("run")["events"])


@pytest.mark.slow
@pytest.mark.parametrize(("fault", "cause"), [("die", "the service was lost"), ("kill-worker", "its worker died")])
def test_a_process_that_dies_changes_nothing(fault, cause, one_trial, undisturbed, tmp_path):
    (tmp_path / "fuse").write_text("2 trials")
    succeeded(*one_trial, "--out", "run", "--fault", fault, "--fuse", "fuse")
    assert outcome(tmp_path / "run") == undisturbed(*one_trial)
    assert_run_again(cause, 2)


@pytest.mark.slow
def test_a_machine_that_stays_sick_stops_the_run_until_it_is_mended(one_trial, undisturbed, tmp_path):
    (tmp_path / "fuse").write_text("99 trials")
    done = cli_here(*one_trial, "--out", "run", "--fault", "unavailable", "--fuse", "fuse")
    assert (done.returncode, supersonic.status("run")["state"], cli_here("audit", "run").returncode) == (1, "failed", 1)
    assert "mend the machine and resume" in done.stderr
    (tmp_path / "fuse").unlink()
    supersonic.resume("run", jobs=1, progress=False)
    assert outcome(tmp_path / "run") == undisturbed(*one_trial)


@pytest.mark.slow
def test_a_full_disk_is_named_and_resumed_from(isolated, one_trial, undisturbed, tmp_path, monkeypatch):
    (tmp_path / "small").mkdir()
    (tmp_path / "fuse").write_text("1 trials")
    monkeypatch.setenv("SUPERSONIC_CACHE", str(tmp_path / "small/cache"))
    script = """mount -t tmpfs -o size=80m none small; python=$1
        "$@" --out small/run --fault fill --fuse fuse 2> full; echo $?
        $python -m supersonic resume small/run 2> still; echo $?
        rm small/filler; $python -m supersonic resume small/run --jobs 1 > /dev/null; echo $?; cp -r small/run run"""
    command = [*isolated, "sh", "-c", script, "sh", *COMMAND, *one_trial]
    done = subprocess.run(command, stdout=subprocess.PIPE, text=True)
    assert done.stdout.split() == ["1", "1", "0"]
    for said in ((tmp_path / name).read_text() for name in ("full", "still")):
        assert "Traceback" not in said
        assert "disk" in said or "No space" in said
    assert outcome(tmp_path / "run") == undisturbed(*one_trial)


@pytest.mark.slow
def test_an_interrupted_tune_is_resumed(one_trial, undisturbed_run):
    for copy in ("run", "whole"):
        shutil.copytree(undisturbed_run(*one_trial), copy)
    tune = ["--trials", "6", "--jobs", "1", "--json"]
    assert ended(["tune", "run", *tune], under_way("tune"), signal.SIGINT) == 130
    resumed, whole = (json.loads(succeeded(*each)) for each in (["resume", "run", *tune[2:]], ["tune", "whole", *tune]))
    assert resumed | {"client": ""} == whole | {"client": ""}
    assert resumed["trials"] == 6


def test_ctrl_c_keeps_the_best_so_far_and_resume_does_the_rest(unseen_locks, tmp_path):
    deploy = ["deploy", "locks", unseen_locks, "--method", "greedy", "--jobs", "1", "--log", "log", "--pause", "0.03"]

    def midway(status):
        return status["deployed"] and status["deployed"]["programs"] >= 2 and status["seconds_left"]

    assert ended([*deploy, "--out", "run"], midway, signal.SIGINT, 0.35) == 130
    so_far = json.loads((tmp_path / "run/result.json").read_text())
    assert so_far["interrupted"]
    assert 2 < len(so_far["programs"]) < 12
    assert all((tmp_path / "run" / each["artifacts"]["plan"]).exists() for each in so_far["programs"])
    first, second = so_far["programs"][:2]
    (tmp_path / "run" / second["artifacts"]["plan"]).write_text("lost")

    result = supersonic.resume("run", progress=False)
    assert (result.interrupted, len(result.programs), result.geomean > 1.25) == (False, 12, True)
    assert result.programs[0].seconds == first["seconds"], "it was not searched again"
    assert (tmp_path / "run" / result.programs[1].artifacts["plan"]).read_text() != "lost"
    assert set(measured(tmp_path / "log").values()) == {1}


def test_a_damaged_store_is_named_and_cleaned(unseen_locks, tmp_path):
    deploy = ["deploy", "locks", unseen_locks, "--method", "random", "--out"]
    succeeded(*deploy, "first")
    store = tmp_path / "cache/evaluations.sqlite"
    store.write_bytes(store.read_bytes()[:4096] + b"\xff" * (store.stat().st_size - 4096))
    done = cli_here(*deploy, "run")
    assert done.returncode == 1
    assert "supersonic clean" in done.stderr
    assert [each.name for each in supersonic.doctor("locks") if each.required and not each.ok] == ["store"]
    assert supersonic.clean()["removed"]
    assert supersonic.resume("run").geomean == json.loads((tmp_path / "first/result.json").read_text())["geomean"]


def test_two_runs_share_a_store_but_not_a_folder(unseen_locks, tmp_path):
    deploy = [*COMMAND, "deploy", "locks", unseen_locks, "--method", "random", "--pause", "0.02", "--out"]
    commands = [subprocess.Popen([*deploy, out], stderr=subprocess.PIPE, text=True) for out in ("run", "run", "other")]
    eventually(lambda: (tmp_path / "run/doctor.json").exists())
    with pytest.raises(supersonic.BadInput, match="another command"):
        supersonic.resume("run")
    said = "".join(each.communicate()[1] for each in commands)
    assert sorted(each.returncode for each in commands) == [0, 0, 2]
    assert "already holds a run" in said or "another command" in said
    one, other = (json.loads((tmp_path / out / "result.json").read_text())["programs"] for out in ("run", "other"))
    assert [each["value"] for each in one] == [each["value"] for each in other]

import json
import os
import subprocess
import sys

import pytest

from tests.support import cli, cli_here, succeeded

GOOD = "int square(int x) { return x * x + 1; }\n"


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "good.c").write_text(GOOD)
    (tmp_path / "[red]bad.c").write_text("int f(void) { return missing; }\n")
    (tmp_path / "notes.txt").write_text("words")
    (tmp_path / "empty").mkdir()
    (tmp_path / "taken").mkdir()
    (tmp_path / "taken/result.json").write_text("mine")
    (tmp_path / "policy.toml").write_text("stats = []")
    return tmp_path


def imported_by(*arguments):
    done = cli(*arguments, env=os.environ | {"PYTHONPROFILEIMPORTTIME": "1"})
    lines = done.stderr.splitlines()
    done.stderr = "\n".join(line for line in lines if not line.startswith("import time:"))
    return done, {line.rpartition("|")[2].strip() for line in lines if line.startswith("import time:")}


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("deploy llvm absent.c", "absent.c: no such file"),
        ("deploy llvm [red]bad.c", "error: use of undeclared identifier 'missing'"),
        ("search llvm [red]bad.c", "error: use of undeclared identifier 'missing'"),
        ("run llvm empty", "holds no programs"),
        ("deploy llvm notes.txt", "not C, C++ or LLVM IR"),
        ("deploy lvm good.c", "Did you mean 'llvm'"),
        ("search llvm --algorithms ppo,dqm", "Did you mean 'DQN'"),
        ("search llvm --states ,", "at least one state"),
        ("search llvm --actions apend", "Did you mean 'append'"),
        ("search llvm --strategy annealling", "Did you mean 'annealing'"),
        ("search llvm --policy policy.toml", "'stats'"),
        ("search llvm --weights size", "pairs such as"),
        ("search llvm zopfli --survey 9 --rewards weight --weights time=1", "measures size"),
        ("search llvm good.c", "3 folds need at least 3"),
        ("search llvm lz4", "test benchmark"),
        ("run llvm --budget 0", "more than zero"),
        ("run llvm --budget 0s", "more than zero"),
        ("deploy llvm good.c --budget soon", "90s, 10m or 2h"),
        ("deploy llvm good.c --evals -1", "at least 0"),
        ("deploy llvm good.c --method rankd", "Did you mean 'ranked'"),
        ("deploy llvm good.c --client empty", "holds no client"),
        ("deploy llvm good.c --clang no-such-clang", "no such program"),
        ("deploy llvm good.c --clang true", "not clang"),
        ("deploy llvm good.c --cflags -flto", "it uses LTO"),
        ("deploy llvm good.c --check false", "fails on the baseline"),
        ("deploy llvm good.c --cflag x", "--cflags"),
    ],
)
def test_bad_input_is_one_line_and_status_2_before_ray(arguments, message, folder, monkeypatch):
    monkeypatch.setitem(sys.modules, "ray", None)  # Importing it fails.
    done = cli_here(*arguments.split(), "--out", "out")
    assert (done.returncode, done.stdout, done.stderr.count("\n")) == (2, "", 1), done.stderr
    assert message in done.stderr
    assert not (folder / "out").exists()


def test_the_command_refuses_bad_input_before_it_imports_ray(folder):
    done, modules = imported_by("run", "llvm", "good.c", "--out", "out")
    assert (done.returncode, done.stdout, done.stderr.count("\n"), "ray" in modules) == (2, "", 0, False)
    assert "3 folds need at least 3" in done.stderr


@pytest.mark.parametrize("command", ["run", "search", "deploy"])
def test_another_run_is_not_overwritten(command, folder):
    done = cli_here(command, "llvm", "good.c", "--out", "taken")
    assert done.returncode == 2
    assert "already holds a run" in done.stderr
    assert [file.read_text() for file in (folder / "taken").iterdir()] == ["mine"]


@pytest.mark.parametrize("command", ["status", "tune"])
def test_a_folder_without_a_run_is_named(command, folder):
    done = cli_here(command, "empty")
    assert (done.returncode, done.stderr) == (2, "supersonic: empty holds no run: run.json is missing\n")


def test_one_bad_program_fails_alone(folder):
    done = cli_here("deploy", "llvm", ".", "--out", "out", "--evals", "3")
    assert done.returncode == 1
    assert "[red]bad.c failed" in done.stderr
    assert "ships with the task" in done.stdout
    bad, good = json.loads((folder / "out/result.json").read_text())["programs"]
    assert set(bad) == {"name", "error"}
    assert (folder / "out" / good["artifacts"]["object"]).exists()


def test_deploy_prints_json_and_needs_neither_ray_nor_torch(folder):
    arguments = "deploy", "--cflags", "-DX", "LLVM", "good.c", "--out", "out", "--json", "--evals", "3"
    done, modules = imported_by(*arguments)
    assert json.loads(done.stdout) == json.loads((folder / "out/result.json").read_text())
    assert "numpy" in modules
    assert not modules & {"ray", "torch", "gensim", "scipy"}


def test_help_is_light_and_shows_a_tasks_options():
    done, modules = imported_by("--help")
    assert "deploy" in done.stdout
    assert not modules & {"numpy", "grpc", "rich"}
    assert "--cflags" in succeeded("deploy", "llvm", "--help")


def test_list():
    assert len(json.loads(succeeded("list", "--json"))["algorithms"]) == 17
    assert "action_sets: edit append" in succeeded("list", "llvm")


def test_a_file_in_the_users_folder_does_not_shadow_a_module(folder):
    (folder / "random.py").write_text("raise SystemExit('shadowed')")
    command = [sys.executable, "-P", "-m", "supersonic", "list", "llvm"]
    assert subprocess.run(command, cwd=folder, capture_output=True).returncode == 0

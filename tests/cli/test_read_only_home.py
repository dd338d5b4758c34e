"""Whatever cannot be kept in the home folder names the variable that moves it."""

import os
import shutil
import subprocess
import sys

import pytest

from supersonic import BadInput
from supersonic.protocol import access
from supersonic_tasks.common.machine.home import provided
from tests.conftest import ROOT
from tests.protocol.test_serving import TOKEN, name_at, served
from tests.support import COMMAND, cli, cli_here, succeeded

RELEASED = ROOT / "tests/storage/formats/2"
DEPLOY = ["deploy", "locks", RELEASED / "unseen", "--method", "random", "--evals", "2", "--out", "out"]


@pytest.fixture(autouse=True)
def _home_that_is_a_file(tmp_path, monkeypatch):
    """Not even root can make a folder under a file."""
    monkeypatch.chdir(tmp_path)
    (tmp_path / "home").touch()
    monkeypatch.setenv("HOME", str(tmp_path / "home"))
    for name in list(os.environ):
        if name.startswith(("XDG_", "HF_", "SUPERSONIC_")):
            monkeypatch.delenv(name)


def refusal(*arguments):
    done = cli(*arguments, timeout=60) if arguments[0] == "serve" else cli_here(*arguments)
    assert (done.returncode, len(done.stderr.splitlines())) == (2, 1), done.stderr
    return done.stderr


def test_the_store(monkeypatch):
    assert "set SUPERSONIC_CACHE" in refusal(*DEPLOY)
    assert "set SUPERSONIC_CACHE" in refusal("clean")
    monkeypatch.setenv("SUPERSONIC_CACHE", "cache")
    succeeded(*DEPLOY)


def test_a_store_that_is_there_on_a_read_only_mount(isolated, monkeypatch):
    shutil.copytree(RELEASED / "cache", "mounted/.cache/supersonic")
    monkeypatch.setenv("HOME", os.path.abspath("mounted"))
    script = 'mount --bind mounted mounted && mount -o remount,bind,ro mounted && exec "$@"'
    done = subprocess.run([*isolated, "sh", "-c", script, "sh", *COMMAND, *DEPLOY], capture_output=True, text=True)
    assert done.returncode == 2
    assert "(Read-only file system): set SUPERSONIC_CACHE" in done.stderr


def test_what_tasks_keep_and_promoted_clients(monkeypatch):
    with pytest.raises(BadInput, match="set SUPERSONIC_HOME"):
        provided("built/tool", lambda _: pytest.fail("there is nowhere to build it"))
    monkeypatch.setenv("SUPERSONIC_CACHE", "cache")
    succeeded(*DEPLOY[:3], "--client", RELEASED / "run/client", "--evals", 2, "--out", "run")
    shutil.copytree(RELEASED / "run/client", "run/client")
    assert "set SUPERSONIC_HOME" in refusal("promote", "run", RELEASED / "unseen")


def test_a_services_token(monkeypatch):
    said = refusal("serve", "locks")
    assert "set XDG_STATE_HOME" in said
    assert f"set {access.TOKEN}" in said
    monkeypatch.setenv(access.TOKEN, TOKEN)
    with served() as (address, _):
        assert name_at(address) == "locks"
        monkeypatch.delenv(access.TOKEN)
        with pytest.raises(BadInput, match="wants its token"):
            name_at(address)


@pytest.mark.slow
def test_a_model_to_download():
    script = "from supersonic.learning.states import base, bert; print(bert.problem(base.DEFAULT_BERT))"
    assert "set HF_HOME" in subprocess.check_output([sys.executable, "-c", script], text=True)

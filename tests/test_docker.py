"""The container's entry point. No Docker engine is needed."""

import json
import os
import re
import subprocess
import sys
import urllib.error
import urllib.request
from pathlib import Path

import psutil

from AE.storage import records
from tests.conftest import ROOT
from tests.support import eventually

ENTRY = ["sh", ROOT / "docker/entry.sh"]


def variables(**more):
    return os.environ | {"PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}"} | more


def test_evaluate_writes_into_the_mounted_folder(tmp_path):
    narrowed = ["--scale", "smoke", "--programs", "hello", "--methods", "client"]
    subprocess.run([*ENTRY, "evaluate", *narrowed], env=variables(RESULTS=str(tmp_path), CASES="3"), check=True)
    assert [each.cell for each in records.read(tmp_path, "size")] == [("hello", "client", 0)]


def test_the_image_starts_from_any_folder_and_its_user_owns_the_checkout():
    text = (ROOT / "docker/Dockerfile").read_text()
    steps = dict(line.split(" ", 1) for line in text.splitlines() if line[:1].isupper())
    assert json.loads(steps["ENTRYPOINT"]) == ["sh", f"{steps['WORKDIR']}/docker/entry.sh"]
    assert re.search(rf"^RUN install -d -o {steps['USER']} .*{steps['WORKDIR']}$.*^USER", text, re.M | re.S)


def listening(server, log):
    assert server.poll() is None, log.read_text()
    # Jupyter tries its port, prints its address, and only then listens for good.
    if "Control-C" not in log.read_text():
        return []
    return [each.laddr for each in psutil.Process(server.pid).net_connections() if each.status == "LISTEN"]


def status(port, query):
    try:
        opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        return opener.open(f"http://127.0.0.1:{port}/api/contents/artifact_evaluation.ipynb?{query}").status
    except urllib.error.HTTPError as error:
        return error.code


def test_the_notebook_is_on_loopback_and_needs_a_token_even_if_it_is_given_an_empty_one(tmp_path):
    options = ["--port", "0", *["--allow-root"] * (os.geteuid() == 0)]
    own, log = variables(HOME=str(tmp_path), JUPYTER_TOKEN=""), tmp_path / "log"
    with (
        log.open("w") as stream,
        subprocess.Popen([*ENTRY, "notebook", *options], cwd=tmp_path, env=own, stderr=stream) as server,
    ):
        try:
            [(host, port)] = eventually(lambda: listening(server, log))
            assert host == "127.0.0.1"
            token = log.read_text().partition("token=")[2].split()[0]
            assert [status(port, query) for query in ("", "token=wrong", f"token={token}")] == [403, 403, 200]
        finally:
            server.terminate()

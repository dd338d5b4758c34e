"""The example tasks, used as the docs say."""

import gzip
import lzma
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import supersonic
from supersonic_tasks.common.machine.downloads import conda_prefix
from tests.conftest import ROOT

pytestmark = pytest.mark.slow


def samples(seed, count=2000):
    """A wandering signal, of 8, 16 or 32 bits."""
    return np.random.default_rng(seed).integers(-20, 21, count).cumsum().astype(f"i{2 ** (seed % 3)}").tobytes()


def test_the_python_task_goes_through_search_tune_and_deploy(tmp_path, monkeypatch):
    source, site = shutil.copytree(ROOT / "examples/xz", tmp_path / "xz"), tmp_path / "site"
    assert len((source / "xz_task.py").read_text().splitlines()) < 100
    subprocess.run([sys.executable, "-m", "pip", "install", "--quiet", "--target", site, source], check=True)
    monkeypatch.syspath_prepend(site)
    monkeypatch.setenv("PYTHONPATH", f"{site}{os.pathsep}{os.environ['PYTHONPATH']}")
    monkeypatch.chdir(tmp_path)
    (tmp_path / "images").mkdir()
    for seed in range(12):
        (tmp_path / f"images/{seed}.bin").write_bytes(samples(seed))
    (tmp_path / "new.bin").write_bytes(data := samples(100))

    assert all(each.ok for each in supersonic.check_task("xz", "images/0.bin"))
    policy = supersonic.SuperOptimizer(["Features"], ["relative_measure"], ["QLearning"])
    effort = {"survey": 150, "steps": 300, "validation": 3, "evals": 6, "jobs": 1, "progress": False}
    supersonic.search("xz", "images", policy=policy, out="run", **effort)
    supersonic.tune("run", trials=1, jobs=1, progress=False)
    (result,) = supersonic.deploy("xz", "new.bin", client="run", evals=6, out="packed", progress=False).programs
    packed = (tmp_path / "packed" / result.artifacts["xz"]).read_bytes()
    assert lzma.decompress(packed) == data
    assert len(packed) == result.value < len(lzma.compress(data, preset=9 | lzma.PRESET_EXTREME))


def test_the_javascript_task_passes_the_check_and_deploys(tmp_path_factory, monkeypatch):
    if not shutil.which("npm"):
        monkeypatch.setenv("PATH", str(conda_prefix("nodejs-22", ["nodejs=22"]) / "bin"), prepend=os.pathsep)
    folder = shutil.copytree(ROOT / "examples/deflate", tmp_path_factory.mktemp("js"), dirs_exist_ok=True)
    subprocess.run(["npm", "install", "--silent", "--no-audit", "--ignore-scripts"], cwd=folder, check=True)
    monkeypatch.setenv("SUPERSONIC_TOKEN", "a-token-of-enough-letters")
    monkeypatch.chdir(folder)
    (folder / "signal.bin").write_bytes(data := samples(1, 8000))
    command = ["node", "service.js", ROOT / "supersonic/protocol/task.proto", f"unix:{folder}/s"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as service:
        try:
            address = service.stdout.readline().strip()
            assert [each for each in supersonic.check_task(address, "signal.bin") if not each.ok] == []
            (result,) = supersonic.deploy(address, "signal.bin", method="greedy", out="out", progress=False).programs
        finally:
            service.terminate()
    assert result.ratio > 1
    assert gzip.decompress((folder / "out" / result.artifacts["gzip"]).read_bytes()) == data


def test_the_exported_scheduler_orders_blocks_in_c_as_deploy_does(tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(ROOT / "examples/scheduler", tmp_path / "scheduler"))
    page = re.search(r"examples/scheduler`:\n\n((?:    .*\n)+)", (ROOT / "docs/export.md").read_text())[1]
    commands = page.replace("--out run", "--out run --survey 600 --steps 8000 --folds 2 --evals 0")
    path = os.pathsep.join([os.path.dirname(sys.executable), os.environ["PATH"]])
    subprocess.run(
        ["sh", "-ec", f"{commands}python scheduler.py unseen 5000 20"], env=os.environ | {"PATH": path}, check=True
    )
    result = supersonic.deploy("scheduler.py:Scheduler", "unseen", client="run", evals=0, out="out", progress=False)
    assert result.geomean > 1.1
    for each in (each for each in result.programs if each.ratio > 1):
        plan = Path("out", each.artifacts["plan"]).read_text().split()
        order = subprocess.check_output("./schedule", input=Path("unseen", each.name).read_bytes()).decode().split()
        assert order[: len(plan)] == plan

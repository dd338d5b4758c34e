"""The notebook, which makes every call of the original artifact's notebook, with that one's arguments."""

import itertools
import re
import shutil
import subprocess

import nbclient
import nbformat
import pytest

from tests.conftest import ROOT

NAME = "artifact_evaluation.ipynb"
SMALL = {
    **{r"survey=\d+": "survey=60, trials=1, jobs=1", r"validation=\d+": "validation=1", r"steps=\d+": "steps=200"},
    **{r"evals=\d\d": "evals=3", r"trials=\d+": "trials=1", r"iterations=\d\b": "iterations=1"},
    **{r"horizon=\d+": "horizon=10", '"ninja"': '"ninja/graphviz.cc"', '"PPO", "QLearning"': '"QLearning"'},
}
"""Cuts down the notebook's own calls. The original's keep their arguments."""
ORIGINAL = {'"p25"': '"p20"'}
"""The original shows a kernel that has nothing to gain."""
PRELUDE = """
import dataclasses, AE.live
from supersonic.commands import demo as verb
verb.SPACE, verb.STEPS = (["Actionhistory"], ["func"], ["QLearning"]), 200
for name, case in verb.CASES.items():
    verb.CASES[name] = dataclasses.replace(case, least=3, more=0, survey=30, validation=1)
for task in "halide", "tvm":
    AE.live.PACES[task] = dataclasses.replace(AE.live.PACES[task], methods=("client",))
"""
"""Cuts down `demo_run`, and drops the peers that take minutes to start. The evaluation's smoke test runs those."""


def outputs(notebook):
    return [each for cell in notebook.cells if cell.cell_type == "code" for each in cell.outputs]


def shown(notebook, kind):
    return [each.data[kind] for each in outputs(notebook) if kind in each.get("data", ())]


def test_it_is_committed_with_the_outputs_of_one_whole_run():
    notebook = nbformat.read(ROOT / "notebooks" / NAME, 4)
    counts = [cell.execution_count for cell in notebook.cells if cell.cell_type == "code"]
    assert counts == list(range(1, len(counts) + 1))
    assert len(shown(notebook, "image/png")) == 8
    assert not [each for each in outputs(notebook) if each.output_type == "error" or each.get("name") == "stderr"]
    assert "/notebooks/runs" not in str(outputs(notebook))


def test_no_two_paths_differ_only_in_letter_case():
    files = subprocess.run(
        ["git", "ls-files"], cwd=ROOT, capture_output=True, text=True, check=True
    ).stdout.splitlines()
    paths = {"/".join(parts[: end + 1]) for parts in (each.split("/") for each in files) for end in range(len(parts))}
    assert len({each.casefold() for each in paths}) == len(paths)


@pytest.mark.slow
def test_it_runs_at_a_small_scale(tmp_path, monkeypatch):
    folder = shutil.copytree(ROOT / "notebooks", tmp_path / "notebooks", ignore=shutil.ignore_patterns("runs"))
    monkeypatch.setenv("SUPERSONIC_AE_SCALE", "0.0001")
    notebook = nbformat.read(folder / NAME, 4)
    for cell, (pattern, small) in itertools.product(notebook.cells, (SMALL | ORIGINAL).items()):
        cell.source = re.sub(pattern, small, cell.source)
    notebook.cells.insert(0, nbformat.v4.new_code_cell(PRELUDE))
    nbclient.execute(notebook, cwd=folder, timeout=900)
    assert len(shown(notebook, "image/png")) == 8
    tables = shown(notebook, "text/html")
    assert sum("The best so far" in each for each in tables) == 9
    demos = [each for each in tables if "report.html" in each]
    assert ["speed-up" in each for each in demos] == [True, True, False, True, True, True]
    assert " bytes (" in demos[2]
    assert all(any(name in each for each in demos) for name in ("p20", "harris", "mandel-text"))
    assert any("stand-in" in each for each in tables)

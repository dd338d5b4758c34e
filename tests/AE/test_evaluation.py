import subprocess
import sys
from dataclasses import replace

import pytest

from AE import classics, evaluation, pairing, records
from AE.studies import CASES, STUDIES, Study
from supersonic import BadInput
from supersonic.learning.client import Client
from supersonic.protocol import Program
from supersonic_tasks.llvm.service import CLIENT, LlvmTask

TINY = Study("size", "llvm", ("hello",), ("client", "random"), 3)


def quiet(line):
    pass


@pytest.mark.slow
def test_each_stand_in_checks_itself():
    task = LlvmTask(classics.options(classics.find("hello")))
    for name in classics.NAMES[:24]:
        program = classics.resolve(name, task.describe())
        assert classics.is_stand_in(program)
        assert task.export(program, task.open(program).starts[0]).check == "tested", name


def test_other_names_are_left_to_the_task(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "mine.c").touch()
    description = LlvmTask().describe()
    for name in ("hoedown", "hoedown/html.c", "mine.c", "mine"):
        assert classics.resolve(name, description) is None
    assert classics.options(classics.resolve("mine", description, tmp_path)) == {}


def test_a_name_resolves_first_in_the_users_folder(tmp_path, monkeypatch):
    (tmp_path / "queens.c").write_text("int main(void) { return 0; }")
    monkeypatch.setenv(classics.VARIABLE, str(tmp_path))
    assert (classics.find("queens").project, classics.find("sha").project) == ("classics", "stand-ins")
    with pytest.raises(BadInput, match=f"bzip2.c.* in {tmp_path}"):
        classics.find("bzip2")
    with pytest.raises(BadInput, match="is not there"):
        classics.find("queens", tmp_path / "nowhere")


def test_it_resumes_and_refuses_to_mix_budgets(tmp_path):
    (first,) = evaluation.run(replace(TINY, methods=("client",)), tmp_path, say=quiet)
    said = []
    both = evaluation.run(TINY, tmp_path, say=said.append)
    assert (both[0].provenance, both[0].seconds) == (first.provenance, first.seconds)
    assert first.provenance["options"] == {"check": "{program}"}
    assert len(said) == 1
    assert "hello (stand-in), random" in said[0]
    with pytest.raises(BadInput, match="another budget"):
        evaluation.run(replace(TINY, evaluations=4), tmp_path, say=quiet)
    assert len(records.read(tmp_path, "size")) == 2


def test_a_program_that_the_client_saw_is_refused_whatever_it_is_called(tmp_path):
    source = classics.find("hello").path
    seen = {LlvmTask().open(Program("x", source)).digest: "another name"}
    replace(Client.load(CLIENT), training=seen).save(tmp_path / "client")
    with pytest.raises(BadInput, match="trained or selected on hello"):
        evaluation.run(replace(TINY, methods=("client",)), tmp_path, client=tmp_path / "client", say=quiet)


@pytest.mark.slow
@pytest.mark.parametrize("case", CASES)
def test_smoke(case, tmp_path):
    done = subprocess.run([sys.executable, "-m", "AE", case], cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert [each.name for each in tmp_path.iterdir()] == ["runs"]
    (study,), out = STUDIES[CASES[case], "smoke"], tmp_path / "runs/AE/smoke"
    found = records.read(out, study.name)
    assert {each.cell for each in found} == {(p, m, 0) for p in study.programs for m in study.methods}
    assert {each.evaluations for each in found} <= {0, study.evaluations}
    assert not any("every candidate failed" in each.note for each in found)
    assert {each.baseline_name == pairing.BASELINE for each in found} == {study.task == "tvm"}
    assert "The best so far" in done.stdout
    assert (out / f"{study.name}.svg").exists()

import functools
from dataclasses import replace

import pytest

from AE import classics
from AE.harness.search import search
from AE.studies import start_scale
from AE.studies.catalogue import SMOKE
from AE.studies.cell import Cell
from supersonic import BadInput
from supersonic.environment.evaluator import Evaluator
from supersonic.learning.client import Client
from supersonic.protocol import Program
from supersonic.protocol.connection import TaskSpec
from supersonic_tasks.llvm.service import CLIENT, LlvmTask

HALIDE = replace(SMOKE["1"], programs=("unsharp",), options={"baseline-seconds": "1"})
"""The autoschedulers would else take most of the time."""


def cell(study, method):
    return Cell(study, Program(study.programs[0]), method, 0, None)


def test_a_program_that_the_client_saw_is_refused_whatever_it_is_called(tmp_path):
    program = classics.find("hello")
    seen = {LlvmTask().open(Program("x", program.path)).digest: "another name"}
    replace(Client.load(CLIENT), training=seen).save(tmp_path)
    with pytest.raises(BadInput, match="trained or selected on hello"):
        Cell(SMOKE["3"], program, "client", 0, tmp_path).run()


@pytest.mark.slow
@pytest.mark.parametrize("study", [HALIDE, *(SMOKE[case] for case in "2456")], ids=lambda study: study.name)
def test_the_task_measures_what_its_peers_propose(study):
    """Nothing is exported, since that is the same for every method. MetaSchedule has a test of its own."""
    with Evaluator(TaskSpec(study.task, study.options)) as evaluator:
        subject = evaluator.open(Program(study.programs[0]))
        for method in (each for each in study.methods if each in ("OpenTuner", "polish")):
            problem = search(
                evaluator, subject, cell(study, method).peer(subject, evaluator), study.evaluations
            ).problem
            assert problem.evaluations == study.evaluations
            assert problem.measured


@pytest.mark.slow
def test_an_autoscheduler_has_its_own_ratio_and_spends_nothing():
    record = cell(HALIDE, "Mullapudi2016").run()
    assert record.evaluations == 0
    assert record.ratio == pytest.approx(1 / record.figures["Mullapudi2016 ratio"], rel=1e-3)


@pytest.mark.slow
def test_metaschedule_is_judged_on_the_scale_of_the_start(monkeypatch):
    from tvm.s_tir.meta_schedule import search_strategy

    small = functools.partial(search_strategy.EvolutionarySearch, population_size=16, init_min_unmeasured=4)
    monkeypatch.setattr(search_strategy, "EvolutionarySearch", small)
    monkeypatch.setattr(start_scale, "BUILDS", 1)
    # Beside other tests, XGBoost's threads would wait for each other for minutes.
    study = replace(SMOKE["2"], options={**SMOKE["2"].options, "threads": "1"})
    record = cell(study, "MetaSchedule").run()
    assert (record.evaluations, record.baseline_name) == (SMOKE["2"].evaluations, start_scale.BASELINE)
    assert "every candidate failed" not in record.note

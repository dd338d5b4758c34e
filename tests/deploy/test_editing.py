"""The search that follows a rollout of edits."""

import math
import re
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

import supersonic
from supersonic.deploy import guided, optimise
from supersonic.deploy.beliefs import Beliefs
from supersonic.environment.evaluator import Evaluator
from supersonic.environment.problem import Budget
from supersonic.learning.client import Client
from supersonic.learning.models.prior import EFFECTS, NONE
from supersonic.policy_definition.programs import find
from supersonic.protocol import Program
from supersonic.protocol.connection import TaskSpec
from tests import locks, puzzles
from tests.training import trained


def test_bundles_find_the_few_edits_that_matter_in_fewer_evaluations_than_there_are_edits():
    keys = [(str(each), "") for each in range(120)]
    truth = dict.fromkeys(keys, 0) | {keys[each]: EFFECTS[NONE + 9] for each in (7, 50, 99)}
    truth |= {keys[each]: EFFECTS[NONE - 9] for each in (8, 31, 77, 110)}
    prior, beliefs, kept = np.zeros((120, len(EFFECTS)), np.float32), Beliefs(np.random.default_rng(0)), set()
    prior[:, [NONE - 9, NONE, NONE + 9]] = 0.04, 0.92, 0.04
    beliefs.meet(keys, np.column_stack([range(120), np.zeros(120)]), prior)
    for _ in range(45):
        bundle, _ = beliefs.bundle(keys)
        after = kept ^ set(bundle)
        beliefs.learn_together(bundle, effect := round(sum(map(truth.get, after)) - sum(map(truth.get, kept)), 6))
        if effect > 0:
            kept = after
            beliefs.kept(bundle, drift=True)
    assert {each for each in kept if truth[each]} == {keys[7], keys[50], keys[99]}


def test_timed_bundles_find_a_large_gain_that_the_survey_never_saw(tmp_path, cold_store):
    with Evaluator(TaskSpec("switches")) as evaluator:
        client = trained(evaluator, puzzles.write_programs(tmp_path / "training", range(100, 104)), 500)
        (action_set,) = evaluator.description.action_sets
        method = guided.by_prior(client)
        for program in find([str(puzzles.write_programs(tmp_path / "unseen", (46, 61, 77, 89)))]):
            assert optimise.explore(evaluator, evaluator.open(program), action_set, method, Budget(30), 0).best > 1.12


def test_a_client_finds_the_optimum_measures_nothing_twice_and_ends(searched, unseen_locks, tmp_path, cold_store):
    options = {"client": searched, "evals": 1000, "log": tmp_path / "log", "progress": False}
    program = unseen_locks / "project100/red.lock"
    (found,) = supersonic.deploy("locks", program, out=tmp_path / "run", **options).programs
    assert found.value == pytest.approx(locks.BASELINE * locks.KEY * locks.OIL)
    _preflight, *searched = (tmp_path / "log").read_text().splitlines()
    assert len(searched) == found.evaluations > 20


@pytest.fixture(scope="module")
def field_client(tmp_path_factory):
    folder = tmp_path_factory.mktemp("field")
    with Evaluator(TaskSpec("field")) as evaluator:
        trained(evaluator, puzzles.write_programs(folder / "training", range(16)), 100).save(folder)
    return folder


def share_of_the_optimum(client, folder, **options):
    (folder / "99.txt").write_text("99")
    out = folder / f"out-{len(list(folder.iterdir()))}"
    (found,) = supersonic.deploy("field", folder / "99.txt", out=out, client=client, progress=False, **options).programs
    task = puzzles.Field({"plots": str(options.get("plots", 40))})
    return math.log(found.ratio) / math.log(task.optimum(Program("99.txt", content=b"99")))


def test_only_features_tell_the_good_sites_with_no_search(field_client, tmp_path):
    assert share_of_the_optimum(field_client, tmp_path, evals=0) > 0.8
    assert share_of_the_optimum(field_client, tmp_path, evals=0, method="prior") == 0
    client = Client.load(field_client)
    replace(client, network=client.network.negated()).save(tmp_path / "negated")
    assert share_of_the_optimum(tmp_path / "negated", tmp_path, evals=0) == 0


def test_a_client_decides_as_before_when_its_task_adds_a_feature(field_client, tmp_path):
    before = share_of_the_optimum(field_client, tmp_path, evals=0)
    assert share_of_the_optimum(field_client, tmp_path, evals=0, later="depth") == before > 0


def test_one_evaluation_judges_many_sites(field_client, tmp_path):
    assert share_of_the_optimum(field_client, tmp_path, evals=4, method="prior") == pytest.approx(1)
    assert share_of_the_optimum(field_client, tmp_path, evals=4, method="prior", split="no") < 0.5


def test_timed_choices_are_ranked_by_the_policy(field_client, tmp_path):
    options = {"evals": 9, "timed": "yes", "split": "no"}
    assert share_of_the_optimum(field_client, tmp_path, **options) > 0.6
    assert share_of_the_optimum(field_client, tmp_path, method="prior", **options) < 0.4


def test_a_start_that_is_a_little_behind_gets_turns_while_the_best_gains_nothing(field_client, tmp_path):
    assert share_of_the_optimum(field_client, tmp_path, evals=12, timed="yes", split="no", swamp="yes") > 0.4


def test_timed_results_teach_a_policy_that_knows_nothing_of_the_features(field_client, tmp_path):
    client = Client.load(field_client)
    replace(
        client, network=client.network.moved(-client.network.flat()), prior=replace(client.prior, slopes=np.zeros(2))
    ).save(tmp_path / "blind")
    options = {"evals": 40, "timed": "yes", "split": "no", "plots": 200}
    taught = share_of_the_optimum(tmp_path / "blind", tmp_path, **options)
    assert taught > 2 * share_of_the_optimum(field_client, tmp_path, method="prior", **options)


def peak_memory():
    return int(re.search(r"VmHWM:\s*(\d+) kB", Path("/proc/self/status").read_text())[1]) << 10


@pytest.mark.slow
def test_a_hundred_thousand_choices_are_ranked_and_more_than_the_limit_are_refused(field_client, tmp_path):
    Path("/proc/self/clear_refs").write_text("5")  # This resets the peak.
    before = peak_memory()
    assert share_of_the_optimum(field_client, tmp_path, evals=2, plots=100_000) > 0.05
    assert peak_memory() - before < 600 << 20
    options = {"client": field_client, "plots": 200_001, "progress": False}
    (refused,) = supersonic.deploy("field", tmp_path / "99.txt", out=tmp_path / "many", **options).programs
    assert "more choices at one position than the limit of 200,000" in refused.error

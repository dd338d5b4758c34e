import math
from dataclasses import replace

import numpy as np
import pytest

import supersonic
from supersonic.environment import beliefs
from supersonic.environment.beliefs import EFFECTS, NONE, Beliefs
from supersonic.environment.problem import Budget
from supersonic.policy_definition.programs import find
from supersonic.runs.client import Client
from supersonic.stages import survey
from supersonic.stages.threads import threads
from tests import locks
from tests.stages.test_deploy import CLIENT


def rarely_active(count):
    prior = np.zeros((count, len(EFFECTS)), np.float32)
    prior[:, [NONE - 9, NONE, NONE + 9]] = 0.04, 0.92, 0.04
    return prior


def test_bundles_find_the_few_edits_that_matter_in_fewer_evaluations_than_there_are_edits():
    truth = np.zeros(120)
    truth[[7, 50, 99]], truth[[8, 31, 77, 110]] = EFFECTS[NONE + 9], EFFECTS[NONE - 9]
    thought, kept = Beliefs(rarely_active(120), np.random.default_rng(0)), set()
    for _ in range(45):
        bundle = thought.bundle(np.ones(120, bool))
        after = kept ^ set(bundle)
        thought.learn(bundle, effect := round(truth[list(after)].sum() - truth[list(kept)].sum(), 9))
        kept = after if effect > 0 else kept
    assert {each for each in kept if truth[each]} == {7, 50, 99}


@pytest.fixture(scope="module")
def experience(evaluator, training_locks):
    subjects = [evaluator.open(each) for each in find([str(training_locks)])]
    with pytest.MonkeyPatch.context() as patch, threads(1) as pool:
        patch.setattr(survey, "LARGE", 900)
        surveyor = survey.Surveyor(evaluator, evaluator.description.action_set("keys"), pool, 0, lambda: None)
        return surveyor.survey(subjects, Budget(900))


def test_a_large_survey_has_three_rounds_and_says_what_each_edit_does(experience):
    assert len(experience.first) == len(experience.between) == len(experience.second) == 36
    jam, oil, red = beliefs.histograms(experience, ("jam", "oil", *locks.COLOURS))[:3] @ EFFECTS
    assert jam < -0.15 < oil
    assert red == pytest.approx((-math.log(locks.KEY) - 5 * math.log(locks.WRONG_KEY)) / 6, abs=0.02)


def test_a_client_with_effects_finds_the_optimum_measures_nothing_twice_and_ends(
    experience, unseen_locks, tmp_path, cold_store
):
    client = Client.load(CLIENT)
    replace(client, effects=beliefs.histograms(experience, client.ranking)).save(tmp_path / "client")
    options = {"client": tmp_path / "client", "evals": 1000, "log": tmp_path / "log", "progress": False}
    (found,) = supersonic.deploy(
        "locks", unseen_locks / "project100/red.lock", out=tmp_path / "run", **options
    ).programs
    assert found.value == pytest.approx(locks.BASELINE * locks.KEY * locks.OIL)
    assert len((tmp_path / "log").read_text().splitlines()) == found.evaluations > 20

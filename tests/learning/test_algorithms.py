"""One contract for every algorithm, on a task where the best action depends on the observation."""

import contextlib
import functools
import hashlib
from dataclasses import replace
from unittest import mock

import numpy as np
import pytest
import torch
from ray.rllib.algorithms.impala.impala_learner import IMPALALearner
from ray.rllib.core import DEFAULT_MODULE_ID
from ray.rllib.utils.lambda_defaultdict import LambdaDefaultDict

from supersonic.environment.encoder import INPUTS, LISTED
from supersonic.learning import algorithms
from supersonic.learning.client import Client
from supersonic.learning.components import Components
from supersonic.learning.models.scorer import slots_of
from supersonic.learning.training.decisions import PracticeEnv
from supersonic.search.ray.launcher import local_ray
from tests.training import client_of, no_search, practice_of, surveyed

ALGORITHMS = [each for each in algorithms.ALGORITHMS if each != "Pricing"]  # That needs savings, and has its own tests.
STEPS, SLICE = 6000, 500
BLIND, LEARNED = 1.01, 1.15  # Without looking, a policy gains what the oil does. The right key gains 1.25.


@pytest.fixture(scope="module", autouse=True)
def _ray():
    with local_ray(1):
        yield


@pytest.fixture(scope="module")
def practice(evaluator, training_locks):
    return practice_of(evaluator, surveyed(evaluator, training_locks, 800))


@pytest.fixture(scope="module")
def at_sites(evaluator, training_locks):
    return practice_of(evaluator, surveyed(evaluator, training_locks, 800, "sites"), "sites")


def train_until(algorithm, learned, most_steps):
    """Train in slices, as a trial does, until the algorithm has learned or has had its steps."""
    while algorithm.steps < most_steps:
        algorithm.train(algorithm.steps + SLICE)
        if learned():
            return


def own_choices(algorithm, observations):
    """What the algorithm's own machinery does when it does not explore."""
    batch = torch.tensor(observations)
    if hasattr(algorithm, "learner"):
        output = algorithm.module.forward_inference({"obs": batch})
        return (output["actions"] if "actions" in output else output["action_dist_inputs"].argmax(-1)).tolist()
    if network := getattr(algorithm, "actor", None) or getattr(algorithm, "average", None):
        return network.masked(batch).argmax(-1).tolist()
    return algorithm.network.masked(observations).argmax(-1).tolist()


def learner_variables(algorithm):
    """Every tensor that an RLlib learner keeps for its module outside it, such as SAC's temperature."""
    attributes = vars(getattr(algorithm, "learner", algorithm)).items()
    values = {name: each[DEFAULT_MODULE_ID] for name, each in attributes if isinstance(each, LambdaDefaultDict)}
    return {name: each.tolist() for name, each in values.items() if isinstance(each, torch.Tensor)}


@pytest.mark.parametrize("name", ALGORITHMS)
def test_contract(name, practice, evaluator, unseen_locks, tmp_path, monkeypatch):
    taken, step = [], PracticeEnv.step

    def watched(self, action):
        taken.append(bool(self.action_masks()[action]))
        return step(self, action)

    monkeypatch.setattr(PracticeEnv, "step", watched)
    build = functools.partial(Components().algorithm(name), practice, {})
    env = practice.environment(np.random.default_rng(0))
    observations = np.array([env.reset()[0] for _ in range(64)])

    def gain(algorithm):
        return no_search(evaluator, client_of(evaluator, practice, algorithm.export()), unseen_locks)

    with contextlib.closing(build(0)) as algorithm:
        assert gain(algorithm) <= BLIND
        train_until(algorithm, lambda: gain(algorithm) >= LEARNED, STEPS)
        client_of(evaluator, practice, algorithm.export()).save(tmp_path / "client")
        algorithm.save(tmp_path / "checkpoint")
        choices, saved = own_choices(algorithm, observations), learner_variables(algorithm)
        assert list(map(algorithm.export().act, observations)) == choices

    client = Client.load(tmp_path / "client")
    assert no_search(evaluator, client, unseen_locks) >= LEARNED
    assert no_search(evaluator, replace(client, network=client.network.negated()), unseen_locks) <= BLIND

    with contextlib.closing(build(1)) as restored:
        restored.load(tmp_path / "checkpoint")
        assert restored.steps == algorithm.steps >= SLICE
        assert own_choices(restored, observations) == choices
        assert learner_variables(restored) == saved
        restored.train(restored.steps + 200)
        assert gain(restored) > BLIND

    assert all(taken), "a masked action was taken"


@pytest.mark.parametrize("name", ALGORITHMS)
def test_the_scorer_learns_to_tell_sites_by_their_features(name, at_sites):
    env = at_sites.environment(np.random.default_rng(0))
    observations = np.array([env.reset()[0] for _ in range(200)])
    slots = slots_of(observations, at_sites.encoder.state_size, at_sites.encoder.choice_size)
    sites, fits = slots[:, 0, LISTED] > 0, slots[:, 0, INPUTS] > 0

    def share_right(network):
        taken = network.masked(observations).argmax(axis=1) == 0
        return min(taken[sites & fits].mean(), 1 - taken[sites & ~fits].mean())

    with contextlib.closing(Components().algorithm(name)(at_sites, {}, 0)) as algorithm:
        train_until(algorithm, lambda: share_right(algorithm.export()) > 0.8, STEPS)
        network = algorithm.export()
        assert own_choices(algorithm, observations) == list(map(network.act, observations))
    assert share_right(network) > 0.8


@pytest.mark.parametrize("name", ALGORITHMS)
@pytest.mark.parametrize("end", [0, -1])
def test_trains_at_both_ends_of_its_space(name, end, practice):
    kind = Components().algorithm(name)
    settings = {key: (knob.choices or (knob.low, knob.high))[end] for key, knob in kind.knobs.items()}
    assert "learning_rate" in settings
    with contextlib.closing(kind(practice, settings, 0)) as algorithm:
        algorithm.train(300)
        assert np.isfinite(algorithm.export().flat()).all()


def update_in_lockstep(learner, *args, return_state=False, update=IMPALALearner.update, **kwargs):
    """Hand the sampler the weights after this update. RLlib hands it whichever its learner thread has ready."""
    result = update(learner, *args, **kwargs)  # This waits for the learner thread.
    if return_state:
        result["_rl_module_state_after_update"] = learner._learner_state_queue.get(timeout=60)
    return result


def repeatable_weights(kind, practice):
    """Train briefly with one seed and no race between threads, and return a hash of the weights."""
    settings = {"learning_rate": 0.003, "threads": 1}
    with (
        mock.patch.object(IMPALALearner, "update", update_in_lockstep),
        contextlib.closing(kind(practice, settings, 0)) as algorithm,
    ):
        algorithm.train(400)
        return hashlib.sha256(algorithm.export().flat().tobytes()).hexdigest()


@pytest.fixture(scope="module")
def weights_by_name(practice):
    return {name: repeatable_weights(Components().algorithm(name), practice) for name in ALGORITHMS}


def test_no_name_is_an_alias(weights_by_name):
    """Two names for one algorithm would end at the same weights, as the next test shows."""
    assert len(set(weights_by_name.values())) == len(ALGORITHMS) == 16


@pytest.mark.parametrize("name", ALGORITHMS)
def test_a_deliberate_alias_is_caught(name, weights_by_name, practice):
    alias = type("Alias", (Components().algorithm(name),), {})
    assert repeatable_weights(alias, practice) == weights_by_name[name]

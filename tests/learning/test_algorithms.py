"""One contract for every algorithm, on a task where the best action depends on the observation."""

import contextlib
import functools
import hashlib
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from unittest import mock

import numpy as np
import pytest
import torch
from ray.rllib.algorithms.impala.impala_learner import IMPALALearner
from ray.rllib.core import DEFAULT_MODULE_ID
from ray.rllib.utils.lambda_defaultdict import LambdaDefaultDict

from supersonic.deploy import methods, optimise
from supersonic.environment.encoder import ChoiceInputs, Encoder
from supersonic.environment.episode import Episode
from supersonic.environment.gym_env import TaskEnv
from supersonic.environment.problem import Budget
from supersonic.learning import fitting, rewards
from supersonic.learning.algorithms import ALGORITHMS
from supersonic.learning.client import Client
from supersonic.learning.collecting import Surveyor
from supersonic.learning.components import Components
from supersonic.learning.states.plain import Features
from supersonic.learning.training.practice import Practice
from supersonic.policy_definition import programs
from supersonic.search.ray.launcher import local_ray
from supersonic.storage.request import Combination
from tests import locks

EVALS = 3  # The start and two edits.
BLIND = (EVALS - 1) / len(locks.COLOURS)  # The share of locks that any policy opens without looking.
STEPS, SLICE = 6000, 500


@pytest.fixture(scope="module", autouse=True)
def _ray():
    with local_ray(1):
        yield


def practice_of(evaluator, folder, name):
    subjects = [evaluator.open(each) for each in programs.find([str(folder)])]
    action_set = evaluator.description.action_set(name)
    with ThreadPoolExecutor(2) as pool:
        experience = Surveyor(evaluator, action_set, pool, 0, lambda: None).survey(subjects, Budget(800))
    # From the task's own start, so that no learned start can do the policy's work.
    experience = replace(experience, sweeps=tuple(each for each in experience.sweeps if each.round == 0))
    inputs = ChoiceInputs.fit(Features.fit(experience.observations(), ""), experience.choices())
    model = fitting.fit(experience, inputs, action_set.actions, walk=False)
    return Practice(experience, model, Encoder(inputs, action_set.actions, EVALS), 0, rewards.relative_measure, 0.1)


@pytest.fixture(scope="module")
def practice(evaluator, training_locks):
    return practice_of(evaluator, training_locks, "keys")


@pytest.fixture(scope="module")
def at_sites(evaluator, training_locks):
    return practice_of(evaluator, training_locks, "sites")


def as_client(name, practice, policy):
    reward = {"arguments": {}, "neutral": practice.rewarder.neutral, "scale": practice.rewarder.scale}
    combination = Combination("Features", "init", "relative_measure", name)
    fitted = practice.encoder.state.fitted
    return Client("locks", combination, {}, practice.actions, (), (), EVALS, locks.COLOURS, reward, fitted, policy)


def share_opened(client, evaluator, folder):
    action_set = evaluator.description.action_set("init")
    method = methods.guided(client, Features(client.state), action_set, Components())
    subjects = map(evaluator.open, programs.find([str(folder)]))
    bests = [optimise.explore(evaluator, each, action_set, method, Budget(EVALS), 0).best for each in subjects]
    return np.mean(np.array(bests) > 1.2)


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
    if hasattr(algorithm, "actor"):
        return algorithm.actor.masked(batch).argmax(-1).tolist()
    return algorithm.network.masked(observations).argmax(-1).tolist()


def learner_variables(algorithm):
    """Every tensor that an RLlib learner keeps for its module outside it, such as SAC's temperature."""
    attributes = vars(getattr(algorithm, "learner", algorithm)).items()
    values = {name: each[DEFAULT_MODULE_ID] for name, each in attributes if isinstance(each, LambdaDefaultDict)}
    return {name: each.tolist() for name, each in values.items() if isinstance(each, torch.Tensor)}


@pytest.mark.parametrize("name", ALGORITHMS)
def test_contract(name, practice, evaluator, unseen_locks, tmp_path, monkeypatch):
    taken = []

    def watch(step, mask):
        def watched(self, action):
            taken.append(bool(mask(self)[action]))
            return step(self, action)

        return watched

    monkeypatch.setattr(TaskEnv, "step", watch(TaskEnv.step, TaskEnv.action_masks))
    monkeypatch.setattr(Episode, "step", watch(Episode.step, lambda episode: episode.mask))
    build = functools.partial(Components().algorithm(name), practice, {})
    env = practice.environment(np.random.default_rng(0))
    observations = np.array([env.reset()[0] for _ in range(64)])

    def opened_by(algorithm):
        return share_opened(as_client(name, practice, algorithm.export()), evaluator, unseen_locks)

    with contextlib.closing(build(0)) as algorithm:
        assert opened_by(algorithm) <= BLIND
        train_until(algorithm, lambda: opened_by(algorithm) >= 2 * BLIND, STEPS)
        as_client(name, practice, algorithm.export()).save(tmp_path / "client")
        algorithm.save(tmp_path / "checkpoint")
        choices, saved = own_choices(algorithm, observations), learner_variables(algorithm)

    client = Client.load(tmp_path / "client")
    assert share_opened(client, evaluator, unseen_locks) >= 2 * BLIND
    assert [client.policy.act(each) for each in observations] == choices

    with contextlib.closing(build(1)) as restored:
        restored.load(tmp_path / "checkpoint")
        assert restored.steps == algorithm.steps >= SLICE
        assert own_choices(restored, observations) == choices
        assert learner_variables(restored) == saved
        restored.train(restored.steps + 200)
        assert opened_by(restored) > BLIND

    assert len(taken) > SLICE or name in ("BC", "MARWIL")  # These only imitate.
    assert all(taken), "a masked action was taken"


@pytest.mark.parametrize("name", ALGORITHMS)
def test_the_scorer_learns_to_tell_sites_by_their_features(name, at_sites):
    env = at_sites.environment(np.random.default_rng(0))
    starts = [(env.reset()[0], env.episode) for _ in range(24)]
    observations = np.array([observation for observation, _ in starts])

    def share_fitting(policy):
        return np.mean([episode.option(policy.act(observation)).features == (1,) for observation, episode in starts])

    with contextlib.closing(Components().algorithm(name)(at_sites, {}, 0)) as algorithm:
        train_until(algorithm, lambda: share_fitting(algorithm.export()) > 0.7, 1500)
        policy = algorithm.export()
        assert own_choices(algorithm, observations) == list(map(policy.act, observations))
    assert share_fitting(policy) > 0.7


@pytest.mark.parametrize("name", ALGORITHMS)
@pytest.mark.parametrize("end", [0, -1])
def test_trains_at_both_ends_of_its_space(name, end, practice):
    kind = Components().algorithm(name)
    settings = {key: (knob.choices or (knob.low, knob.high))[end] for key, knob in kind.knobs.items()}
    assert "learning_rate" in settings
    with contextlib.closing(kind(practice, settings, 0)) as algorithm:
        algorithm.train(300)
        assert all(np.isfinite(array).all() for array in algorithm.export().arrays().values())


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
        return hashlib.sha256(algorithm.export().scores.flat().tobytes()).hexdigest()


@pytest.fixture(scope="module")
def weights_by_name(practice):
    return {name: repeatable_weights(Components().algorithm(name), practice) for name in ALGORITHMS}


def test_no_name_is_an_alias(weights_by_name):
    """Two names for one algorithm would end at the same weights, as the next test shows."""
    assert len(set(weights_by_name.values())) == len(ALGORITHMS) == 15


@pytest.mark.parametrize("name", ALGORITHMS)
def test_a_deliberate_alias_is_caught(name, weights_by_name, practice):
    alias = type("Alias", (Components().algorithm(name),), {})
    assert repeatable_weights(alias, practice) == weights_by_name[name]

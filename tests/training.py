"""Surveys and trains in the test's own process, without Ray."""

import contextlib
import statistics
from concurrent.futures import ThreadPoolExecutor

from supersonic.deploy import guided, optimise
from supersonic.environment.encoder import Encoder
from supersonic.environment.problem import Budget
from supersonic.learning import rewards
from supersonic.learning.collecting import Surveyor
from supersonic.learning.components import Components
from supersonic.learning.states.base import DEFAULT_BERT
from supersonic.learning.training.outcomes import Outcomes
from supersonic.learning.training.practice import Practice
from supersonic.learning.training.review import Review
from supersonic.policy_definition.programs import find
from supersonic.storage.request import Combination


def surveyed(evaluator, folder, evaluations, actions="init", seed=0):
    subjects = [evaluator.open(each) for each in find([str(folder)])]
    with ThreadPoolExecutor(2) as pool:
        surveyor = Surveyor(evaluator, evaluator.description.action_set(actions), pool, seed, lambda: None)
        return surveyor.survey(subjects, Budget(evaluations))


def practice_of(evaluator, experience, actions="init", state="Features"):
    action_set = evaluator.description.action_set(actions)
    fitted = Components().state(state).fit(experience.observations(), DEFAULT_BERT)
    encoder = Encoder.fit(fitted, action_set.actions, experience.choices(), evaluator.description.choice_features)
    return Practice(Outcomes(experience, encoder, action_set), rewards.relative_measure)


def client_of(evaluator, practice, network):
    state, actions = type(practice.encoder.state).__name__, practice.outcomes.action_set.name
    combination = Combination(state, actions, "relative_measure", "Regression")
    return Review(practice, network).client(evaluator.description, combination, {}, 4)


def trained(evaluator, folder, evaluations, algorithm="Regression", actions="init", state="Features", steps=4000):
    practice = practice_of(evaluator, surveyed(evaluator, folder, evaluations, actions), actions, state)
    with contextlib.closing(Components().algorithm(algorithm)(practice, {}, 0)) as learner:
        learner.train(steps)
        return client_of(evaluator, practice, learner.export())


def searched(evaluator, client, folder, evals):
    method = guided.by_client(client, client.policy(Components()))
    action_set = evaluator.description.action_set(client.combination.ActList)
    subjects = map(evaluator.open, find([str(folder)]))
    return [optimise.explore(evaluator, each, action_set, method, Budget(evals), 0) for each in subjects]


def no_search(evaluator, client, folder):
    """The geomean gain of the client's rollouts."""
    return statistics.geometric_mean(map(optimise.first_gain, searched(evaluator, client, folder, 1)))

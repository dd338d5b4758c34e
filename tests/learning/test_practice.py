"""What is collected, and what algorithms learn from it: on the task itself, and on the effect model."""

import contextlib
import json
from concurrent.futures import ThreadPoolExecutor
from dataclasses import asdict, replace

import numpy as np
import pytest

from supersonic.deploy import methods, optimise
from supersonic.environment.encoder import ChoiceInputs, Encoder
from supersonic.environment.evaluator import Evaluator
from supersonic.environment.problem import Budget
from supersonic.learning import fitting, rewards
from supersonic.learning.algorithms.qlearning import QLearning
from supersonic.learning.collecting import Surveyor
from supersonic.learning.states.plain import Features
from supersonic.learning.states.word2vec import Word2vec
from supersonic.learning.training.experience import SHARED, Sweep
from supersonic.learning.training.practice import Practice
from supersonic.policy_definition import programs
from supersonic.protocol.connection import TaskSpec
from tests import puzzles


def survey(evaluator, folder, name, evaluations=300, seed=0):
    subjects = [evaluator.open(each) for each in programs.find([str(folder)])]
    with ThreadPoolExecutor(2) as pool:
        surveyor = Surveyor(evaluator, evaluator.description.action_set(name), pool, seed, lambda: None)
        return surveyor.survey(subjects, Budget(evaluations))


def practice_of(experience, action_set, horizon):
    inputs = ChoiceInputs.fit(Features.fit(experience.observations(), ""), experience.choices())
    model = fitting.fit(experience, inputs, action_set.actions, bool(action_set.walk))
    encoder = Encoder(inputs, action_set.actions, horizon)
    return Practice(experience, model, encoder, action_set.walk, rewards.relative_measure)


def test_the_effect_model_of_a_walk_teaches_a_step_that_prepares_the_next(tmp_path):
    with Evaluator(TaskSpec("enable")) as evaluator:
        experience = survey(evaluator, puzzles.write_programs(tmp_path / "programs", range(8)), "walk", 400)
        practice = practice_of(experience, evaluator.description.action_set("walk"), 11)
    with contextlib.closing(QLearning(practice, {}, 0)) as algorithm:
        algorithm.train(4000)
    env, taken = practice.environment(np.random.default_rng(0)), []
    observation, _ = env.reset()
    while not env.episode.over:
        taken.append(env.actions[action := algorithm.export().act(observation)])
        observation, *_ = env.step(action)
    assert taken[:4] == ["inline", "fold"] * 2


@pytest.mark.parametrize("name", ["keys", "sites", "search"])
def test_a_survey_is_stored_whole_and_its_demonstrations_are_legal(name, evaluator, unseen_locks):
    experience = survey(evaluator, unseen_locks, name)
    assert [Sweep.from_json(json.loads(json.dumps(asdict(each)))) for each in experience.sweeps] == [*experience.sweeps]
    practice, rng = practice_of(experience, evaluator.description.action_set(name), 9), np.random.default_rng(0)
    assert bool(practice.encoder.slots) == (name == "sites")
    shown, options = [practice.demonstration(rng) for _ in range(40)], practice.environment().action_space.n
    for each in shown:
        masks = np.array(each.observations)[:-1, -options:]
        assert masks[np.arange(len(masks)), each.actions].all()
    assert sum(sum(each.rewards) for each in shown) > 0


def test_runs_share_their_transitions_through_the_store(unseen_locks, tmp_path):
    with Evaluator(TaskSpec("locks"), tmp_path) as evaluator:
        first, same, other = (survey(evaluator, unseen_locks, "sites", 100, seed) for seed in (0, 0, 1))
    assert same.sweeps == first.sweeps
    shared = [each for each in other.sweeps if each.round == SHARED]
    assert any(step.choice.features for each in shared for step in each.transitions)
    assert all(each in [replace(own, round=SHARED) for own in first.sweeps] for each in shared)


@pytest.mark.parametrize(("pause", "cheap"), [("0", True), ("0.03", False)])
def test_a_task_is_cheap_by_the_time_that_its_evaluations_take(pause, cheap, unseen_locks, tmp_path, monkeypatch):
    monkeypatch.setattr("supersonic.learning.collecting.CHEAP_SECONDS", 0.029)
    with Evaluator(TaskSpec("locks", {"pause": pause}), tmp_path) as evaluator:
        cold, warm = (survey(evaluator, unseen_locks / "project100", "keys", 20) for _ in range(2))
    assert cold.cheap == warm.cheap == cheap


def test_an_embedding_reads_each_sites_text(evaluator, unseen_locks):
    experience = survey(evaluator, unseen_locks, "sites", 60)
    red = next(each for each in experience.choices() if each.site == "red")
    for state, differs in (Word2vec, True), (Features, False):
        inputs = ChoiceInputs.fit(state.fit(experience.observations(), ""), experience.choices())
        one, other = inputs([red, replace(red, text="blue")])
        assert (one != other).any() == differs


@pytest.mark.parametrize("search", [methods.random, methods.greedy, methods.genetic])
def test_every_method_pays_for_each_action_that_searches(search, evaluator, unseen_locks, monkeypatch):
    subject, seeds = evaluator.open(programs.find([str(unseen_locks)])[0]), []
    apply = evaluator.connection.apply

    def watched(program, candidate, action_set, actions, *more):
        seeds.extend([candidate.seed] * len(actions))
        return apply(program, candidate, action_set, actions, *more)

    monkeypatch.setattr(evaluator.connection, "apply", watched)
    action_set = evaluator.description.action_set("search")
    problem = optimise.explore(evaluator, subject, action_set, methods.Method(search), Budget(12), 0)
    assert problem.evaluations == 12
    assert len(set(seeds)) == len(seeds) <= 12

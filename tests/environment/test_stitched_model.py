"""Actions that search or move a focus: how they are paid for, surveyed and practised."""

import json
from concurrent.futures import ThreadPoolExecutor
from dataclasses import asdict

import numpy as np
import pytest

from supersonic.environment.experience import Experience, Situation, Sweep
from supersonic.environment.practice import Practice
from supersonic.environment.problem import Budget
from supersonic.policy_definition import programs, rewards
from supersonic.policy_definition.states.plain import Features
from supersonic.protocol import ActionSet, Observation
from supersonic.runs.store import Recording, Transition
from supersonic.stages import methods, optimise
from supersonic.stages.survey import Surveyor


def practice_of(experience, action_set):
    state = Features.fit(experience.observations(), "")
    return Practice(experience, action_set, {}, state, rewards.relative_measure, 9, noise=0)


def test_an_action_pays_only_where_it_paid_in_the_survey():
    situations = tuple(Situation(Observation("", (float(focus),)), focus, ()) for focus in (0, 1))
    taken = [("edit", 0.9, 0, 0)] * 9 + [("next", 1.0, 0, 1)] + [("edit", 2.0, 1, 1)] * 9
    recording = Recording((), tuple(Transition(name, ratio, {}) for name, ratio, _, _ in taken), 2.0)
    sweep = Sweep("p", ("edit", "next"), recording, situations, tuple(each[2:] for each in taken))
    env = practice_of(Experience((sweep,), (), ()), ActionSet("s", ("edit", "next"), free=("next",))).environment()
    env.reset(seed=0)
    steps = [env.step(env.actions.index(name)) for name in ("edit", "next", "edit")]
    assert [step[4]["ratio"] for step in steps] == pytest.approx([1, 1, 2])
    assert (env.episode.spent, env.episode.place.focus) == (2, 1)


@pytest.mark.parametrize("name", ["sites", "search"])
def test_a_survey_is_stored_whole_and_its_demonstrations_are_legal(name, evaluator, unseen_locks):
    subjects = [evaluator.open(each) for each in programs.find([str(unseen_locks)])]
    action_set = evaluator.description.action_set(name)
    with ThreadPoolExecutor(2) as pool:
        experience = Surveyor(evaluator, action_set, pool, 0, lambda: None).survey(subjects, Budget(300))
    assert Experience.from_json(json.loads(json.dumps(asdict(experience)))) == experience
    practice, rng = practice_of(experience, action_set), np.random.default_rng(0)
    assert ("next" in practice.actions) == (name == "sites")
    shown = [practice.demonstration(rng) for _ in range(40)]
    for each in shown:
        masks = np.array(each.observations)[:-1, -len(practice.actions) :]
        assert masks[np.arange(len(masks)), each.actions].all()
    assert sum(sum(each.rewards) for each in shown) > 0


@pytest.mark.parametrize("search", [methods.random, methods.greedy, methods.genetic])
def test_every_method_pays_for_each_action_that_searches(search, evaluator, unseen_locks, monkeypatch):
    subject, seeds = evaluator.open(programs.find([str(unseen_locks)])[0]), []
    apply = evaluator.connection.apply

    def watched(program, candidate, action_set, actions):
        seeds.extend([candidate.seed] * len(actions))
        return apply(program, candidate, action_set, actions)

    monkeypatch.setattr(evaluator.connection, "apply", watched)
    action_set = evaluator.description.action_set("search")
    problem = optimise.explore(evaluator, subject, action_set, methods.Method(search), Budget(12), 0)
    assert problem.evaluations == 12
    assert len(set(seeds)) == len(seeds) <= 12

import pytest
from gymnasium.utils.env_checker import check_env

import supersonic


@pytest.mark.parametrize(
    ("task", "actions"),
    [
        *(("locks", each) for each in ("keys", "walk", "sites")),
        *(("llvm", each) for each in ("init", "append")),
        *(pytest.param(each, "init", marks=pytest.mark.slow) for each in ("stoke", "halide", "tvm", "flags")),
    ],
)
def test_every_task_passes_gymnasiums_checker(task, actions, unseen_locks):
    benchmarks = {"llvm": ["zopfli/cache.c", "zopfli/hash.c"], "stoke": "mix", "halide": "generated-35"}
    benchmarks |= {"tvm": "generated-15", "flags": "lz4/block"}
    programs = benchmarks.get(task, unseen_locks)
    options = {"baseline_seconds": 2} if task == "halide" else {}
    with supersonic.make_env(task, programs, actions=actions, evals=4, **options) as env:
        check_env(env, skip_render_check=True)
        env.reset(seed=0)
        while not env.episode.over:
            env.step(int(env.action_masks().argmax()))
        assert env.episode.spent == (3 if actions == "walk" else 4)


def play(folder, **choices):
    """Open a red lock, and return the observations and rewards."""
    with supersonic.make_env("locks", folder, **choices) as env:
        seed = next(seed for seed in range(99) if env.reset(seed=seed) and "red" in env.episode.place.observation.text)
        env.reset(seed=seed)
        steps = [env.step(env.actions.index(name)) for name in ("blue", "red", "jam")]
    return tuple(step[0].tobytes() for step in steps), tuple(step[1] for step in steps)


def letters(observation):
    return [observation.text.count(letter) for letter in "aeiou"]


def cubed(gain):
    return gain.ratio**3


def test_the_state_changes_what_the_agent_sees(unseen_locks):
    states = ["Features", "Actionhistory", "Word2vec", "Doc2vec", "Bert", letters]
    played = [play(unseen_locks, state=state) for state in states]
    assert len({observations for observations, _ in played}) == len(states)
    assert len({rewards for _, rewards in played}) == 1


def test_the_reward_changes_what_the_agent_earns(unseen_locks):
    rewards = ["relative_measure", "tan", "tanh", "func", "weight", cubed]
    played = [play(unseen_locks, reward=reward) for reward in rewards]
    assert len({earned for _, earned in played}) == len(rewards)
    assert len({observations for observations, _ in played}) == 1
    assert played[0][1] == pytest.approx((1 / 1.02, 1.25, 0.99))


def test_a_masked_action_changes_nothing(unseen_locks):
    with supersonic.make_env("locks", unseen_locks) as env:
        env.reset(seed=0)
        env.step(0)
        before = env.episode
        assert env.step(0)[4]["masked"]
        assert (env.episode.place, env.episode.left) == (before.place, before.left - 1)

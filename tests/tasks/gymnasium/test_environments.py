import json

import gymnasium
import pytest

import supersonic
from supersonic.protocol import Candidate, Program
from supersonic_tasks.gymnasium.service import GymnasiumTask
from tests.support import cli_here


@pytest.mark.parametrize("name", ["CartPole-v1", "FrozenLake-v1", "Acrobot-v1"])
def test_an_environment_is_a_sound_task(name):
    assert [each for each in supersonic.check_task(name) if not each.ok] == []


def test_the_exported_episode_earns_its_return_in_gymnasium(tmp_path):
    done = cli_here(
        "deploy", "CartPole-v1", "seed-220", "--method", "random", "--horizon", 40, "--out", tmp_path, "--json"
    )
    (result,) = json.loads(done.stdout)["programs"]
    episode = json.loads((tmp_path / result["artifacts"]["episode"]).read_text())
    env = gymnasium.make(episode["env"])
    env.reset(seed=episode["seed"])
    assert (
        sum(env.step(each)[1] for each in episode["actions"]) == result["figures"]["return"] == result["value"] - 1 > 8
    )


def test_where_steps_cost_reward_only_a_finished_episode_scores():
    task, program = GymnasiumTask({"env": "CliffWalking-v1", "horizon": "50"}), Program("seed-0")
    route = ["0", *["1"] * 11, "2"]
    nothing, half, whole, fall = (
        task.measure(program, Candidate(" ".join(each))).value for each in ([], route[:6], route, ["1"])
    )
    assert fall < nothing == half == 1 < whole == 1 + 50 - 13


@pytest.mark.parametrize(
    ("name", "cause"), [("Pendulum-v1", "has continuous actions"), ("Nowhere-v0", "cannot be made")]
)
def test_what_cannot_be_searched_is_named(name, cause, tmp_path):
    done = cli_here("search", name, "--out", tmp_path / "run")
    assert (done.returncode, cause in done.stderr) == (2, True)


PICK = """
import gymnasium, numpy
class Pick(gymnasium.Env):
    action_space, observation_space = gymnasium.spaces.Discrete(3), gymnasium.spaces.Box(0, 1, (1,))
    def reset(self, *, seed=None, options=None):
        return numpy.zeros(1, "f"), {}
    def step(self, action):
        return numpy.zeros(1, "f"), 10.0 * (action == int(open("good").read()) + 0), True, False, {}
gymnasium.register("Pick-v0", Pick, max_episode_steps=1)
"""


def test_an_edit_of_an_environment_or_of_its_data_gives_new_results(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))
    monkeypatch.setenv("PYTHONDONTWRITEBYTECODE", "1")
    codes = []
    for best, (source, good) in enumerate([(PICK, "0"), (PICK, "1"), (PICK.replace("+ 0", "+ 1"), "1")]):
        (tmp_path / "pick.py").write_text(source)
        (tmp_path / "good").write_text(good)
        result = supersonic.deploy("pick:Pick-v0", "seed-0", method="random", out=str(best), progress=False)
        assert json.loads((tmp_path / f"{best}/seed-0/episode.json").read_text())["actions"] == [best]
        codes.append(result.provenance["code"])
    assert codes[0] == codes[1] != codes[2]

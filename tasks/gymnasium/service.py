"""The `gymnasium` task: a program is a seed, a plan is an episode's actions, and the metric follows its return."""

import copy
import functools
import hashlib
import json
import secrets
import statistics
import threading
from collections import OrderedDict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from supersonic.protocol import (
    ActionSet,
    Artifact,
    BadInput,
    Candidate,
    Description,
    Exported,
    Measurement,
    Observation,
    Opened,
    Option,
    Program,
    Task,
)
from supersonic.protocol.fingerprint import Sources
from supersonic_tasks.common.options import count

SEEDS = {"training": range(200), "validation": range(200, 220), "test": range(220, 240)}
HORIZON, MAX_FEATURES, MAX_ACTIONS = 200, 10_000, 10_000
SEED_DIGITS = 100
LIVE_EPISODES = 64
"""This many environments are kept in mid-episode. Any other episode is replayed from its seed."""


@dataclass(frozen=True)
class _EpisodeState:
    features: tuple[float, ...]
    total_reward: float = 0.0
    steps: int = 0
    terminated: bool = False
    done: bool = False


class GymnasiumTask(Task):
    """Searches for the sequence of actions with the highest return in a seeded episode."""

    options = (
        Option("env", "The environment's id, such as CartPole-v1. It may stand in place of the task's name."),
        Option("horizon", "The most steps of an episode. Default: the environment's own limit, or 200."),
    )

    def __init__(self, settings: Mapping[str, str] | None = None) -> None:
        import gymnasium

        super().__init__(settings)
        if not (name := self.settings["env"]):
            raise BadInput("name the environment with --env, as in --env CartPole-v1")
        self._make = functools.partial(gymnasium.make, name, disable_env_checker=True)
        try:
            env = self._make()
        except (gymnasium.error.Error, ImportError) as error:
            raise BadInput(f"the environment {name} cannot be made: {error}") from None
        space, seen = env.action_space, env.observation_space
        if not isinstance(space, gymnasium.spaces.Discrete):
            kind = "continuous actions" if isinstance(space, gymnasium.spaces.Box) else "actions with several parts"
            raise BadInput(f"{name} has {kind}, {space}, and a search needs discrete ones")
        if not seen.is_np_flattenable or gymnasium.spaces.flatdim(seen) > MAX_FEATURES or int(space.n) > MAX_ACTIONS:
            raise BadInput(f"{name} may have up to {MAX_ACTIONS:,} actions, and {MAX_FEATURES:,} numbers to observe")
        self._flatten, self._width = functools.partial(gymnasium.spaces.flatten, seen), gymnasium.spaces.flatdim(seen)
        default_horizon = (env.spec and env.spec.max_episode_steps) or HORIZON
        horizon = count(self.settings, "horizon") if self.settings["horizon"] else default_horizon
        numbers = range(int(space.start), int(space.start) + int(space.n))
        self._actions = ActionSet("walk", tuple(map(str, numbers)), walk=horizon)
        self._version = f"gymnasium-{gymnasium.__version__}-{name}-{horizon}"
        self._code = self._inputs = ""
        module = name.rpartition(":")[0]
        homes = {type(env.unwrapped).__module__, *filter(None, [module])}
        if any(each.partition(".")[0] != "gymnasium" for each in homes):
            # A user's environment may read anything, and steps are cheap. So no other process shares our measurements.
            self._code, self._inputs = Sources(homes).code(), secrets.token_hex(12)
        self._live: OrderedDict[tuple[int, str], tuple[Any, _EpisodeState]] = OrderedDict()
        self._lock = threading.Lock()
        self._state_after = functools.lru_cache(1 << 14)(self._play)
        self._step_cost = max(0.0, -_median_reward(env, horizon))

    def describe(self) -> Description:
        return Description(
            name="gymnasium",
            metric="score",
            action_sets=(self._actions,),
            toolchain=self._version,
            features=tuple(map(str, range(self._width))),
            suffixes=(".txt",),
            benchmarks=tuple(Program(f"seed-{seed}", split=split) for split, seeds in SEEDS.items() for seed in seeds),
            higher_is_better=True,
            target=self.settings["env"],
            usage="Reset the environment with the seed in episode.json, and take its actions.",
            code=self._code,
            inputs=self._inputs,
        )

    def open(self, program: Program) -> Opened:
        start, digest = Candidate(""), hashlib.sha256(str(_seed(program)).encode()).hexdigest()
        return Opened(digest, "no step", self.measure(program, start), (start,), self.observe(program, start))

    def mask(self, program: Program, candidate: Candidate, action_set: ActionSet) -> Sequence[bool]:
        return [not self._state_after(_seed(program), candidate.plan).done] * len(action_set.actions)

    def apply(self, program: Program, candidate: Candidate, action: str) -> Candidate:
        return Candidate(f"{candidate.plan} {action}".strip())

    def observe(self, program: Program, candidate: Candidate) -> Observation:
        features = self._state_after(_seed(program), candidate.plan).features
        words = [f"f{at}_{round(4 * each)}" for at, each in enumerate(features) if each]
        return Observation(" ".join(words) or "f", features)

    def measure(self, program: Program, candidate: Candidate) -> Measurement:
        """Score an episode by its return.

        A metric must be above zero, and an unfinished episode must not look better than a finished one. So the score is
        1 plus the return. Where steps cost reward, the cost of the whole horizon is added to that, and an episode that
        has not reached its end is charged for the steps that it has left.
        """
        state = self._state_after(_seed(program), candidate.plan)
        total = state.total_reward + self._step_cost * (self._actions.walk if state.terminated else state.steps)
        return Measurement(1 + total if total >= 0 else 1 / (1 - total))

    def export(self, program: Program, candidate: Candidate | None) -> Exported:
        seed, plan = _seed(program), candidate.plan if candidate else ""
        _, fresh = self._replayed(seed, plan)
        if fresh != self._state_after(seed, plan):
            return Exported(
                Measurement(outcome="wrong-output", message="its seed does not give the same episode again")
            )
        episode = {"env": self.settings["env"], "seed": seed, "actions": list(map(int, plan.split()))}
        artifact = Artifact("episode", "episode.json", json.dumps(episode).encode())
        return Exported(
            self.measure(program, Candidate(plan)), "tested", (artifact,), figures={"return": fresh.total_reward}
        )

    def _play(self, seed: int, plan: str) -> _EpisodeState:
        """Return the state after a plan. If an environment is live one action earlier, only that action is taken."""
        earlier, _, action = plan.rpartition(" ")
        with self._lock:
            live = self._live.pop((seed, earlier), None) if plan else None
        if live:
            env, before = live
            state = self._stepped(env, before, action)
        else:
            env, state = self._replayed(seed, plan)
        with self._lock:
            self._live[seed, plan] = env, state
            if len(self._live) > LIVE_EPISODES:
                self._live.popitem(last=False)
        return state

    def _replayed(self, seed: int, plan: str) -> tuple[Any, _EpisodeState]:
        env = self._make(max_episode_steps=self._actions.walk)
        state = _EpisodeState(tuple(map(float, self._flatten(env.reset(seed=seed)[0]))))
        for action in plan.split():
            state = self._stepped(env, state, action)
        return env, state

    def _stepped(self, env: Any, before: _EpisodeState, action: str) -> _EpisodeState:
        if before.done or action not in self._actions.actions:
            raise BadInput(f"the plan has '{action}', which is no action, or comes after the episode's end")
        seen, reward, terminated, truncated, _ = env.step(int(action))
        features = tuple(map(float, self._flatten(seen)))
        return _EpisodeState(
            features, before.total_reward + float(reward), before.steps + 1, terminated, terminated or truncated
        )


def _median_reward(env: Any, horizon: int) -> float:
    """Return the median reward of a step under random actions."""
    space, rewards = copy.deepcopy(env.action_space), []
    space.seed(0)
    env.reset(seed=0)
    for _ in range(min(horizon, HORIZON)):
        _, reward, terminated, truncated, _ = env.step(space.sample())
        rewards.append(float(reward))
        if terminated or truncated:
            env.reset()
    return statistics.median(rewards)


def _seed(program: Program) -> int:
    """Return a program's seed: a benchmark is named `seed-N`, and a file holds one number."""
    given = program.content or (Path(program.path).read_bytes() if program.path else None)
    text = program.name.removeprefix("seed-") if given is None else given.decode("utf-8-sig", "replace").strip()
    if not (text.isascii() and text.isdecimal() and len(text) <= SEED_DIGITS):
        raise BadInput(f"{program.name} is no benchmark, and no file that holds a seed, which is a whole number")
    return int(text)

"""Tiny tasks with a known optimum, which only a client that learns can reach. A program is a file with a number."""

import copy
import functools
import hashlib
import random
from dataclasses import replace
from pathlib import Path

from supersonic.protocol import (
    ActionSet,
    BadInput,
    Candidate,
    Choice,
    Description,
    Measurement,
    Observation,
    Opened,
    Option,
    Task,
)

CUE_OPTIMUM, ENABLE_OPTIMUM = 0.9**-10, (1.02 * 0.7) ** -5


def write_programs(folder, numbers):
    Path(folder).mkdir(parents=True)
    for number in numbers:
        Path(folder, f"{number}.txt").write_text(str(number))
    return Path(folder)


def seed(program):
    if not (program.content or program.path):
        raise BadInput(f"{program.name}: no such benchmark")
    return int(program.content or Path(program.path).read_text())


class Puzzle(Task):
    def open(self, program):
        start, digest = Candidate(""), hashlib.sha256(str(seed(program)).encode()).hexdigest()
        return Opened(digest, "start", self.measure(program, start), (start,), self.observe(program, start))

    def apply(self, program, candidate, action):
        return Candidate(f"{candidate.plan} {action}".strip())


class Cue(Puzzle):
    """The observation names the one action that pays now. Once it is taken, another is named."""

    ACTIONS = ("a", "b", "c", "d")

    def describe(self):
        sets = (ActionSet("walk", self.ACTIONS, walk=10), ActionSet("edits", self.ACTIONS))
        return Description("cue", "cost", sets, toolchain="1", features=self.ACTIONS, suffixes=(".txt",))

    def observe(self, program, candidate):
        cue, _ = self._state(program, candidate)
        return Observation(f"cue {cue}", tuple(float(each == cue) for each in self.ACTIONS))

    def measure(self, program, candidate):
        return Measurement(1000 * 0.9 ** self._state(program, candidate)[1])

    def _state(self, program, candidate):
        rng = random.Random(seed(program))
        cue, hits = rng.choice(self.ACTIONS), 0
        for action in candidate.plan.split():
            if action == cue:
                cue, hits = rng.choice(self.ACTIONS), hits + 1
        return cue, hits


class Enable(Puzzle):
    """Phase ordering in miniature. `inline` costs 2%, and lets one `fold` save 30%. `dce` always saves 3%."""

    def describe(self):
        sets = (ActionSet("walk", ("inline", "fold", "dce", "nop"), walk=10),)
        return Description("enable", "cost", sets, toolchain="1", features=("ready",), suffixes=(".txt",))

    def observe(self, program, candidate):
        ready = self._state(program, candidate)[1]
        return Observation("ready" if ready else "idle", (float(ready),))

    def measure(self, program, candidate):
        return Measurement(self._state(program, candidate)[0])

    def _state(self, program, candidate):
        cost, ready = 1000.0 + seed(program), False
        for action in candidate.plan.split():
            cost *= {"inline": 1.02, "fold": 0.7 if ready else 1, "dce": 0.97, "nop": 1}[action]
            ready = action == "inline" or (ready and action != "fold")
        return cost, ready


class Tiles(Puzzle):
    """Each of ten loops takes one tile size, which replaces any other. The larger its body, the smaller the best size.

    A choice looks the same whatever size its loop has now, and the measurement is not split.
    """

    SIZES = ("1", "2", "3")

    def describe(self):
        return Description("tiles", "cost", (ActionSet("edits", self.SIZES),), "1", ("one",), choice_features=("body",))

    def observe(self, program, candidate):
        return Observation("loops", (1.0,))

    def mask(self, program, candidate, action_set):
        return [False] * len(self.SIZES)

    def choices(self, program, candidate, action_set):
        sizes = candidate.plan or "0" * 10
        bodies = enumerate(self.bodies(program))
        return [Choice(size, str(at), (body,)) for at, body in bodies for size in self.SIZES if size != sizes[at]]

    def apply_at(self, program, candidate, action, site):
        sizes = candidate.plan or "0" * 10
        return Candidate(sizes[: int(site)] + action + sizes[int(site) + 1 :])

    def measure(self, program, candidate):
        sizes = map(int, candidate.plan or "0" * 10)
        return Measurement(
            sum(10 + (size + body - 3) ** 2 for size, body in zip(sizes, self.bodies(program), strict=True))
        )

    def bodies(self, program):
        return random.Random(seed(program)).choices((0.0, 1.0, 2.0, 3.0), k=10)


class CartPole(Puzzle):
    """The metric is 1 plus the steps that the pole has stood, of 100."""

    def describe(self):
        sets, features = (ActionSet("walk", ("0", "1"), walk=100),), ("x", "v", "a", "w")
        return Description("cartpole", "steps", sets, "1", features, (".txt",), higher_is_better=True)

    def observe(self, program, candidate):
        return Observation("pole", _played(seed(program), candidate.plan)[0])

    def mask(self, program, candidate, action_set):
        return [not _played(seed(program), candidate.plan)[2]] * 2

    def measure(self, program, candidate):
        return Measurement(1 + _played(seed(program), candidate.plan)[1])


@functools.lru_cache(1 << 14)
def _played(number, plan):
    """What is seen after a plan, how long the pole stood, whether it has fallen, and the environment."""
    from gymnasium.envs.classic_control import CartPoleEnv

    if not plan:
        env = CartPoleEnv()
        return tuple(map(float, env.reset(seed=number)[0])), 0, False, env
    earlier, _, action = plan.rpartition(" ")
    _, steps, _, before = _played(number, earlier)
    seen, _, fallen, _, _ = (env := copy.copy(before)).step(int(action))
    return tuple(map(float, seen)), steps + (not fallen), fallen, env


class Switches(Puzzle):
    """A timed task with 90 switches. One saves 15%, every ninth costs 10%, and every third other adds only noise."""

    ACTIONS = tuple(map(str, range(90)))

    def describe(self):
        return Description("switches", "ms", (ActionSet("edits", self.ACTIONS),), "1", ("one",), (".txt",), timed=True)

    def observe(self, program, candidate):
        return Observation("switches", (1.0,))

    def apply(self, program, candidate, action):
        return Candidate(" ".join(sorted({action}.symmetric_difference(candidate.plan.split()))))

    def measure(self, program, candidate):
        on = sorted(map(int, candidate.plan.split()))
        felt = [each for each in on if each % 3 == 0 or each == seed(program)]
        noise = random.Random(str(felt)).gauss(1, 0.01) if felt else 1
        return Measurement(100 * noise * 0.85 ** (seed(program) in on) * 1.1 ** sum(each % 9 == 0 for each in on))


class Field(Puzzle):
    """Each of many plots costs 100. Digging one saves 20 if it is both soft and dry, and else costs 20.

    There is one action, and every program looks the same. So only a choice's features tell good from bad.
    """

    options = (Option("plots", "how many", "40"), Option("split", "whether each plot is measured", "yes"))
    options += (Option("timed", "whether to pass for a timed task", "no"),)
    options += (Option("swamp", "whether a second start is a little cheaper, and no digging pays there", "no"),)
    options += (Option("later", "the name of a further feature of each plot"),)

    def open(self, program):
        opened = super().open(program)
        return replace(opened, starts=(*opened.starts, *[Candidate("swamp")] * (self.settings["swamp"] == "yes")))

    def describe(self):
        sets, features = (
            (ActionSet("edits", ("dig",)),),
            ("softness", "dryness", "colour", *self.settings["later"].split()),
        )
        described = Description("field", "cost", sets, repr(self.settings), ("one",), (".txt",))
        return replace(described, choice_features=features, timed=self.settings["timed"] == "yes")

    def observe(self, program, candidate):
        return Observation("a field", (1.0,))

    def mask(self, program, candidate, action_set):
        return [False]

    def choices(self, program, candidate, action_set):
        dug = set(candidate.plan.split())
        later = (7.0,) * bool(self.settings["later"])
        return [Choice("dig", name, (*own, *later)) for name, own in self.plots(program).items() if name not in dug]

    def apply_at(self, program, candidate, action, site):
        is_new = site in self.plots(program) and f" {site} " not in f" {candidate.plan} "
        return Candidate(" ".join(sorted([*candidate.plan.split(), site]))) if is_new else candidate

    def measure(self, program, candidate):
        costs = dict.fromkeys(plots := self.plots(program), 100)
        if "swamp" in candidate.plan:
            return Measurement(99.5 * len(plots) + len(candidate.plan))
        costs |= {name: 80 if min(plots[name][:2]) > 0.5 else 120 for name in candidate.plan.split()}
        return Measurement(sum(costs.values()), sites=costs if self.settings["split"] == "yes" else {})

    def plots(self, program):
        return _plots(seed(program), int(self.settings["plots"]))

    def optimum(self, program):
        plots = self.plots(program)
        return 1 / (1 - 0.2 * sum(min(each[:2]) > 0.5 for each in plots.values()) / len(plots))


@functools.lru_cache(64)
def _plots(number, count):
    rng = random.Random(number)
    return {f"p{each}": (rng.random(), rng.random(), rng.random()) for each in range(count)}

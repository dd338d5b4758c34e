"""Makes a client of a trained network: checks where its 0 lies, and plays it for a while to say what it looks at."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from supersonic.environment.encoder import ACTION, INPUTS, LISTED
from supersonic.environment.episode import Mask, Vector
from supersonic.learning.client import Client
from supersonic.learning.models.policy import CHUNK
from supersonic.learning.models.prior import Prior
from supersonic.learning.models.scorer import Network
from supersonic.learning.training.knobs import Settings
from supersonic.learning.training.outcomes import Outcomes
from supersonic.learning.training.practice import Practice
from supersonic.protocol import Description
from supersonic.storage.request import Combination

DECISIONS, LEAST_EPISODES = 600, 4
THRESHOLDS, STANDARD_ERRORS = 10, 2.0
"""So many thresholds are tried. A gain on the held-out programs counts without its best outcome, and less this many
standard errors."""
STOPPING_MARGIN = 0.02
"""Walks end early only if that earns this much more, as a share of what whole walks earn."""


def recorded_scores(outcomes: Outcomes, network: Network) -> Vector:
    chunks = (slice(at, at + CHUNK) for at in range(0, len(outcomes.slots), CHUNK))
    scores = [network.scores(outcomes.states[outcomes.before[each]], outcomes.slots[each, None]) for each in chunks]
    return np.concatenate(scores)[:, 0]


def held_back(practice: Practice, network: Network) -> Network:
    """Lower the scores of the edits with few outcomes, until those that stay above 0 pay on the held-out programs.

    Plain actions are judged apart from listed choices, so that the gains of one kind cannot vouch for the other.
    """
    outcomes = practice.outcomes
    plain = np.bincount(outcomes.actions[~outcomes.listed], None, len(outcomes.scarce)) > 0
    for kind in plain, ~plain:
        network = _held_back(outcomes, network, outcomes.scarce & kind)
    return network


def _held_back(outcomes: Outcomes, network: Network, scarce: Mask) -> Network:
    if not (rows := np.flatnonzero(outcomes.held_out & scarce[outcomes.actions])).size:
        return network
    scores, weights = recorded_scores(outcomes, network), outcomes.weights[rows]
    effects = weights * np.log([outcomes.gains[each].ratio for each in rows])

    def sure_gain(threshold: float) -> float:
        taken = effects[scores[rows] > threshold]
        if not taken.size:
            return 0.0
        return float(taken.sum() - taken.max() - STANDARD_ERRORS * taken.std() * np.sqrt(taken.size))

    above = np.sort(scores[rows][scores[rows] > 0])
    # Each threshold lies midway between two scores, and the last is above any.
    between = (above[1:] + above[:-1])[:: len(above) // THRESHOLDS + 1] / 2
    never = 2 * max(float(scores[scarce[outcomes.actions]].max()), 0) + 1
    best = max([0.0, *between], key=sure_gain)
    return network.raised(-(best if sure_gain(best) > 0 else never) * scarce.astype(np.float32))


@dataclass(frozen=True)
class _Step:
    observation: Vector
    option: int
    score: float
    reward: float


class Review:
    """The episodes are the same every time. No walk in them ends early."""

    def __init__(self, practice: Practice, network: Network, memorises: bool = True) -> None:
        self._practice, self._episodes = practice, list[list[_Step]]()
        env = practice.environment(np.random.default_rng(0))
        while len(self._episodes) < LEAST_EPISODES or sum(map(len, self._episodes)) < DECISIONS:
            (observation, _), steps, over = env.reset(), [], False
            while not over:
                scores = network.masked(observation)
                option = int((scores[:-1] if practice.walk else scores).argmax())
                after, reward, over, _, _ = env.step(option)
                steps.append(_Step(observation, option, float(scores[option]), reward))
                observation = after
            self._episodes.append(steps)
        self._steps = [step for each in self._episodes for step in each]
        checked = held_back(practice, network) if memorises and not practice.walk else network
        self.network = network.raised(self._stopping_offset()) if practice.walk else checked
        """The network to deploy."""

    def figures(self) -> dict[str, float]:
        """Return an episode's mean reward, and the share of the decisions in which each action was taken."""
        slots = (self.network.slots(each.observation)[each.option : each.option + 1] for each in self._steps)
        taken = Counter(self._practice.encoder.actions[int(row[ACTION])] for rows in slots for row in rows)
        shares = {f"actions/{name}": count / len(self._steps) for name, count in taken.items()}
        return {"reward": sum(each.reward for each in self._steps) / len(self._episodes), **shares}

    def client(self, description: Description, combination: Combination, settings: Settings, horizon: int) -> Client:
        outcomes, encoder = self._practice.outcomes, self._practice.encoder
        start, listed = (
            outcomes.experience.start(outcomes.action_set),
            description.choice_features[: encoder.choice_size],
        )
        own = combination.StatList == "Features" and description.features
        state_names = description.features if own else [f"state {combination.StatList}"] * encoder.state_size
        choice_names = [
            *(f"choice's {each}" for each in listed),
            *["site's text"] * (encoder.choice_size - len(listed)),
        ]
        return Client(
            task=description.name,
            combination=combination,
            settings=settings,
            actions=encoder.actions,
            starts=(start,) if start else (),
            horizon=horizon,
            features=description.features,
            state=encoder.state.fitted,
            network=self.network,
            prior=self._prior(),
            choice_features=description.choice_features,
            choice_inputs=encoder.arrays,
            importance=self._importance(state_names, choice_names),
        )

    def _prior(self) -> Prior:
        """Return the survey's tables, calibrated to the network's scores."""
        outcomes = self._practice.outcomes
        # The network would seem surer of a new program than it can be, if judged by what it has learned by heart.
        trusted = outcomes.held_out | ~outcomes.scarce[outcomes.actions] | (not outcomes.held_out.any())
        scores = recorded_scores(outcomes, self.network)
        return outcomes.prior.calibrated(outcomes.actions, outcomes.listed, scores, outcomes.effects, trusted)

    def _importance(self, state_names: Sequence[str], choice_names: Sequence[str]) -> dict[str, float]:
        """Return the share of the decisions that change when each input is shuffled. Inputs of one name go together."""
        network, rng = self.network, np.random.default_rng(0)
        seen = np.array([each.observation for each in self._steps])
        seen[:, -1] = not self._practice.outcomes.action_set.searches
        decided, listed = network.masked(seen).argmax(axis=1), network.slots(seen)[..., LISTED] > 0
        found = {}
        for name in dict.fromkeys([*state_names, *choice_names]):
            changed = seen.copy()
            in_state, in_slot = (np.flatnonzero(np.array(each, str) == name) for each in (state_names, choice_names))
            changed[:, in_state] = rng.permutation(seen[:, in_state])
            slots = network.slots(changed)  # This is a view.
            rows = slots[listed]
            rows[:, INPUTS + in_slot] = rng.permutation(rows[:, INPUTS + in_slot])
            slots[listed] = rows
            found[name] = round(float((network.masked(changed).argmax(axis=1) != decided).mean()), 4)
        return {name: found[name] for name in sorted(found, key=lambda name: -found[name]) if found[name]}

    def _stopping_offset(self) -> float:
        """Return what to add to every score so that walks end where they earn most, or else never early."""

        def earned(offset: float) -> float:
            stops = (next((at for at, s in enumerate(each) if s.score + offset <= 0), None) for each in self._episodes)
            return sum(step.reward for each, stop in zip(self._episodes, stops, strict=True) for step in each[:stop])

        scores = np.array([each.score for each in self._steps])
        never = max(1 + 2 * float(np.ptp(scores)) - float(scores.min()), 0)
        best = max([0.0, *-np.quantile(scores, np.linspace(0.02, 0.98, 25))], key=earned)
        return float(best) if earned(best) > earned(never) + STOPPING_MARGIN * abs(earned(never)) else never

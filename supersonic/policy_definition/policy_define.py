"""The search space: which states, rewards, algorithms and action sets are combined."""

import math
import os
from collections.abc import Mapping, Sequence
from itertools import product
from typing import Any

from supersonic.learning.components import Component, Components, name_of
from supersonic.learning.states.base import DEFAULT_BERT
from supersonic.policy_definition import programs
from supersonic.policy_definition.folds import Fold, folds
from supersonic.protocol.errors import BadInput, choose
from supersonic.protocol.values import COSTS, DEFAULT_ACTIONS
from supersonic.storage import limits
from supersonic.storage.request import SPACE_KEYS, Combination

DEFAULT_STATES = ("Features", "Actionhistory", "Word2vec")
DEFAULT_REWARDS = ("relative_measure", "tanh")
DEFAULT_ALGORITHMS = ("PPO", "DQN", "Regression")


class SuperOptimizer:
    """A search space: the states, rewards, algorithms and action sets whose combinations a search tries.

    A component is a name, in any letter case, or your own function or `Algorithm` subclass.

    `datapath` is a folder of training programs, for a search that is given none. `weights` are those of the `weight`
    reward, by "time", "memory" and "size". `bert_model` is a model's name or folder.
    """

    def __init__(
        self,
        StateFunctions: Sequence[Component] = DEFAULT_STATES,
        RewardFunctions: Sequence[Component] = DEFAULT_REWARDS,
        RLAlgorithms: Sequence[Component] = DEFAULT_ALGORITHMS,
        ActionFunctions: Sequence[str] = (DEFAULT_ACTIONS,),
        datapath: str | os.PathLike[str] | None = None,
        *,
        folds: int = 3,
        weights: Mapping[str, float] | None = None,
        bert_model: str | os.PathLike[str] = DEFAULT_BERT,
    ) -> None:
        given = {
            "state": _listed("state", StateFunctions),
            "reward": _listed("reward", RewardFunctions),
            "algorithm": _listed("algorithm", RLAlgorithms),
        }
        self.StateFunctions, self.RewardFunctions, self.RLAlgorithms = (
            list(dict.fromkeys(name_of(kind, each) for each in components)) for kind, components in given.items()
        )
        self.ActionFunctions = list(dict.fromkeys(_listed("action set", ActionFunctions)))
        if not all(isinstance(each, str) for each in self.ActionFunctions):
            raise BadInput("action sets belong to the task, and are given by name")
        lists = self.StateFunctions, self.RewardFunctions, self.RLAlgorithms, self.ActionFunctions
        if (count := math.prod(map(len, lists))) > limits.COMBINATIONS:
            raise BadInput(f"these make {count:,} combinations, and a search may have up to {limits.COMBINATIONS:,}")
        self.components = Components.of(each for components in given.values() for each in components)
        names = [each.__name__ for each in set(self.components.own)]
        if len(set(names)) < len(names):
            raise BadInput(f"two of your components have the same name, among {', '.join(sorted(names))}")
        if not isinstance(folds, int) or folds < 2:
            raise BadInput(f"folds must be a whole number, 2 or more, not {folds!r}")
        self.datapath = os.fspath(datapath) if datapath else None
        self.folds = folds
        self.weights = _weights(weights)
        self.bert_model = os.fspath(bert_model)

    def PolicyDefined(self) -> tuple[list[dict[str, str]], int]:
        """Return every combination, and how many there are."""
        lists = self.StateFunctions, self.ActionFunctions, self.RewardFunctions, self.RLAlgorithms
        combinations = [Combination(*each)._asdict() for each in product(*lists)]
        return combinations, len(combinations)

    def cross_valid(self) -> list[Fold]:
        """Return the folds of the files in `datapath`, each a pair of training and validation programs."""
        if not self.datapath:
            raise BadInput("cross_valid() needs a datapath: the folder of programs to divide")
        return folds(programs.find([self.datapath]), self.folds)

    def __repr__(self) -> str:
        arguments = ", ".join(f"{name}={getattr(self, name)!r}" for name in SPACE_KEYS.values())
        return f"SuperOptimizer({arguments})"


def _listed(kind: str, given: Any) -> list[Any]:
    items = list(given) if isinstance(given, list | tuple) else [given]
    if not items:
        raise BadInput(f"the list of {kind}s is empty: a search needs at least one {kind}")
    return items


def _weights(given: Mapping[str, float] | None) -> dict[str, float]:
    if given is None:
        return dict.fromkeys(COSTS, 1.0)
    valid = isinstance(given, Mapping) and all(
        isinstance(each, int | float) and 0 <= each < math.inf for each in given.values()
    )
    if not (valid and any(given.values())):
        raise BadInput(f"weights give {', '.join(COSTS)} numbers, none negative and not all zero; not {given!r}")
    return {choose("weight", name, COSTS): float(value) for name, value in given.items()}

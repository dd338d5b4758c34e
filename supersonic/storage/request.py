"""What a user asked a run to do, as run.json holds it. Making a request checks its arguments."""

import math
import re
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field
from typing import Any, NamedTuple, Self, TypeVar

from supersonic.protocol import BadInput
from supersonic.protocol.connection import TaskSpec

Settings = TypeVar("Settings")
Duration = str | float | None
_UNITS = {"": 1, "s": 1, "m": 60, "h": 3600}
SPACE_KEYS = {
    "states": "StateFunctions",
    "rewards": "RewardFunctions",
    "algorithms": "RLAlgorithms",
    "actions": "ActionFunctions",
    "datapath": "datapath",
    "folds": "folds",
    "weights": "weights",
    "bert_model": "bert_model",
}
"""Each field of a `SearchSpace`, and its name in `SuperOptimizer` and in run.json."""


def seconds(budget: Duration) -> float:
    """Read `90s`, `10m`, `2h` or a number of seconds. `None` is no limit."""
    if budget is None:
        return math.inf
    match = re.fullmatch(r"(-?\d+\.?\d*|\.\d+) *([smh]?)", str(budget).strip().lower())
    if not match:
        raise BadInput(f"the budget '{budget}' is not a time such as 90s, 10m or 2h")
    if float(match[1]) <= 0:
        raise BadInput(f"the budget must be more than zero, not {budget}")
    return float(match[1]) * _UNITS[match[2]]


def check_counts(**counts: int | None) -> None:
    """Refuse any count that is given and is not a positive whole number. A seed and `evals` may be 0."""
    for name, value in counts.items():
        least = 0 if name in ("seed", "evals") else 1
        if value is not None and not (isinstance(value, int) and value >= least):
            raise BadInput(f"--{name.replace('_', '-')} must be a whole number, at least {least}, not {value!r}")


def take_fields(kind: type[Settings], keywords: dict[str, Any]) -> Settings:
    """Make a dataclass from the keywords that name its fields, and remove those. `None` asks for the default."""
    given = {name: keywords.pop(name, None) for name in kind.__annotations__}
    return kind(**{name: value for name, value in given.items() if value is not None})


class Combination(NamedTuple):
    """One state, action set, reward and algorithm, by name. The fields are spelt as in the original artifact."""

    StatList: str
    ActList: str
    RewList: str
    AlgList: str

    def __str__(self) -> str:
        return " ".join(self)


@dataclass(frozen=True)
class SearchSpace:
    """The names of the components that a search combines. A `SuperOptimizer` has checked them."""

    states: Sequence[str]
    rewards: Sequence[str]
    algorithms: Sequence[str]
    actions: Sequence[str]
    datapath: str | None
    folds: int
    weights: Mapping[str, float]
    bert_model: str

    @classmethod
    def from_json(cls, data: Mapping[str, Any]) -> Self:
        return cls(**{name: data[key] for name, key in SPACE_KEYS.items()})

    def to_json(self) -> dict[str, Any]:
        return {key: getattr(self, name) for name, key in SPACE_KEYS.items()}


@dataclass(frozen=True)
class Effort:
    """How large a search is, and how it picks its trials."""

    trials: int | None = None
    strategy: str = "rl"
    survey: int = 4000
    training: int | None = None
    """How many programs the survey covers. The default depends on its size."""
    validation: int | None = None
    steps: int | None = None
    """The defaults of these two depend on what the survey finds."""
    evals: int | None = None
    """The default depends on the action sets, and is lower for a trial than for a deploy."""
    seed: int = 0

    def __post_init__(self) -> None:
        check_counts(**{name: value for name, value in vars(self).items() if name != "strategy"})


@dataclass(frozen=True, kw_only=True)
class MethodChoice:
    """What searches each program of a deploy."""

    method: str = "client"
    client: Mapping[str, Any] | None = None
    """The client's `folder`, and in a stored request all that result.json says of it. `None` is the default client."""
    actions: str | None = None
    seed: int = 0


@dataclass(frozen=True, kw_only=True)
class DeployRequest(MethodChoice):
    command: str = "deploy"
    task: TaskSpec
    programs: Sequence[str]
    evals: int | None = None
    budget: Duration = None
    provenance: Mapping[str, Any] = field(default_factory=dict)

    def __post_init__(self) -> None:
        seconds(self.budget)
        check_counts(evals=self.evals, seed=self.seed)

    def to_json(self) -> dict[str, Any]:
        return asdict(self)


@dataclass(frozen=True, kw_only=True)
class SearchRequest:
    command: str
    """It is "search", or "run" if tuning and a deploy follow."""
    task: TaskSpec
    programs: Sequence[str]
    space: SearchSpace
    effort: Effort
    budget: Duration
    test: Sequence[str] = ()
    tune_trials: int | None = None
    start: Sequence[str] = ()
    """The learned start of the client that the search goes on from."""
    seen: Mapping[str, str] = field(default_factory=dict)
    """The programs that this client has seen, by digest."""
    provenance: Mapping[str, Any] = field(default_factory=dict)

    def __post_init__(self) -> None:
        seconds(self.budget)
        check_counts(tune_trials=self.tune_trials)

    def to_json(self) -> dict[str, Any]:
        data = asdict(self) | {"policy": self.space.to_json()}
        del data["space"]
        return data


Request = DeployRequest | SearchRequest


def request_from_json(stored: Mapping[str, Any]) -> Request:
    data = {**stored, "task": TaskSpec(**stored["task"])}
    del data["format"]
    if data["command"] == "deploy":
        return DeployRequest(**data)
    data |= {"space": SearchSpace.from_json(data.pop("policy")), "effort": Effort(**data["effort"])}
    return SearchRequest(**data)


@dataclass(frozen=True)
class TuneRequest:
    """One `tune` command. It stays in the run's journal until it is done, so that it can be resumed."""

    trials: int | None
    budget: Duration = None
    seed: int = 0
    round: int = 0
    """0 for the tuning that is part of `run`, and then one more for each `tune`."""

    def __post_init__(self) -> None:
        seconds(self.budget)
        check_counts(trials=self.trials, seed=self.seed)

"""These frozen dataclasses mirror the messages of task.proto, field for field. The .proto documents the fields."""

import math
from collections.abc import Iterable, Mapping
from dataclasses import KW_ONLY, dataclass, field

from supersonic.protocol.errors import choose

OUTCOMES = ("ok", "invalid", "wrong-output", "crash", "timeout", "memory")
CHECKS = ("proved", "tested", "unchecked")
COSTS = ("time", "memory", "size")
MOST_CHOICES = 200_000
DEFAULT_ACTIONS = "init"
WHOLE = ("",)
"""As `Choice.touches`, this says that a choice bears on all the others, as a plain action does."""
FOLDERS = "/"
"""Listed in `Description.suffixes`, this says that a folder which the user names is one program."""


@dataclass(frozen=True)
class Program:
    name: str
    path: str = ""
    content: bytes = b""
    project: str = ""
    split: str = ""
    digest: str = ""
    part: str = ""
    out: str = ""


@dataclass(frozen=True)
class ActionSet:
    name: str
    actions: tuple[str, ...]
    _: KW_ONLY
    walk: int = 0
    searches: bool = False
    looks: int = 0
    finishing: str = ""
    additive: bool = False

    def __post_init__(self) -> None:
        if not self.actions or len(set(self.actions)) != len(self.actions):
            raise ValueError(f"action set '{self.name}' needs at least one action, and no name twice")


@dataclass(frozen=True)
class Description:
    name: str
    metric: str
    action_sets: tuple[ActionSet, ...]
    toolchain: str = ""
    features: tuple[str, ...] = ()
    suffixes: tuple[str, ...] = ()
    benchmarks: tuple[Program, ...] = ()
    higher_is_better: bool = False
    timed: bool = False
    client: str = ""
    target: str = ""
    usage: str = ""
    withdrawn: Mapping[str, str] = field(default_factory=dict)
    choice_features: tuple[str, ...] = ()
    code: str = ""
    inputs: str = ""

    def action_set(self, name: str) -> ActionSet:
        """Return the action set of this name. `DEFAULT_ACTIONS` stands for the first."""
        sets = {DEFAULT_ACTIONS: self.action_sets[0]} | {each.name: each for each in self.action_sets}
        return sets[choose("action set", name, sets)]

    @property
    def exact(self) -> bool:
        """Whether an export must reproduce the value that the search measured.

        It need not if the task is timed, or if its actions are searches, which may be guided by an estimated time.
        """
        return not (self.timed or self.action_sets[0].searches)

    @property
    def fingerprints(self) -> tuple[str, ...]:
        """Those of `code` and `inputs` that are given. A result holds only while they stay the same."""
        return tuple(filter(None, (self.code, self.inputs)))

    def ratio(self, baseline: float, value: float) -> float:
        """Return how many times better than the baseline a value is, whether higher or lower is better."""
        return value / baseline if self.higher_is_better else baseline / value


@dataclass(frozen=True)
class Candidate:
    plan: str
    _: KW_ONLY
    seed: int = 0


@dataclass(frozen=True)
class Observation:
    text: str
    features: tuple[float, ...] = ()

    def fault(self, description: Description) -> str:
        """Say how this observation breaks the contract in task.proto, or return "" if it does not."""
        if (named := len(description.features)) and len(self.features) != named:
            return f"an observation has {len(self.features)} features, and the description names {named}"
        return (
            "" if all(map(math.isfinite, self.features)) else "a feature of an observation is infinite or not a number"
        )


@dataclass(frozen=True)
class Measurement:
    value: float = 0.0
    outcome: str = "ok"
    costs: Mapping[str, float] = field(default_factory=dict)
    message: str = ""
    sites: Mapping[str, float] = field(default_factory=dict)

    def __post_init__(self) -> None:
        if self.outcome not in OUTCOMES:
            raise ValueError(f"outcome '{self.outcome}' is none of {', '.join(OUTCOMES)}")
        if self.ok and not all(0 < each < math.inf for each in (self.value, *self.costs.values())):
            raise ValueError(f"measurements must be positive and finite: {self.value}, {dict(self.costs)}")

    @property
    def ok(self) -> bool:
        return self.outcome == "ok"


@dataclass(frozen=True)
class Part:
    name: str
    digest: str
    weight: float = 1.0
    baseline: float = 0.0


@dataclass(frozen=True)
class Opened:
    digest: str
    baseline_name: str
    baseline: Measurement
    starts: tuple[Candidate, ...]
    observation: Observation
    parts: tuple[Part, ...] = ()
    collection: bool = False
    skipped: Mapping[str, str] = field(default_factory=dict)
    start: Measurement | None = None
    client: str = ""
    evaluation_seconds: float = 0.0
    export_seconds: float = 0.0

    def __post_init__(self) -> None:
        if not (self.digest and self.starts and self.baseline.ok):
            raise ValueError("an opened program needs a digest, a measured baseline and a start candidate")


@dataclass(frozen=True)
class Choice:
    action: str
    site: str = ""
    features: tuple[float, ...] = ()
    text: str = ""
    touches: tuple[str, ...] = ()
    conflicts: tuple[str, ...] = ()

    @property
    def key(self) -> tuple[str, str]:
        return self.action, self.site


def compatible(choices: Iterable[Choice]) -> list[Choice]:
    """Take the choices in order, but for any that shares a site with one that is taken, or conflicts with one."""
    taken: dict[str, Choice] = {}
    barred: set[str] = set()
    for each in choices:
        if each.site not in barred and taken.keys().isdisjoint(each.conflicts):
            taken[each.site] = each
            barred.update((each.site, *each.conflicts))
    return list(taken.values())


@dataclass(frozen=True)
class Position:
    candidate: Candidate
    mask: tuple[bool, ...]
    observation: Observation | None = None
    choices: tuple[Choice, ...] = ()

    def fault(self, description: Description, action_set: ActionSet) -> str:
        """Say how this position breaks the contract in task.proto, or return "" if it does not."""
        if len(self.choices) > MOST_CHOICES:
            return f"a position has {len(self.choices):,} choices, and may have up to {MOST_CHOICES:,}"
        if len(self.mask) != len(action_set.actions):
            return f"the mask has {len(self.mask)} entries for {len(action_set.actions)} actions"
        actions, wanted, seen = set(action_set.actions), len(description.choice_features), set()
        for choice in self.choices:
            if choice.action not in actions:
                fault = f"names no action of '{action_set.name}'"
            elif choice.key in seen:
                fault = "is listed twice"
            elif len(choice.features) != wanted:
                fault = f"has {len(choice.features)} features, and the description names {wanted}"
            elif not all(map(math.isfinite, choice.features)):
                fault = "has a feature that is infinite or not a number"
            else:
                seen.add(choice.key)
                continue
            return f"the choice '{choice.action}' at '{choice.site}' {fault}"
        return self.observation.fault(description) if self.observation else ""


@dataclass(frozen=True)
class Artifact:
    name: str
    file: str
    content: bytes


@dataclass(frozen=True)
class Exported:
    measurement: Measurement
    check: str = "unchecked"
    artifacts: tuple[Artifact, ...] = ()
    interval: tuple[float, ...] = ()
    baseline: Measurement | None = None
    figures: Mapping[str, float] = field(default_factory=dict)
    refused: Mapping[str, str] = field(default_factory=dict)
    tested: tuple[str, ...] = ()
    changes: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        if self.check not in CHECKS:
            raise ValueError(f"check '{self.check}' is none of {', '.join(CHECKS)}")


@dataclass(frozen=True)
class DescribeRequest:
    """`Describe` takes no arguments."""


@dataclass(frozen=True)
class ApplyRequest:
    program: Program
    candidate: Candidate
    action_set: str
    actions: tuple[str, ...]
    sites: tuple[str, ...] = ()
    candidate_only: bool = False


@dataclass(frozen=True)
class CandidateRequest:
    program: Program
    candidate: Candidate | None
    provisional: bool = False

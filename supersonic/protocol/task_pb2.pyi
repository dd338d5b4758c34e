from google.protobuf.internal import containers as _containers
from google.protobuf import descriptor as _descriptor
from google.protobuf import message as _message
from collections.abc import Iterable as _Iterable, Mapping as _Mapping
from typing import ClassVar as _ClassVar, Optional as _Optional, Union as _Union

DESCRIPTOR: _descriptor.FileDescriptor

class DescribeRequest(_message.Message):
    __slots__ = ()
    def __init__(self) -> None: ...

class Description(_message.Message):
    __slots__ = ("name", "metric", "action_sets", "toolchain", "features", "suffixes", "benchmarks", "higher_is_better", "timed", "client", "target", "usage", "withdrawn", "choice_features", "code", "inputs")
    class WithdrawnEntry(_message.Message):
        __slots__ = ("key", "value")
        KEY_FIELD_NUMBER: _ClassVar[int]
        VALUE_FIELD_NUMBER: _ClassVar[int]
        key: str
        value: str
        def __init__(self, key: _Optional[str] = ..., value: _Optional[str] = ...) -> None: ...
    NAME_FIELD_NUMBER: _ClassVar[int]
    METRIC_FIELD_NUMBER: _ClassVar[int]
    ACTION_SETS_FIELD_NUMBER: _ClassVar[int]
    TOOLCHAIN_FIELD_NUMBER: _ClassVar[int]
    FEATURES_FIELD_NUMBER: _ClassVar[int]
    SUFFIXES_FIELD_NUMBER: _ClassVar[int]
    BENCHMARKS_FIELD_NUMBER: _ClassVar[int]
    HIGHER_IS_BETTER_FIELD_NUMBER: _ClassVar[int]
    TIMED_FIELD_NUMBER: _ClassVar[int]
    CLIENT_FIELD_NUMBER: _ClassVar[int]
    TARGET_FIELD_NUMBER: _ClassVar[int]
    USAGE_FIELD_NUMBER: _ClassVar[int]
    WITHDRAWN_FIELD_NUMBER: _ClassVar[int]
    CHOICE_FEATURES_FIELD_NUMBER: _ClassVar[int]
    CODE_FIELD_NUMBER: _ClassVar[int]
    INPUTS_FIELD_NUMBER: _ClassVar[int]
    name: str
    metric: str
    action_sets: _containers.RepeatedCompositeFieldContainer[ActionSet]
    toolchain: str
    features: _containers.RepeatedScalarFieldContainer[str]
    suffixes: _containers.RepeatedScalarFieldContainer[str]
    benchmarks: _containers.RepeatedCompositeFieldContainer[Program]
    higher_is_better: bool
    timed: bool
    client: str
    target: str
    usage: str
    withdrawn: _containers.ScalarMap[str, str]
    choice_features: _containers.RepeatedScalarFieldContainer[str]
    code: str
    inputs: str
    def __init__(self, name: _Optional[str] = ..., metric: _Optional[str] = ..., action_sets: _Optional[_Iterable[_Union[ActionSet, _Mapping]]] = ..., toolchain: _Optional[str] = ..., features: _Optional[_Iterable[str]] = ..., suffixes: _Optional[_Iterable[str]] = ..., benchmarks: _Optional[_Iterable[_Union[Program, _Mapping]]] = ..., higher_is_better: _Optional[bool] = ..., timed: _Optional[bool] = ..., client: _Optional[str] = ..., target: _Optional[str] = ..., usage: _Optional[str] = ..., withdrawn: _Optional[_Mapping[str, str]] = ..., choice_features: _Optional[_Iterable[str]] = ..., code: _Optional[str] = ..., inputs: _Optional[str] = ...) -> None: ...

class ActionSet(_message.Message):
    __slots__ = ("name", "actions", "walk", "searches", "looks", "finishing", "additive")
    NAME_FIELD_NUMBER: _ClassVar[int]
    ACTIONS_FIELD_NUMBER: _ClassVar[int]
    WALK_FIELD_NUMBER: _ClassVar[int]
    SEARCHES_FIELD_NUMBER: _ClassVar[int]
    LOOKS_FIELD_NUMBER: _ClassVar[int]
    FINISHING_FIELD_NUMBER: _ClassVar[int]
    ADDITIVE_FIELD_NUMBER: _ClassVar[int]
    name: str
    actions: _containers.RepeatedScalarFieldContainer[str]
    walk: int
    searches: bool
    looks: int
    finishing: str
    additive: bool
    def __init__(self, name: _Optional[str] = ..., actions: _Optional[_Iterable[str]] = ..., walk: _Optional[int] = ..., searches: _Optional[bool] = ..., looks: _Optional[int] = ..., finishing: _Optional[str] = ..., additive: _Optional[bool] = ...) -> None: ...

class Program(_message.Message):
    __slots__ = ("name", "path", "content", "project", "split", "digest", "part", "out")
    NAME_FIELD_NUMBER: _ClassVar[int]
    PATH_FIELD_NUMBER: _ClassVar[int]
    CONTENT_FIELD_NUMBER: _ClassVar[int]
    PROJECT_FIELD_NUMBER: _ClassVar[int]
    SPLIT_FIELD_NUMBER: _ClassVar[int]
    DIGEST_FIELD_NUMBER: _ClassVar[int]
    PART_FIELD_NUMBER: _ClassVar[int]
    OUT_FIELD_NUMBER: _ClassVar[int]
    name: str
    path: str
    content: bytes
    project: str
    split: str
    digest: str
    part: str
    out: str
    def __init__(self, name: _Optional[str] = ..., path: _Optional[str] = ..., content: _Optional[bytes] = ..., project: _Optional[str] = ..., split: _Optional[str] = ..., digest: _Optional[str] = ..., part: _Optional[str] = ..., out: _Optional[str] = ...) -> None: ...

class Candidate(_message.Message):
    __slots__ = ("plan", "seed")
    PLAN_FIELD_NUMBER: _ClassVar[int]
    SEED_FIELD_NUMBER: _ClassVar[int]
    plan: str
    seed: int
    def __init__(self, plan: _Optional[str] = ..., seed: _Optional[int] = ...) -> None: ...

class Observation(_message.Message):
    __slots__ = ("text", "features")
    TEXT_FIELD_NUMBER: _ClassVar[int]
    FEATURES_FIELD_NUMBER: _ClassVar[int]
    text: str
    features: _containers.RepeatedScalarFieldContainer[float]
    def __init__(self, text: _Optional[str] = ..., features: _Optional[_Iterable[float]] = ...) -> None: ...

class Opened(_message.Message):
    __slots__ = ("digest", "baseline_name", "baseline", "starts", "observation", "parts", "collection", "skipped", "start", "client", "evaluation_seconds", "export_seconds")
    class SkippedEntry(_message.Message):
        __slots__ = ("key", "value")
        KEY_FIELD_NUMBER: _ClassVar[int]
        VALUE_FIELD_NUMBER: _ClassVar[int]
        key: str
        value: str
        def __init__(self, key: _Optional[str] = ..., value: _Optional[str] = ...) -> None: ...
    DIGEST_FIELD_NUMBER: _ClassVar[int]
    BASELINE_NAME_FIELD_NUMBER: _ClassVar[int]
    BASELINE_FIELD_NUMBER: _ClassVar[int]
    STARTS_FIELD_NUMBER: _ClassVar[int]
    OBSERVATION_FIELD_NUMBER: _ClassVar[int]
    PARTS_FIELD_NUMBER: _ClassVar[int]
    COLLECTION_FIELD_NUMBER: _ClassVar[int]
    SKIPPED_FIELD_NUMBER: _ClassVar[int]
    START_FIELD_NUMBER: _ClassVar[int]
    CLIENT_FIELD_NUMBER: _ClassVar[int]
    EVALUATION_SECONDS_FIELD_NUMBER: _ClassVar[int]
    EXPORT_SECONDS_FIELD_NUMBER: _ClassVar[int]
    digest: str
    baseline_name: str
    baseline: Measurement
    starts: _containers.RepeatedCompositeFieldContainer[Candidate]
    observation: Observation
    parts: _containers.RepeatedCompositeFieldContainer[Part]
    collection: bool
    skipped: _containers.ScalarMap[str, str]
    start: Measurement
    client: str
    evaluation_seconds: float
    export_seconds: float
    def __init__(self, digest: _Optional[str] = ..., baseline_name: _Optional[str] = ..., baseline: _Optional[_Union[Measurement, _Mapping]] = ..., starts: _Optional[_Iterable[_Union[Candidate, _Mapping]]] = ..., observation: _Optional[_Union[Observation, _Mapping]] = ..., parts: _Optional[_Iterable[_Union[Part, _Mapping]]] = ..., collection: _Optional[bool] = ..., skipped: _Optional[_Mapping[str, str]] = ..., start: _Optional[_Union[Measurement, _Mapping]] = ..., client: _Optional[str] = ..., evaluation_seconds: _Optional[float] = ..., export_seconds: _Optional[float] = ...) -> None: ...

class Part(_message.Message):
    __slots__ = ("name", "digest", "weight", "baseline")
    NAME_FIELD_NUMBER: _ClassVar[int]
    DIGEST_FIELD_NUMBER: _ClassVar[int]
    WEIGHT_FIELD_NUMBER: _ClassVar[int]
    BASELINE_FIELD_NUMBER: _ClassVar[int]
    name: str
    digest: str
    weight: float
    baseline: float
    def __init__(self, name: _Optional[str] = ..., digest: _Optional[str] = ..., weight: _Optional[float] = ..., baseline: _Optional[float] = ...) -> None: ...

class ApplyRequest(_message.Message):
    __slots__ = ("program", "candidate", "action_set", "actions", "sites", "candidate_only")
    PROGRAM_FIELD_NUMBER: _ClassVar[int]
    CANDIDATE_FIELD_NUMBER: _ClassVar[int]
    ACTION_SET_FIELD_NUMBER: _ClassVar[int]
    ACTIONS_FIELD_NUMBER: _ClassVar[int]
    SITES_FIELD_NUMBER: _ClassVar[int]
    CANDIDATE_ONLY_FIELD_NUMBER: _ClassVar[int]
    program: Program
    candidate: Candidate
    action_set: str
    actions: _containers.RepeatedScalarFieldContainer[str]
    sites: _containers.RepeatedScalarFieldContainer[str]
    candidate_only: bool
    def __init__(self, program: _Optional[_Union[Program, _Mapping]] = ..., candidate: _Optional[_Union[Candidate, _Mapping]] = ..., action_set: _Optional[str] = ..., actions: _Optional[_Iterable[str]] = ..., sites: _Optional[_Iterable[str]] = ..., candidate_only: _Optional[bool] = ...) -> None: ...

class Choice(_message.Message):
    __slots__ = ("action", "site", "features", "text", "touches", "conflicts")
    ACTION_FIELD_NUMBER: _ClassVar[int]
    SITE_FIELD_NUMBER: _ClassVar[int]
    FEATURES_FIELD_NUMBER: _ClassVar[int]
    TEXT_FIELD_NUMBER: _ClassVar[int]
    TOUCHES_FIELD_NUMBER: _ClassVar[int]
    CONFLICTS_FIELD_NUMBER: _ClassVar[int]
    action: str
    site: str
    features: _containers.RepeatedScalarFieldContainer[float]
    text: str
    touches: _containers.RepeatedScalarFieldContainer[str]
    conflicts: _containers.RepeatedScalarFieldContainer[str]
    def __init__(self, action: _Optional[str] = ..., site: _Optional[str] = ..., features: _Optional[_Iterable[float]] = ..., text: _Optional[str] = ..., touches: _Optional[_Iterable[str]] = ..., conflicts: _Optional[_Iterable[str]] = ...) -> None: ...

class Position(_message.Message):
    __slots__ = ("candidate", "mask", "observation", "choices")
    CANDIDATE_FIELD_NUMBER: _ClassVar[int]
    MASK_FIELD_NUMBER: _ClassVar[int]
    OBSERVATION_FIELD_NUMBER: _ClassVar[int]
    CHOICES_FIELD_NUMBER: _ClassVar[int]
    candidate: Candidate
    mask: _containers.RepeatedScalarFieldContainer[bool]
    observation: Observation
    choices: _containers.RepeatedCompositeFieldContainer[Choice]
    def __init__(self, candidate: _Optional[_Union[Candidate, _Mapping]] = ..., mask: _Optional[_Iterable[bool]] = ..., observation: _Optional[_Union[Observation, _Mapping]] = ..., choices: _Optional[_Iterable[_Union[Choice, _Mapping]]] = ...) -> None: ...

class CandidateRequest(_message.Message):
    __slots__ = ("program", "candidate", "provisional")
    PROGRAM_FIELD_NUMBER: _ClassVar[int]
    CANDIDATE_FIELD_NUMBER: _ClassVar[int]
    PROVISIONAL_FIELD_NUMBER: _ClassVar[int]
    program: Program
    candidate: Candidate
    provisional: bool
    def __init__(self, program: _Optional[_Union[Program, _Mapping]] = ..., candidate: _Optional[_Union[Candidate, _Mapping]] = ..., provisional: _Optional[bool] = ...) -> None: ...

class Measurement(_message.Message):
    __slots__ = ("value", "outcome", "costs", "message", "sites")
    class CostsEntry(_message.Message):
        __slots__ = ("key", "value")
        KEY_FIELD_NUMBER: _ClassVar[int]
        VALUE_FIELD_NUMBER: _ClassVar[int]
        key: str
        value: float
        def __init__(self, key: _Optional[str] = ..., value: _Optional[float] = ...) -> None: ...
    class SitesEntry(_message.Message):
        __slots__ = ("key", "value")
        KEY_FIELD_NUMBER: _ClassVar[int]
        VALUE_FIELD_NUMBER: _ClassVar[int]
        key: str
        value: float
        def __init__(self, key: _Optional[str] = ..., value: _Optional[float] = ...) -> None: ...
    VALUE_FIELD_NUMBER: _ClassVar[int]
    OUTCOME_FIELD_NUMBER: _ClassVar[int]
    COSTS_FIELD_NUMBER: _ClassVar[int]
    MESSAGE_FIELD_NUMBER: _ClassVar[int]
    SITES_FIELD_NUMBER: _ClassVar[int]
    value: float
    outcome: str
    costs: _containers.ScalarMap[str, float]
    message: str
    sites: _containers.ScalarMap[str, float]
    def __init__(self, value: _Optional[float] = ..., outcome: _Optional[str] = ..., costs: _Optional[_Mapping[str, float]] = ..., message: _Optional[str] = ..., sites: _Optional[_Mapping[str, float]] = ...) -> None: ...

class Artifact(_message.Message):
    __slots__ = ("name", "file", "content")
    NAME_FIELD_NUMBER: _ClassVar[int]
    FILE_FIELD_NUMBER: _ClassVar[int]
    CONTENT_FIELD_NUMBER: _ClassVar[int]
    name: str
    file: str
    content: bytes
    def __init__(self, name: _Optional[str] = ..., file: _Optional[str] = ..., content: _Optional[bytes] = ...) -> None: ...

class Exported(_message.Message):
    __slots__ = ("measurement", "check", "artifacts", "interval", "baseline", "figures", "refused", "tested", "changes")
    class FiguresEntry(_message.Message):
        __slots__ = ("key", "value")
        KEY_FIELD_NUMBER: _ClassVar[int]
        VALUE_FIELD_NUMBER: _ClassVar[int]
        key: str
        value: float
        def __init__(self, key: _Optional[str] = ..., value: _Optional[float] = ...) -> None: ...
    class RefusedEntry(_message.Message):
        __slots__ = ("key", "value")
        KEY_FIELD_NUMBER: _ClassVar[int]
        VALUE_FIELD_NUMBER: _ClassVar[int]
        key: str
        value: str
        def __init__(self, key: _Optional[str] = ..., value: _Optional[str] = ...) -> None: ...
    MEASUREMENT_FIELD_NUMBER: _ClassVar[int]
    CHECK_FIELD_NUMBER: _ClassVar[int]
    ARTIFACTS_FIELD_NUMBER: _ClassVar[int]
    INTERVAL_FIELD_NUMBER: _ClassVar[int]
    BASELINE_FIELD_NUMBER: _ClassVar[int]
    FIGURES_FIELD_NUMBER: _ClassVar[int]
    REFUSED_FIELD_NUMBER: _ClassVar[int]
    TESTED_FIELD_NUMBER: _ClassVar[int]
    CHANGES_FIELD_NUMBER: _ClassVar[int]
    measurement: Measurement
    check: str
    artifacts: _containers.RepeatedCompositeFieldContainer[Artifact]
    interval: _containers.RepeatedScalarFieldContainer[float]
    baseline: Measurement
    figures: _containers.ScalarMap[str, float]
    refused: _containers.ScalarMap[str, str]
    tested: _containers.RepeatedScalarFieldContainer[str]
    changes: _containers.RepeatedScalarFieldContainer[str]
    def __init__(self, measurement: _Optional[_Union[Measurement, _Mapping]] = ..., check: _Optional[str] = ..., artifacts: _Optional[_Iterable[_Union[Artifact, _Mapping]]] = ..., interval: _Optional[_Iterable[float]] = ..., baseline: _Optional[_Union[Measurement, _Mapping]] = ..., figures: _Optional[_Mapping[str, float]] = ..., refused: _Optional[_Mapping[str, str]] = ..., tested: _Optional[_Iterable[str]] = ..., changes: _Optional[_Iterable[str]] = ...) -> None: ...

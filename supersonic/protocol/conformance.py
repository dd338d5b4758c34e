"""These checks test a task against the contract in task.proto, through the same calls that a search makes."""

import functools
import math
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from dataclasses import dataclass, replace
from pathlib import PurePosixPath
from typing import Any

import grpc
from grpc_health.v1 import health_pb2, health_pb2_grpc

from supersonic.protocol import access, wire
from supersonic.protocol.connection import Connection
from supersonic.protocol.errors import BadInput, SuperSonicError
from supersonic.protocol.values import (
    COSTS,
    ActionSet,
    Candidate,
    Exported,
    Measurement,
    Observation,
    Position,
    Program,
)

STEPS = 3
"""How many actions of each set are applied and measured."""
SITES = 20
"""How many choices are tried, at most, to find one that changes the candidate."""
SPLITS = ("", "training", "validation", "test")


@dataclass(frozen=True)
class Check:
    """A check's result has its name, whether it passed and, if not, why."""

    name: str
    ok: bool
    message: str = ""


class _CheckFailed(Exception):
    """The task breaks the contract. The message says how."""


def _require(condition: object, message: str) -> None:
    if not condition:
        raise _CheckFailed(message)


def _run_check(name: str, check: Callable[[], object]) -> Check:
    try:
        check()
    except (_CheckFailed, SuperSonicError) as error:
        return Check(name, False, str(error))
    return Check(name, True)


def checks(connection: Connection, programs: Sequence[Program]) -> Iterator[Check]:
    """Check the service as a whole and then on each program, and yield each result as it is known."""
    yield _run_check("describe", lambda: _check_description(connection))
    yield _run_check("token", lambda: _check_token(connection))
    yield _run_check("health", lambda: _check_health(connection))
    yield _run_check("bad input", lambda: _check_bad_input(connection))
    for program in programs:
        suite = _ProgramChecks(connection, program)
        opening = _run_check(f"{program.name}: open", suite.open)
        yield opening
        if opening.ok:
            for each in suite.description.action_sets:
                yield _run_check(f"{program.name}: apply '{each.name}'", functools.partial(suite.apply, each))
            steps = [suite.measure, suite.threads, suite.export]
            if connection.service:  # A service that was reached by address cannot be restarted.
                steps.append(suite.restart)
            for step in steps:
                yield _run_check(f"{program.name}: {step.__name__}", step)


def _check_description(connection: Connection) -> None:
    description = connection.describe()
    _require(description == connection.describe(), "two calls gave two descriptions")
    _require(description.name and description.metric, "it needs a name and a metric")
    names = [each.name for each in description.action_sets]
    _require(names and all(names) and len(set(names)) == len(names), "it needs action sets, each with its own name")
    for each in description.action_sets:
        _require(description.withdrawn.keys().isdisjoint(each.actions), f"'{each.name}' offers a withdrawn action")
    names = [each.name for each in description.benchmarks]
    _require(len(set(names)) == len(names), "two benchmarks have one name")
    for benchmark in description.benchmarks:
        _require(benchmark.split in SPLITS, f"the split of {benchmark.name} is none of {', '.join(SPLITS[1:])}")


def _check_token(connection: Connection) -> None:
    call: Any = connection.channel().unary_unary(f"/{wire.SERVICE.full_name}/Describe")
    for token in ("", "not-the-token-of-this-service"):
        try:
            call(b"", metadata=access.metadata(token))
        except grpc.RpcError as error:
            _require(error.code() == grpc.StatusCode.UNAUTHENTICATED, "a bad token must give UNAUTHENTICATED")
        else:
            raise _CheckFailed("it answers a call that lacks its token")


def _check_health(connection: Connection) -> None:
    try:
        reply = health_pb2_grpc.HealthStub(connection.channel()).Check(health_pb2.HealthCheckRequest(), timeout=30)
    except grpc.RpcError as error:
        raise _CheckFailed(f"grpc.health.v1.Health/Check gives {error.code().name}") from None
    _require(reply.status == reply.SERVING, "its health is not SERVING")


def _check_bad_input(connection: Connection) -> None:
    try:
        connection.open(Program("no such benchmark"))
    except BadInput:
        return
    except SuperSonicError as error:
        raise _CheckFailed(f"an unknown program must give BadInput (INVALID_ARGUMENT), and not: {error}") from None
    raise _CheckFailed("it opens a program that has no path, no content and no benchmark's name")


class _ProgramChecks:
    """Runs the checks on one program, in order: each uses the candidates that the earlier ones reached.

    The names of `measure`, `threads`, `export` and `restart` are shown to the user.
    """

    def __init__(self, connection: Connection, program: Program) -> None:
        self._connection, self._program, self.description = connection, program, connection.describe()
        self._measured: dict[Candidate, Measurement] = {}

    def open(self) -> None:
        """Open the program. If it has parts, the later checks use the first part, and export the whole."""
        opened = self._connection.open(self._program)
        self._whole, self._baseline = replace(self._program, digest=opened.digest), opened.baseline
        self._program = self._whole
        if opened.parts:
            part = opened.parts[0]
            self._program = replace(self._whole, part=part.name, digest="")
            opened = self._connection.open(self._program)
            _require(opened.digest == part.digest, f"part '{part.name}' opens with another digest than was listed")
        again = self._connection.open(self._program)
        _require((again.digest, again.starts) == (opened.digest, opened.starts), "opening twice gave two answers")
        self._require_same(opened.baseline, again.baseline, "its baseline differs from one opening to the next")
        self._check_observation(opened.observation)
        self._opened, self._candidates = opened, [opened.starts[0]]

    def apply(self, action_set: ActionSet) -> None:
        def position(candidate: Candidate, action: str = "", site: str = "") -> Position:
            actions = [action] if action else []
            reached = self._connection.apply(self._program, candidate, action_set.name, actions, [site])
            fault = reached.fault(self.description, action_set)
            _require(not fault, fault)
            self._check_observation(reached.observation)
            return reached

        here = position(self._opened.starts[0])
        _require(here.candidate == self._opened.starts[0], "applying no action changed the candidate")
        _require(any(here.mask) or here.choices, "every action is masked at the start")
        _require(position(here.candidate, "no such action") == here, "an unknown action must be skipped")
        if sited := [each for each in here.choices if each.site]:
            unknown = position(here.candidate, sited[0].action, "no such site")
            _require(unknown.candidate == here.candidate, "an unknown site must be skipped")
            reached = (position(here.candidate, *each.key).candidate for each in sited[:SITES])
            changed = next((each for each in reached if each != here.candidate), None)
            if changed is None:
                raise _CheckFailed(f"none of the first {SITES} choices changes the candidate: is `apply_at` missing?")
            self._candidates.append(changed)
        for step in range(STEPS):
            actions = dict(zip(action_set.actions, here.mask, strict=True))
            if masked := [name for name, legal in actions.items() if not legal]:
                name = masked[0]
                _require(position(here.candidate, name).candidate == here.candidate, f"masked '{name}' was applied")
            if not (edits := [name for name, legal in actions.items() if legal]):
                return
            name = edits[step * len(edits) // STEPS]
            after = position(here.candidate, name)
            _require(after == position(here.candidate, name), f"applying '{name}' twice over gave two answers")
            _require(after.candidate.plan != here.candidate.plan, f"'{name}' changes nothing, so it should be masked")
            self._candidates.append(after.candidate)
            here = after

    def measure(self) -> None:
        self._measured = {each: self._connection.measure(self._program, each) for each in self._candidates}
        start = self._measured[self._candidates[0]]
        _require(start.ok, f"the first start fails with {start.outcome}: {start.message}")
        for candidate, measurement in reversed(self._measured.items()):
            unknown = ", ".join(measurement.costs.keys() - set(COSTS))
            _require(not unknown, f"costs are {', '.join(COSTS)}, and not {unknown}")
            _require(all(map(math.isfinite, measurement.sites.values())), "a site's part is infinite or not a number")
            if not self.description.timed:  # A second timing would be compared with nothing.
                again = self._connection.measure(self._program, candidate)
                self._require_same(measurement, again, "one plan measures two ways")

    def threads(self) -> None:
        """Check that concurrent calls give the same measurements as sequential ones."""
        with ThreadPoolExecutor(STEPS) as pool:
            again = pool.map(functools.partial(self._connection.measure, self._program), self._measured)
            for one, other in zip(self._measured.values(), again, strict=True):
                self._require_same(one, other, "a plan measures otherwise while other calls run")

    def export(self) -> None:
        baseline, exact = self._checked_export(None).measurement, self.description.exact
        if exact:
            self._require_same(self._baseline, baseline, "the exported baseline is not the opened one")
        if self._whole.digest != self._opened.digest:  # It has parts. The empty plan gives each its first start.
            self._checked_export(Candidate("{}"))
            return
        if working := [each for each, measurement in self._measured.items() if measurement.ok]:
            candidate = working[-1]
            measured, exported = self._measured[candidate], self._checked_export(candidate).measurement
            # An export may be better than was measured: it may tidy the plan, for example by dropping useless edits.
            if exact and self.description.ratio(measured.value, exported.value) < 1:
                self._require_same(measured, exported, "a plan exports worse than it measures")

    def restart(self) -> None:
        """Check that a new service, which has opened nothing, answers as the old one did."""
        with closing(Connection(self._connection.spec)) as fresh:
            if self._measured:
                candidate, measurement = list(self._measured.items())[-1]
                self._require_same(
                    measurement, fresh.measure(self._program, candidate), "a new process measures otherwise"
                )
            _require(fresh.open(self._program).digest == self._opened.digest, "a new process gives another digest")
            _require(fresh.describe() == self.description, "a new process gives another description")

    def _checked_export(self, candidate: Candidate | None) -> Exported:
        exported = self._connection.export(self._whole, candidate)
        measurement = exported.measurement
        _require(measurement.ok, f"it fails with {measurement.outcome}: {measurement.message}")
        _require(exported.artifacts, "there is no artifact")
        for file in (PurePosixPath(each.file) for each in exported.artifacts):
            _require(file.parts and not file.is_absolute() and ".." not in file.parts, f"'{file}' leaves its folder")
        _require(len(exported.interval) in (0, 2), "an interval has two bounds")
        _require(exported.interval or not (candidate and self.description.timed), "a timing needs its interval")
        return exported

    def _check_observation(self, observation: Observation | None) -> None:
        if observation:
            given, named = len(observation.features), len(self.description.features)
            _require(given == named, f"an observation has {given} features, and the description names {named}")
            _require(all(map(math.isfinite, observation.features)), "a feature is infinite or not a number")

    def _require_same(self, one: Measurement, other: Measurement, message: str) -> None:
        """Require equal values, or the same failure. Timings vary, so a timed task is exempt."""
        if not self.description.timed:
            shown = [each.value if each.ok else each.outcome for each in (one, other)]
            _require(shown[0] == shown[1], f"{message}: {shown[0]} and {shown[1]}. If values are times, say `timed`.")

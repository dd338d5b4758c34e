"""A connection is the client side of the protocol. It starts the task's service, and restarts it if it dies."""

import os
import re
import shlex
import threading
import time
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import grpc

from supersonic.protocol import access, registry, wire
from supersonic.protocol.errors import BadInput, MachineFault, NothingToTune, SuperSonicError
from supersonic.protocol.process import ServiceProcess
from supersonic.protocol.values import (
    ApplyRequest,
    Candidate,
    CandidateRequest,
    DescribeRequest,
    Description,
    Exported,
    Measurement,
    Opened,
    Position,
    Program,
)
from supersonic.protocol.watchdog import Watchdog

ATTEMPTS = 3
RETRY_PAUSE_SECONDS = 0.1
_SERVICE_LOST = "the service was lost"
_CONNECTION_ERROR = re.compile(
    r"^$|socket|connect|stream|channel|cancel|goaway|broken pipe|end of tcp|sendmsg|recvmsg", re.I
)


@dataclass(frozen=True)
class TaskSpec:
    """A task spec holds all that another process needs to reach the same task."""

    task: str
    settings: Mapping[str, str] = field(default_factory=dict)
    directory: str = field(default_factory=os.getcwd)


def task_spec(task: str, options: Mapping[str, Any]) -> TaskSpec:
    """Read a task's name, file, address or environment id, and turn its options into the text that a service takes."""
    if registry.is_environment(task):
        task, options = registry.ENVIRONMENTS, {**options, "env": task}
    settings = {option.replace("_", "-"): _option_text(value) for option, value in options.items() if value is not None}
    lists = {option.replace("_", "-"): value for option, value in options.items() if isinstance(value, list | tuple)}
    if lists and not (registry.is_address(task) or registry.is_file(task)):
        for each in (each for each in registry.load(task).options if each.name in lists and each.separator != " "):
            settings[each.name] = each.separator.join(map(_option_text, lists[each.name]))
    return TaskSpec(registry.full_name(task), settings)


def _option_text(value: Any) -> str:
    if isinstance(value, list | tuple):
        return shlex.join(map(_option_text, value))
    return os.fspath(value) if isinstance(value, os.PathLike) else str(value)


def _cause(reason: str) -> str:
    """Reduce an error's text to its cause, without the paths and numbers that keep like faults from grouping."""
    return _SERVICE_LOST if _CONNECTION_ERROR.search(reason) else re.sub(r"\S*/\S*|\d{3,}", "...", reason)[:100]


class Connection:
    """Makes the protocol's five calls, and retries those that fail through the machine's fault.

    It is safe to call from several threads.
    """

    def __init__(self, spec: TaskSpec) -> None:
        self._address = access.Address.parse(spec.task) if registry.is_address(spec.task) else None
        if not (self._address or registry.is_file(spec.task)):  # A file runs in the service alone, which reports on it.
            registry.load(spec.task)
        elif self._address and spec.settings:
            raise BadInput(f"the service at {spec.task} is already running, and takes no task options")
        # gRPC's fork handlers abort about one child process in fifty before it can exec, including Ray's processes.
        os.environ.setdefault("GRPC_ENABLE_FORK_SUPPORT", "0")
        self.spec = spec
        self._unjudged: Counter[str] = Counter()
        self.service: ServiceProcess | None = None
        self._channel: grpc.Channel | None = None
        self._authority = os.environ.get(access.AUTHORITY, "")
        self._watchdog = self._address and Watchdog(self._address, self._address.uses_tls(self._authority))
        self._own_token = ""
        self._lock = threading.Lock()
        self._closed = False

    def describe(self) -> Description:
        return self._call("Describe", DescribeRequest())

    def open(self, program: Program) -> Opened:
        return self._call("Open", self._for_service(program))

    def apply(
        self,
        program: Program,
        candidate: Candidate,
        action_set: str,
        actions: Sequence[str],
        sites: Sequence[str] = (),
        candidate_only: bool = False,
    ) -> Position:
        sites = tuple(sites) if any(sites) else ()
        request = ApplyRequest(self._for_service(program), candidate, action_set, tuple(actions), sites, candidate_only)
        return self._call("Apply", request)

    def measure(self, program: Program, candidate: Candidate) -> Measurement:
        return self._call("Measure", CandidateRequest(self._for_service(program), candidate))

    def export(self, program: Program, candidate: Candidate | None, provisional: bool = False) -> Exported:
        return self._call("Export", CandidateRequest(self._for_service(program), candidate, provisional))

    def take_unjudged(self) -> Counter[str]:
        """Return and reset the counts, by cause, of the calls that failed through the machine's fault."""
        with self._lock:
            unjudged, self._unjudged = self._unjudged, Counter()
        return unjudged

    def close(self) -> None:
        """End the service. Calls under way in other threads fail at once."""
        with self._lock:
            self._closed = True
            if self._watchdog:
                self._watchdog.close()
            self._disconnect()

    def _for_service(self, program: Program) -> Program:
        """Return the program in a form that the service can read.

        A service that was reached by address has another working folder, so it needs an absolute path. One on another
        machine needs the file's content.
        """
        if not (self._address and program.path):
            return program
        path = Path(self.spec.directory, program.path)
        if self._address.local:
            return replace(program, path=str(path))
        if path.is_dir():
            raise BadInput(f"{program.name} is a folder, which cannot be sent to a service on another machine")
        return replace(program, path="", content=path.read_bytes())

    def _call(self, method: str, request: Any) -> Any:
        reply_type = wire.SERVICE.methods_by_name[method].output_type.name
        data = wire.encode(request)
        for attempt in range(ATTEMPTS):
            try:
                reply = self._send(method, data, attempt)
            except MachineFault:
                self._count_fault(_SERVICE_LOST)
                raise
            except grpc.RpcError as error:
                reason = error.details() or ""
                if error.code() == grpc.StatusCode.INVALID_ARGUMENT:
                    raise BadInput(reason) from None
                if error.code() == grpc.StatusCode.FAILED_PRECONDITION and method == "Open":
                    raise NothingToTune(reason) from None
                if error.code() == grpc.StatusCode.UNAUTHENTICATED:
                    raise BadInput(f"the service at {self.spec.task} wants its token in {access.TOKEN}") from None
                if error.code() not in (grpc.StatusCode.UNAVAILABLE, grpc.StatusCode.CANCELLED):
                    raise SuperSonicError(f"task '{self.spec.task}' failed in {method}: {reason}") from None
            except BadInput:  # It is a ValueError too, and must not be retried by the next clause.
                raise
            except ValueError as error:  # Another thread closed the channel to restart the service.
                reason = str(error)
            else:
                try:
                    return wire.decode(reply_type, reply)
                except ValueError as error:
                    raise SuperSonicError(f"task '{self.spec.task}' answered {method} badly: {error}") from None
            self._count_fault(_cause(reason))
        raise MachineFault(f"task '{self.spec.task}' failed {ATTEMPTS} times in {method}: {reason}")

    def _send(self, method: str, data: bytes, attempt: int) -> bytes:
        if attempt and self._watchdog:
            self._watchdog.wait_for_service()
            with self._lock:
                # The old channel fails at once until its back-off ends. Other calls may still use it, so it stays open.
                self._channel = None
        if attempt:
            time.sleep(RETRY_PAUSE_SECONDS * attempt)
        call: Any = self.channel().unary_unary(f"/{wire.SERVICE.full_name}/{method}")
        metadata = access.metadata(self._token())
        if self._watchdog:
            return self._watchdog.result(call.future(data, metadata=metadata))
        return call(data, metadata=metadata)

    def _token(self) -> str:
        """Return the service's token. It is read for each call, since a restarted service may have a new one."""
        return self._address.token() if self._address else self._own_token

    def _count_fault(self, cause: str) -> None:
        with self._lock:
            self._unjudged[cause] += 1

    def channel(self) -> grpc.Channel:
        """Return the channel to the service. If the service is our own and is not running, start it first."""
        with self._lock:
            if self._closed:
                raise SuperSonicError(f"the connection to task '{self.spec.task}' is closed")
            if self.service and self.service.ended():
                self._disconnect()
            if self._channel is None:
                address = self._address
                if not address:
                    self.service = ServiceProcess(self.spec.task, self.spec.settings, self.spec.directory)
                    address, self._own_token = access.Address.parse(self.service.address), self.service.token
                options = self._watchdog.channel_options() if self._watchdog else ()
                self._channel = address.channel(self._authority, options)
            return self._channel

    def _disconnect(self) -> None:
        if self._channel:
            self._channel.close()
        if self.service:
            self.service.close()
        self._channel = self.service = None

"""Serves a `Task` over gRPC."""

import functools
import threading
import traceback
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from itertools import islice, zip_longest
from typing import Any

import grpc
from grpc_health.v1 import health, health_pb2, health_pb2_grpc

from supersonic.protocol import fingerprint, wire
from supersonic.protocol.access import Address, TokenInterceptor
from supersonic.protocol.errors import BadInput, MachineFault, NothingToTune
from supersonic.protocol.task import Task
from supersonic.protocol.values import MOST_CHOICES, ApplyRequest, Description, Exported, Measurement, Position

THREADS = 64
DETAILS_LIMIT = 2000  # Error text travels in a header, and gRPC drops calls with headers over 8 KB.


class _Dispatcher:
    """Passes each of the five calls to the task.

    The task is built during the first call, so that a bad setting reaches the caller as bad input.
    """

    def __init__(self, build: Callable[[], Task]) -> None:
        self._build = build
        self._lock = threading.Lock()
        self._built: tuple[Task, Description] | None = None

    def built(self) -> tuple[Task, Description]:
        """Return the task and its description, which is made at once, so that it is of the code that was loaded."""
        with self._lock:
            if self._built is None:
                task = self._build()
                self._built = task, fingerprint.described(task)
        return self._built

    def answer(self, method: str, request: Any) -> Any:
        task, description = self.built()
        match method:
            case "Describe":
                task.forget()
                return description
            case "Open":
                return task.open(request)
            case "Apply":
                return _apply(task, description, request)
            case "Measure":
                return task.measure(request.program, request.candidate)
            case _ if request.provisional:
                artifacts = tuple(task.provisional(request.program, request.candidate))
                return Exported(Measurement(outcome="invalid", message="it was not built afresh"), artifacts=artifacts)
            case _:
                return task.export(request.program, request.candidate)


def _apply(task: Task, description: Description, request: ApplyRequest) -> Position:
    program, candidate = request.program, request.candidate
    action_set = description.action_set(request.action_set)
    columns = {name: column for column, name in enumerate(action_set.actions)}
    for action, site in zip_longest(request.actions, request.sites, fillvalue=""):
        if action in columns and site:
            candidate = task.apply_at(program, candidate, action, site)
        elif action in columns and task.mask(program, candidate, action_set)[columns[action]]:
            candidate = task.apply(program, candidate, action)
    if request.candidate_only:
        return Position(candidate, ())
    choices = tuple(islice(task.choices(program, candidate, action_set), MOST_CHOICES + 1))
    if len(choices) > MOST_CHOICES:
        raise BadInput(f"{program.name} has more choices at one position than the limit of {MOST_CHOICES:,}")
    mask = tuple(map(bool, task.mask(program, candidate, action_set)))
    return Position(candidate, mask, task.observe(program, candidate), choices)


def _handle(dispatcher: _Dispatcher, method: Any, data: bytes, context: grpc.ServicerContext) -> bytes:
    """Answer one call, and turn an exception into the status code that task.proto gives it."""
    try:
        return wire.encode(dispatcher.answer(method.name, wire.decode(method.input_type.name, data)))
    except NothingToTune as error:
        code, text = grpc.StatusCode.FAILED_PRECONDITION, str(error)
    except BadInput as error:
        code, text = grpc.StatusCode.INVALID_ARGUMENT, str(error)
    except (MachineFault, OSError) as error:
        code, text = grpc.StatusCode.UNAVAILABLE, str(error)
    except Exception as error:
        frame = traceback.extract_tb(error.__traceback__)[-1]
        code, text = grpc.StatusCode.INTERNAL, f"{error!r} at {frame.filename}:{frame.lineno}"
    context.abort(code, text.encode(errors="replace")[:DETAILS_LIMIT].decode(errors="ignore"))


def serve(
    build: Callable[[], Task], address: Address, token: str, tls: tuple[bytes, bytes] | None = None, lazy: bool = True
) -> tuple[grpc.Server, Address]:
    """Start serving, and return the server and its actual address: port 0 asks for any free port.

    `tls` is a private key and its certificate chain. Unless `lazy`, the task is built before the first call.
    """
    if not (address.local or tls):
        raise BadInput(f"{address.host} is not loopback, so the service needs TLS: give --cert and --key")
    dispatcher = _Dispatcher(build)
    if not lazy:
        dispatcher.built()
    handlers: dict[str, Any] = {
        method.name: grpc.unary_unary_rpc_method_handler(functools.partial(_handle, dispatcher, method))
        for method in wire.SERVICE.methods
    }
    server = grpc.server(
        ThreadPoolExecutor(THREADS),
        handlers=[grpc.method_handlers_generic_handler(wire.SERVICE.full_name, handlers)],
        interceptors=[TokenInterceptor(token)],
        options=(*wire.CHANNEL_OPTIONS, ("grpc.so_reuseport", 0)),  # Else a second service would share the port.
    )
    health_service = health.HealthServicer()
    health_service.set(wire.SERVICE.full_name, health_pb2.HealthCheckResponse.SERVING)
    health_pb2_grpc.add_HealthServicer_to_server(health_service, server)
    try:
        if tls:
            port = server.add_secure_port(str(address), grpc.ssl_server_credentials([tls]))
        else:
            port = server.add_insecure_port(str(address))
    except RuntimeError:
        causes = "it is in use or not this machine's"
        if tls:
            causes += ", or the key does not fit the certificate"
        raise BadInput(f"cannot listen at {address}: {causes}") from None
    server.start()
    return server, address if address.port is None else Address(address.host, port)

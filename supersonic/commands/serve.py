"""For a task's author: serve it, and check it against the contract."""

import contextlib
import os
import secrets
import shutil
import tempfile
from collections.abc import Iterator
from typing import Any

from supersonic.policy_definition.programs import Names, find, listed
from supersonic.protocol import BadInput, access, conformance, registry, server
from supersonic.protocol.access import Address
from supersonic.protocol.connection import Connection, task_spec
from supersonic.protocol.process import private_folder

STOP_SECONDS = 2


@contextlib.contextmanager
def serving(
    task: str, socket: str | None, host: str | None, port: int | None, cert: str | None, key: str | None, **options: Any
) -> Iterator[Address]:
    """Serve in this process, whose temporary folder becomes the service's own."""
    if socket and (host or port is not None):
        raise BadInput("give --socket or --port, not both")
    if port is None and (host or cert or key):
        raise BadInput("--host, --cert and --key need --port")
    if bool(cert) != bool(key):
        raise BadInput("TLS needs both --cert and --key")
    if socket and os.path.lexists(socket):
        raise BadInput(f"{socket} is already there: remove it, or name another socket")
    spec, given = task_spec(task, options), access.given_token()
    tls = (access.pem(key), access.pem(cert)) if cert and key else None
    folder = private_folder("supersonic-", len("task.sock"))
    try:
        wanted = f"unix:{socket or folder / 'task.sock'}" if port is None else f"{host or '127.0.0.1'}:{port}"
        address = Address.parse(wanted)
        if not (address.local or given):
            raise BadInput(f"a service beyond loopback needs a token in {access.TOKEN}, which its callers set too")
        os.environ.pop(access.TOKEN, None)  # The commands that the task runs have no use for it.
        os.environ["TMPDIR"] = tempfile.tempdir = str(folder)
        os.environ.setdefault("GRPC_ENABLE_FORK_SUPPORT", "0")
        kind, token = registry.load(spec.task), given or secrets.token_urlsafe(32)
        running, address = server.serve(lambda: kind(spec.settings), address, token, tls, lazy=False)
        try:
            with contextlib.ExitStack() as stack:
                try:
                    stack.enter_context(address.leaving(token))
                except BadInput as error:
                    if not given:  # Callers can be given the same one, and then need no file.
                        raise BadInput(f"{error}, or set {access.TOKEN} for the service and its callers") from None
                yield address
        finally:
            running.stop(None).wait(STOP_SECONDS)
    finally:
        shutil.rmtree(folder, ignore_errors=True)


def check_task(task: str, programs: Names | None = None, **options: Any) -> list[conformance.Check]:
    """Say what breaks the contract, on some programs or else on the task's first training benchmark."""
    with contextlib.closing(Connection(task_spec(task, options))) as connection:
        description = connection.describe()
        chosen = find(listed(programs), description.suffixes, description.benchmarks)
        chosen = chosen or sorted(description.benchmarks, key=lambda each: each.split == "test")[:1]
        if not chosen:
            raise BadInput(f"task '{description.name}' has no benchmarks: name a program to check it on")
        return list(conformance.checks(connection, chosen))

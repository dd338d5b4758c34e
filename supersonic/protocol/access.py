"""Addresses, tokens and TLS decide how a service is reached and who may call it.

A task runs compilers and other commands, so every caller must present the service's token.
"""

import contextlib
import hashlib
import hmac
import ipaddress
import os
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import grpc
from platformdirs import user_state_path

from supersonic.protocol import wire
from supersonic.protocol.errors import BadInput
from supersonic.protocol.folders import require_writable

TOKEN, AUTHORITY = "SUPERSONIC_TOKEN", "SUPERSONIC_CA"
MIN_TOKEN_LENGTH = 16
PEM_BYTES = 16 << 20
HEALTH_METHOD_PREFIX = "/grpc.health.v1.Health/"
_CLIENT_OPTIONS = (
    ("grpc.enable_http_proxy", 0),
    ("grpc.use_local_subchannel_pool", 1),  # Else a new channel would inherit an old one's reconnect back-off.
)


@dataclass(frozen=True)
class Address:
    """An address is where a service listens: a TCP host and port, or a Unix socket."""

    host: str
    """The host, or the socket's path if `port` is None."""
    port: int | None = None

    @classmethod
    def parse(cls, text: str) -> Self:
        if text.startswith("unix:"):
            return cls(os.path.abspath(re.sub("^unix:(//)?", "", text)))
        host, _, port = text.rpartition(":")
        if not (host and port.isdecimal() and int(port) < 65536):
            raise BadInput(f"'{text}' is neither unix:PATH nor HOST:PORT")
        return cls(host.strip("[]"), int(port))

    def __str__(self) -> str:
        if self.port is None:
            return f"unix:{self.host}"
        return f"[{self.host}]:{self.port}" if ":" in self.host else f"{self.host}:{self.port}"

    @property
    def local(self) -> bool:
        """Whether this is a Unix socket or a loopback address."""
        with contextlib.suppress(ValueError):
            return ipaddress.ip_address(self.host).is_loopback
        return self.port is None or self.host == "localhost"

    @property
    def _token_file(self) -> Path:
        name = os.path.realpath(self.host) if self.port is None else str(self.port)
        return user_state_path("supersonic") / "tokens" / hashlib.sha256(os.fsencode(name)).hexdigest()[:24]

    def token(self) -> str:
        """Return the token in the environment, or else the one that this user's local service saved with `leaving`."""
        with contextlib.suppress(OSError):
            if self.local and not given_token():
                return self._token_file.read_text()
        return given_token()

    @contextlib.contextmanager
    def leaving(self, token: str) -> Iterator[None]:
        """Save a service's token, for the length of the block, where this user's other commands will find it."""
        require_writable(self._token_file.parent, "XDG_STATE_HOME")
        self._token_file.parent.chmod(0o700)
        self._token_file.touch(0o600)
        self._token_file.write_text(token)
        try:
            yield
        finally:
            self._token_file.unlink(missing_ok=True)

    def uses_tls(self, authority: str) -> bool:
        """Say whether to connect with TLS: always beyond loopback, and on loopback if `authority` is given.

        `authority` is the path of a file of certificates to trust. A Unix socket never uses TLS.
        """
        return self.port is not None and (bool(authority) or not self.local)

    def channel(self, authority: str = "", more_options: Sequence[tuple[str, int]] = ()) -> grpc.Channel:
        options = (*wire.CHANNEL_OPTIONS, *_CLIENT_OPTIONS, *more_options)
        if not self.uses_tls(authority):
            return grpc.insecure_channel(str(self), options)
        trusted = grpc.ssl_channel_credentials(pem(authority) if authority else None)
        return grpc.secure_channel(str(self), trusted, options)


def given_token() -> str:
    """Return the token that the user set in the environment, or "" if there is none."""
    token = os.environ.get(TOKEN, "").strip()
    if token and not re.fullmatch(rf"[!-~]{{{MIN_TOKEN_LENGTH},}}", token):
        raise BadInput(f"{TOKEN} must have at least {MIN_TOKEN_LENGTH} printable ASCII characters, and no spaces")
    return token


def metadata(token: str) -> tuple[tuple[str, str], ...]:
    """Return the gRPC metadata that presents a token."""
    return (("authorization", f"Bearer {token}"),) if token else ()


def pem(file: str | os.PathLike[str]) -> bytes:
    """Read a certificate or key, and check that it is in PEM format."""
    try:
        with open(file, "rb") as stream:
            content = stream.read(PEM_BYTES + 1)
    except OSError as error:
        raise BadInput(f"{file} cannot be read: {error.strerror}") from None
    if b"-----BEGIN" not in content or len(content) > PEM_BYTES:
        raise BadInput(f"{file} is not a certificate or key in PEM format, of up to {PEM_BYTES >> 20} MiB")
    return content


class TokenInterceptor(grpc.ServerInterceptor):
    """Refuses a call that lacks the token, before its request is read. Health checks need no token."""

    def __init__(self, token: str) -> None:
        if not token:
            raise ValueError("a service needs a token")
        self._expected = metadata(token)[0][1].encode()

    def intercept_service(self, continuation: Any, handler_call_details: Any) -> Any:
        given = dict(handler_call_details.invocation_metadata).get("authorization", "")
        is_health_check = handler_call_details.method.startswith(HEALTH_METHOD_PREFIX)
        if is_health_check or hmac.compare_digest(given.encode(), self._expected):
            return continuation(handler_call_details)
        return grpc.stream_stream_rpc_method_handler(
            lambda _, context: context.abort(grpc.StatusCode.UNAUTHENTICATED, "the token is wrong or missing")
        )

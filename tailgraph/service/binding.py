"""The service's listening socket, and the access policy for the address that it is bound to."""

import ipaddress
import os
import re
import secrets
import socket
from collections.abc import Mapping
from dataclasses import dataclass, field

from graphstore.errors import InputError

TOKEN_VARIABLE = "TAILGRAPH_TOKEN"
_TOKEN_COMMAND = f'export {TOKEN_VARIABLE}=$(python -c "import secrets; print(secrets.token_urlsafe())")'


@dataclass(frozen=True)
class AccessPolicy:
    """Whether the service is bound to a loopback address, and the bearer token that it requires, if any."""

    is_loopback: bool = True
    token: str | None = field(default=None, repr=False)

    def is_authorized(self, headers: Mapping[str, str]) -> bool:
        """Return whether `headers` contain the token. If none is set, only a loopback service authorizes requests."""
        if self.token is None:
            return self.is_loopback
        scheme, _, request_token = headers.get("authorization", "").partition(" ")
        return scheme.lower() == "bearer" and secrets.compare_digest(
            request_token.strip().encode(), self.token.encode()
        )


def bind_socket(host: str, port: int) -> tuple[socket.socket, AccessPolicy]:
    """Return a socket that listens on `host` and `port`, and its access policy.

    IPv4 is preferred. A non-loopback `host` without a token raises `InputError` before anything is bound.
    """
    try:
        address_infos = socket.getaddrinfo(host, port, type=socket.SOCK_STREAM)
    except OSError, UnicodeError:
        raise InputError(
            f"Cannot resolve --host '{host}'. Use an address of this machine, such as 127.0.0.1."
        ) from None
    family, *_, address = min(address_infos, key=lambda address_info: address_info[0] != socket.AF_INET)
    access = AccessPolicy(ipaddress.ip_address(address[0]).is_loopback, _read_token())
    if not (access.is_loopback or access.token):
        raise InputError(
            f"--host {host} is not a loopback address, so the service needs a token. "
            f"Generate one with: {_TOKEN_COMMAND}"
        )
    try:
        server_socket = socket.create_server(address, family=family)
    except OSError as error:
        cause = os.strerror(error.errno or 0).lower()
        hint = "Use another --port (0 selects a free one) or --host."
        raise InputError(f"Cannot listen on port {port} of {host}: {cause}. {hint}") from None
    # asyncio sets TCP_NODELAY only on sockets that it creates. Without it, each response waits 40 ms for a delayed ACK.
    server_socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return server_socket, access


def get_socket_url(server_socket: socket.socket) -> str:
    """Return the HTTP URL of the address that `server_socket` is bound to."""
    host, port, *_ = server_socket.getsockname()
    return f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"


def _read_token() -> str | None:
    token = os.environ.get(TOKEN_VARIABLE) or None
    if token and not re.fullmatch(r"[!-~]{16,}", token):
        raise InputError(
            f"{TOKEN_VARIABLE} must have at least 16 printable ASCII characters and no spaces. "
            f"Generate one with: {_TOKEN_COMMAND}"
        )
    return token

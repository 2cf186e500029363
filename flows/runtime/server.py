"""Connect to the configured Prefect server, or start a local one if none is configured."""

import logging
import os
import re
import socket
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager
from http.client import HTTPConnection
from pathlib import Path
from typing import TextIO

from filelock import FileLock
from prefect import get_client
from prefect.events.worker import EventsWorker
from prefect.exceptions import PrefectHTTPStatusError
from prefect.logging.handlers import APILogWorker
from prefect.settings import get_current_settings, temporary_settings

from flows.runtime.password import get_local_password, store_password_in_profile
from flows.runtime.server_process import fork_server
from graphstore.errors import InputError
from graphstore.filesystem.disk_space import probe_disk_on_error

log = logging.getLogger(__name__)

_HOST = "127.0.0.1"
_START_TIMEOUT_SECONDS = 180


@contextmanager
def ensure_prefect_server(
    port: int = 0, *, is_shared: bool = False, while_starting: Callable[[], object] = lambda: None
) -> Iterator[str]:
    """Yield the API URL of the configured server, or of a local server that runs until the context exits.

    A local server listens on `port`, or on a free port if that is 0, and `while_starting` is called during its
    start-up. With `is_shared`, it serves the dashboard, and its password is stored in the Prefect profile for the
    user's other shells.
    """
    if url := check_configured_server():
        yield url
        return
    password = get_local_password()
    with ExitStack() as stack:
        listener = stack.enter_context(_create_listener(port))
        port = listener.getsockname()[1]
        log.info("Starting a local Prefect server")
        stack.enter_context(probe_disk_on_error(get_prefect_home()))
        # The lock prevents two servers that start concurrently from both migrating the database.
        with _open_server_log() as log_file, FileLock(get_prefect_home() / "tailgraph-server.lock"):
            stack.enter_context(fork_server(listener, password, log_file, is_shared=is_shared))
            while_starting()
            if not _wait_for_start(port):
                raise InputError(f"The local Prefect server did not start. See {log_file.name} for the cause.")
        url = f"http://{_HOST}:{port}/api"
        stack.enter_context(temporary_settings({"api.url": url, "api.auth_string": password}))
        if is_shared:
            stack.enter_context(store_password_in_profile(password))
        try:
            yield url
        finally:
            # Prefect would otherwise flush its logs and events at interpreter exit, after the server has stopped.
            APILogWorker.drain_all(timeout=10)
            EventsWorker.drain_all(timeout=10)


def check_configured_server() -> str | None:
    """Check that the configured server responds, and return its URL without credentials. Return None if it is unset."""
    if not (url := get_current_settings().api.url):
        return None
    if error := _get_health_check_error():
        reason = _strip_credentials(str(error)).partition("\n")[0] or "timed out"
        raise InputError(
            f"The Prefect server at PREFECT_API_URL does not respond: {reason.rstrip('.')}. "
            "Start it, or unset PREFECT_API_URL, in the environment and in your Prefect profile."
        )
    _check_access()
    return _strip_credentials(url)


def get_prefect_home() -> Path:
    """Return the directory that PREFECT_HOME selects."""
    return get_current_settings().home


def _strip_credentials(text: str) -> str:
    return re.sub(r"(?<=://)\S*@", "", text)


def _get_health_check_error() -> Exception | None:
    with get_client(sync_client=True) as client:
        return client.api_healthcheck()


def _check_access() -> None:
    """Send a request that requires authentication, which the health check does not."""
    try:
        with get_client(sync_client=True) as client:
            client.read_flows(limit=1)
    except PrefectHTTPStatusError as error:
        raise InputError(
            f"The Prefect server rejected a request with status {error.response.status_code}. Check that "
            "PREFECT_API_URL ends in /api, and check PREFECT_API_AUTH_STRING or PREFECT_API_KEY."
        ) from None


def _create_listener(port: int) -> socket.socket:
    """Return a socket that listens on `port`, or on a free port if `port` is 0."""
    try:
        return socket.create_server((_HOST, port))
    except OSError as error:
        raise InputError(
            f"Port {port}: {os.strerror(error.errno or 0)}. Pass another --port, or if a Prefect server "
            f"listens there, set PREFECT_API_URL=http://{_HOST}:{port}/api."
        ) from None


def _open_server_log() -> TextIO:
    prefect_home = get_prefect_home()
    try:
        prefect_home.mkdir(parents=True, exist_ok=True)
        return (prefect_home / "tailgraph-server.log").open("a", buffering=1, encoding="utf-8")
    except OSError as error:
        raise InputError(f"{prefect_home}: {error.strerror}. Set PREFECT_HOME to a writable directory.") from None


def _wait_for_start(port: int) -> bool:
    """Return whether the local server on `port` answers a health check before it exits or the timeout passes."""
    with closing(HTTPConnection(_HOST, port, timeout=_START_TIMEOUT_SECONDS)) as connection:
        try:
            connection.request("GET", "/api/health")
            return connection.getresponse().status == 200
        except OSError:
            return False

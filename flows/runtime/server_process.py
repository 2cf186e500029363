"""Run a Prefect server in a forked process, which shares the modules of Prefect that its parent has imported.

Prefect's own ephemeral server is unsuitable: it imports them again, writes to the parent's output, and exits on Ctrl-C
before the flow can report its state.
"""

import gc
import logging
import multiprocessing
import os
import signal
import socket
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from multiprocessing.connection import wait
from typing import Any, TextIO

from prefect.settings import get_current_settings, temporary_settings
lazy import uvicorn
lazy from prefect.server.api.server import create_app

lazy from flows.runtime.database import prepare_database

_STOP_TIMEOUT_SECONDS = 15


@contextmanager
def fork_server(listener: socket.socket, password: str, log_file: TextIO, *, is_shared: bool) -> Iterator[None]:
    """Serve Prefect's API on `listener` until the context exits. Connections wait until the server has started.

    This process closes `listener`, so they fail if the server exits. Only with `is_shared` does the server have the
    dashboard, the block types and the periodic services of deployments, such as the scheduler.
    """
    process = multiprocessing.get_context("fork").Process(
        target=_run_server, args=[listener, password, log_file, is_shared]
    )
    previous_mask = signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGINT})  # the child inherits the signal mask
    try:
        with listener:
            process.start()
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, previous_mask)
    try:
        yield
    finally:
        process.terminate()
        process.join(_STOP_TIMEOUT_SECONDS)
        process.kill()
        process.join()


def _run_server(listener: socket.socket, password: str, log_file: TextIO, is_shared: bool) -> None:
    signal.signal(signal.SIGTERM, signal.SIG_DFL)
    _redirect_output(log_file)
    threading.Thread(target=_terminate_after_parent, daemon=True).start()
    gc.disable()  # the objects that the start-up creates live until exit
    host, port = listener.getsockname()
    updates: dict[Any, object] = {
        **dict.fromkeys(_list_unneeded_settings(is_shared), False),
        "server.api.auth_string": password,
        "server.ui.enabled": is_shared,
        "server.ui.api_url": f"http://{host}:{port}/api",
    }
    # The API can execute code, and by default it accepts cross-origin requests from any web page.
    defaults: dict[Any, str] = {"server.api.cors_allowed_origins": f"http://{host}:{port},http://localhost:{port}"}
    with temporary_settings(updates, set_defaults=defaults):
        app = create_app(ephemeral=not is_shared)
        gc.freeze()
        gc.enable()
        settings = get_current_settings().server
        config = uvicorn.Config(
            app, log_level=settings.logging_level.lower(), timeout_keep_alive=settings.api.keepalive_timeout
        )
        # asyncio disables Nagle's algorithm only for a socket that was created with an explicit protocol.
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, True)
        uvicorn.Server(config).run([listener])


def _list_unneeded_settings(is_shared: bool) -> list[str]:
    """Return the settings that enable start-up work which this server does not need."""
    database = prepare_database()
    is_needed_by_setting = {
        "server.database.migrate_on_start": database.may_be_outdated,
        "server.services.triggers.enabled": is_shared or database.may_have_automations,
        "server.register_blocks_on_start": is_shared,
        "server.memoize_block_auto_registration": is_shared,  # it would record the block types as registered
    }
    return [setting for setting, is_needed in is_needed_by_setting.items() if not is_needed]


def _redirect_output(log_file: TextIO) -> None:
    """Send this process's output and log records to `log_file`."""
    for descriptor in (1, 2):
        os.dup2(log_file.fileno(), descriptor)
    sys.stdout = sys.stderr = log_file
    logging.basicConfig(stream=log_file, format="%(asctime)s %(levelname)s %(name)s: %(message)s", force=True)


def _terminate_after_parent() -> None:
    parent = multiprocessing.parent_process()
    assert parent
    wait([parent.sentinel])
    os.kill(os.getpid(), signal.SIGTERM)

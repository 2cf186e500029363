"""The local Prefect server's password. Without one, any local account could execute code through the server."""

import secrets
from collections.abc import Iterator
from contextlib import contextmanager

from prefect.settings import get_current_settings, update_current_profile

_GENERATED_PASSWORD_PREFIX = "tailgraph-local:"


def get_local_password() -> str:
    """Return the `user:password` string from Prefect's settings, or a random one if none is configured."""
    settings = get_current_settings()
    configured_password = settings.server.api.auth_string or settings.api.auth_string
    return (
        configured_password.get_secret_value()
        if configured_password
        else _GENERATED_PASSWORD_PREFIX + secrets.token_hex(16)
    )


@contextmanager
def store_password_in_profile(password: str) -> Iterator[None]:
    """Store a generated `password` in the active Prefect profile, so that the user's `prefect` commands authenticate.

    It is removed on exit, because Prefect would otherwise send it to any server that is configured later.
    """
    if not password.startswith(_GENERATED_PASSWORD_PREFIX):  # a configured password is already in the user's settings
        yield
        return
    profiles_path = get_current_settings().profiles_path
    if profiles_path.exists():
        profiles_path.chmod(0o600)  # the mode with which Prefect creates a new profiles file
    update_current_profile({"PREFECT_API_AUTH_STRING": password})
    try:
        yield
    finally:
        update_current_profile({"PREFECT_API_AUTH_STRING": None})

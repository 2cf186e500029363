"""Validation and conversion of the arguments that are specific to `Advisor`."""

from collections.abc import Iterable, Mapping, Set
from pathlib import Path

from graphstore.errors import InputError
from graphstore.filesystem.arguments import Identifier, convert_ids, convert_integer, convert_path, make_type_error
from graphstore.snapshot.types import ROLES
from models.chat.state import Turn

Identifiers = Identifier | Iterable[Identifier]
Messages = str | Turn | Iterable[str | Turn]


def convert_run_directory(run: object) -> Path:
    """Return `run` as a path. Raise `InputError` if it is not a directory."""
    if not (run_directory := convert_path(run, "run")).is_dir():
        raise InputError(
            f"run must be a run directory, and '{run_directory}' is not a directory. For a run id or `latest`, pass "
            f"graphstore.workspace.Workspace.at().find_run('{run_directory.name}')."
        )
    return run_directory


def convert_k(k: object) -> int:
    """Return `k` as a positive integer."""
    if (item_count := convert_integer(k, "k")) < 1:
        raise InputError(f"-k must be at least 1, not {k}.")
    return item_count


def convert_messages(messages: object, parameter: str) -> list[Turn]:
    """Return the turns of an ordered iterable of messages. A string or a `Turn` is one message, and None is none."""
    if messages is None:
        return []
    if isinstance(messages, str | Turn | bytes | Mapping | Set) or not isinstance(messages, Iterable):
        return [_convert_message(messages, parameter)]
    return [_convert_message(message, f"{parameter}[{index}]") for index, message in enumerate(messages)]


def _convert_message(message: object, parameter: str) -> Turn:
    if isinstance(message, str):
        return Turn(message)
    if not isinstance(message, Turn):
        raise make_type_error(parameter, "text or a Turn(text, role)", message)
    text, role, shown = message
    if not isinstance(text, str):
        raise make_type_error(f"{parameter}.text", "text", text)
    for role_index, role_name in enumerate(ROLES):
        if role in (role_index, role_name):
            return Turn(text, role_index, _convert_shown(shown, f"{parameter}.shown"))
    raise make_type_error(f"{parameter}.role", "USER or ASSISTANT, or one of these names in lowercase", role)


def _convert_shown(shown: object, parameter: str) -> list[str]:
    if isinstance(shown, Set):
        raise make_type_error(parameter, "a sequence of item ids in display order", shown)
    return convert_ids(shown, parameter)

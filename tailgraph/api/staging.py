"""The temporary directory of the frames' files, which no message to the caller mentions."""

import logging
import os
import re
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from graphstore.errors import InputError
from graphstore.filesystem.disk_space import translate_disk_errors
from graphstore.filesystem.usage_locks import acquire_usage_lock, is_locked
from graphstore.readers.diagnostics import Diagnostics, collect_diagnostics
from graphstore.workspace import Workspace

log = logging.getLogger(__name__)

_MAX_LOGGED_NOTES = 10
_PARAMETER_BY_OPTION = {"--set": "overrides", "--from": "start_from", "--force": "force=True"}
_OPTION_PATTERN = re.compile(r"(?<!\S)(?:--(?:set|from|force|model|preset|seed|device|tail)|-k)\b")


@contextmanager
def open_staging_directory(workspace: Workspace) -> Iterator[Path]:
    """Yield an empty directory in `workspace`, and delete it afterwards, so that no copy of the frames remains.

    The notes and errors of the readers are rewritten to name the argument and the row instead of its file.
    """
    parent = workspace.home / "frames"
    with workspace.acquire_lock("frames"), translate_disk_errors(workspace.home):
        parent.mkdir(exist_ok=True)
        for abandoned_directory in (directory for directory in parent.iterdir() if not is_locked(directory)):
            shutil.rmtree(abandoned_directory, ignore_errors=True)  # its process was killed
        temporary_directory = tempfile.TemporaryDirectory(dir=parent)
        acquire_usage_lock(directory := Path(temporary_directory.name), temporary_directory)
    with temporary_directory, translate_errors(directory):
        yield directory


@contextmanager
def log_reader_notes(directory: Path, *parameters: str) -> Iterator[None]:
    """Log as warnings the first notes that the readers report about the frames `parameters` in `directory`."""
    with collect_diagnostics(Diagnostics()) as diagnostics:
        yield
    notes = (note for note in diagnostics.notes if Path(note.file).stem in parameters and not note.line)
    for text in list(dict.fromkeys(map(str, notes)))[:_MAX_LOGGED_NOTES]:
        log.warning("%s", _translate_locations(text, directory))


@contextmanager
def translate_errors(directory: Path | None = None) -> Iterator[None]:
    """Rewrite the message of an `InputError` to name Python's parameters, rather than options or files."""
    try:
        yield
    except InputError as error:
        message = _OPTION_PATTERN.sub(
            lambda match: _PARAMETER_BY_OPTION.get(match[0], match[0].lstrip("-")), str(error)
        )
        error.args = (_translate_locations(message, directory) if directory else message,)
        raise


def _translate_locations(message: str, directory: Path) -> str:
    """Replace each file in `directory` with its parameter, and a record's number with the row's 0-based position."""
    pattern = re.escape(f"{directory}{os.sep}") + r"(\w+)\.\w+(?:[:,] (?:record|line) (\d+))?"
    if first_match := re.search(pattern, message):
        message = message.replace("on an earlier line", "in an earlier row")
        message = re.sub(r"(?:on|in) (?:this|its) source\b(?!')", f'in reader_options["{first_match[1]}"]', message)
    return re.sub(pattern, lambda match: f"{match[1]}, row {int(match[2]) - 1}" if match[2] else match[1], message)

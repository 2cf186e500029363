"""Atomic writes: after a crash, a power failure or a full disk, a path holds its old content or all of the new."""

import os
import secrets
import shutil
import stat
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from graphstore.errors import InputError
from graphstore.filesystem.disk_space import translate_disk_errors


def _flush_files(source: Path) -> None:
    for path in source.iterdir() if source.is_dir() else [source]:
        with path.open("r+b") as file:  # on Windows, fsync needs write access
            os.fsync(file.fileno())


def move_atomically(source: Path, destination: Path) -> Path:
    """Flush `source`, a file or a flat directory, to disk, rename it to `destination` and return `destination`.

    Both paths must be on one file system.
    """
    _flush_files(source)
    return source.replace(destination)


@contextmanager
def write_atomically(destination: Path) -> Iterator[Path]:
    """Yield a temporary path for the caller to write, and rename it to `destination` unless the block raises.

    The file's mode follows the umask, even if the caller's library creates it with another. A lack of space raises
    `DiskFullError`. A killed process leaves a hidden `.NAME.partial-*` file next to `destination`.
    """
    temporary_path = destination.with_name(f".{destination.name}.partial-{secrets.token_hex(4)}")
    with translate_disk_errors(destination.parent):
        temporary_path.touch()  # reveals the default mode; `os.umask` cannot read the umask without changing it
        try:
            default_mode = stat.S_IMODE(temporary_path.stat().st_mode)
            yield temporary_path
            if stat.S_IMODE(temporary_path.stat().st_mode) != default_mode:
                temporary_path.chmod(default_mode)
            move_atomically(temporary_path, destination)
        finally:
            temporary_path.unlink(missing_ok=True)


@contextmanager
def stage_files(directory: Path) -> Iterator[Path]:
    """Yield a temporary directory, and move its files into `directory` unless the block raises.

    No file is replaced before all are on disk, so a failed write does not leave a mix of old and new files.
    """
    staging_directory = directory / f".partial-{secrets.token_hex(4)}"  # `mkdtemp` would ignore the umask
    with translate_disk_errors(directory):
        try:
            staging_directory.mkdir()
        except OSError as error:
            raise InputError(f"{directory}: cannot be written: {error.strerror}.") from None
        try:
            yield staging_directory
            _flush_files(staging_directory)
            for path in sorted(staging_directory.iterdir()):
                path.replace(directory / path.name)
        finally:
            shutil.rmtree(staging_directory)

"""Locks that mark a snapshot or run as in use, or a run as being trained, for other processes.

A lock is released when its process exits, even by SIGKILL. On a system without `flock`, nothing is reported as locked.
"""

import os
import weakref
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from graphstore.errors import InputError

_TRAINING_LOCK_NAME = ".training.lock"  # a file, because readers lock the directory


def acquire_usage_lock(directory: Path, owner: object) -> None:
    """Hold a shared lock on `directory` until `owner` is garbage-collected."""
    with suppress(OSError):
        descriptor = os.open(directory, os.O_RDONLY)
        weakref.finalize(owner, os.close, descriptor)
        import fcntl  # missing on Windows, which training supports; there `os.open` has already failed

        fcntl.flock(descriptor, fcntl.LOCK_SH)


@contextmanager
def hold_training_lock(run_directory: Path) -> Iterator[None]:
    """Hold the exclusive lock for writing the run in `run_directory`. Raise `InputError` if a process holds it."""
    lock_path = run_directory / _TRAINING_LOCK_NAME
    with lock_path.open("ab") as lock_file:
        with suppress(ImportError, OSError):
            import fcntl

            try:
                fcntl.flock(lock_file, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                raise make_still_training_error(run_directory) from None
        yield
    lock_path.unlink(missing_ok=True)


def is_being_trained(run_directory: Path) -> bool:
    """Return whether a live process holds the training lock of `run_directory`."""
    return is_locked(run_directory / _TRAINING_LOCK_NAME)


def make_still_training_error(run_directory: Path) -> InputError:
    """Return the error for an attempt to resume a run whose training lock is held."""
    return InputError(
        f"Another process is still training {run_directory.name}. Wait for it to finish, or stop it and resume the run."
    )


def is_locked(path: Path) -> bool:
    """Return whether `path`, a directory or a `filelock` lock file, is locked."""
    import fcntl

    try:
        descriptor = os.open(path, os.O_RDONLY)
        try:
            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        finally:
            os.close(descriptor)
    except OSError as error:
        return isinstance(error, BlockingIOError)
    return False

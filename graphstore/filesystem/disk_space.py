"""Report a write that exceeded the free space, a quota or a file size limit as a `DiskFullError`."""

import errno
import os
import shutil
import tempfile
from collections import deque
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from pathlib import Path

from graphstore.errors import DiskFullError

DISK_FULL_ERRNOS = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
_PROBE_BYTES = 2**22
_NO_TEMPORARY_DIRECTORY = "No usable temporary directory"  # `tempfile` hides the errno of its test writes


def make_disk_full_error(path: Path, reason: str) -> DiskFullError:
    """Return the error for a failed write to `path`, or to a file below it. `reason` is the system's description."""
    directory = next(filter(os.path.isdir, [path.absolute(), *path.absolute().parents]))
    mount_point = next(filter(os.path.ismount, [directory.resolve(), *directory.resolve().parents]))
    return DiskFullError(
        f"Not enough space on the disk of {directory} (mounted at {mount_point}): {reason}. Free space on that disk, "
        "or raise its quota or file size limit, and run the command again."
    )


@contextmanager
def translate_disk_errors(path: Path) -> Iterator[None]:
    """Raise `DiskFullError` if the block fails for lack of space, even if it wraps the OSError in another exception.

    The error of a failed `write` has no file name, so `path` states where the block writes. Of nested blocks, the
    innermost names the disk.
    """
    try:
        yield
    except DiskFullError:
        raise
    except Exception as error:
        for cause in _iter_causes(error):
            if isinstance(cause, DiskFullError):
                raise cause from None
            if isinstance(cause, OSError) and cause.errno in DISK_FULL_ERRNOS:
                failed_path = Path(cause.filename) if isinstance(cause.filename, str | Path) else path
                raise make_disk_full_error(failed_path, os.strerror(cause.errno)) from None
            if isinstance(cause, FileNotFoundError) and _NO_TEMPORARY_DIRECTORY in str(cause):
                raise make_disk_full_error(Path(os.environ.get("TMPDIR", "/tmp")), _NO_TEMPORARY_DIRECTORY) from None
        raise


@contextmanager
def probe_disk_on_error(directory: Path) -> Iterator[None]:
    """Raise `DiskFullError` if the block fails and the largest file in `directory` has no space to grow.

    This is for a native library or a subprocess that writes to `directory` and does not report the errno.
    """
    try:
        yield
    except DiskFullError:
        raise
    except Exception:
        with suppress(OSError), translate_disk_errors(directory), tempfile.TemporaryFile(dir=directory) as file:
            file.seek(max((path.lstat().st_size for path in directory.iterdir()), default=0))
            file.write(os.urandom(_PROBE_BYTES))  # a compressing file system stores no zeros
            file.flush()
            os.fsync(file.fileno())
        raise


@contextmanager
def write_through_pipe(path: Path) -> Iterator[Path]:
    """Yield the path of a pipe whose content is written to `path`. A lack of space raises `DiskFullError`.

    This is for a native library that writes sequentially and misses write errors. It must release the GIL.
    """
    read_descriptor, write_descriptor = os.pipe()

    def copy_content() -> None:
        with open(read_descriptor, "rb") as pipe:  # noqa: PTH123
            try:
                with translate_disk_errors(path), path.open("wb") as file:
                    shutil.copyfileobj(pipe, file)
            finally:
                deque(iter(pipe.read1, b""), maxlen=0)  # discards the rest, so that no write of the library fails

    with ThreadPoolExecutor(1) as executor:
        future = executor.submit(copy_content)
        try:
            yield Path(f"/dev/fd/{write_descriptor}")
        finally:
            os.close(write_descriptor)
    future.result()


def _iter_causes(error: BaseException | None) -> Iterator[BaseException]:
    while error is not None:
        yield error
        error = error.__context__  # `raise ... from None` sets it too

"""An open Ladybug file: its checkpoints, and its recovery after a killed writer or a full disk.

Ladybug appends each commit to a write-ahead log (WAL). A checkpoint renames the log, writes the changed pages to a
shadow file, and then copies them into the database file. While the shadow file is empty, the database file alone
holds the state of the last checkpoint.
"""

import logging
import os
import re
from collections.abc import Iterator, Mapping
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from typing import Any

import ladybug

import queries
from graphstore.engines.store import QueryError
from graphstore.errors import DiskFullError, InputError
from graphstore.filesystem.disk_space import DISK_FULL_ERRNOS, make_disk_full_error

log = logging.getLogger(__name__)

# An upper bound, allocated on demand. A bulk write fails unless entire columns fit. Ladybug's default is 80% of memory.
_BUFFER_POOL_BYTES = max(os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") // 4, 2**30)
_CHECKPOINT_WAL_BYTES = 2**24  # Ladybug's default threshold
_LEGACY_HEADER = b"LBUG" + (42).to_bytes(8, "little")  # the magic bytes and storage version of Ladybug 0.18.3
_LEGACY_MARKER_SUFFIX = ".legacy"
_LOG_SUFFIXES = (".wal", ".wal.checkpoint", ".shadow", ".tmp", ".checkpoint.intent.lock", ".checkpoint.apply.lock")
_ERRNO_PATTERN = re.compile(f"Error: ({'|'.join(map(os.strerror, DISK_FULL_ERRNOS))})")
# Ladybug reports no errno for a short write. If the rollback of a failed checkpoint reads a page that could not be
# written, it reports only that read.
_INCOMPLETE_WRITE_PATTERN = re.compile(
    r"Cannot write to file.* numBytesWritten: \d|Checkpoint rollback failed.*Cannot read from file.* numBytesRead: \d"
)
_DAMAGED_WAL_PATTERN = re.compile(
    r"Cannot (replay|recover|recover checkpoint) WAL|WAL replay|Corrupted (wal|WAL)|WAL file is corrupted|Database ID"
)


def is_legacy_file(path: Path) -> bool:
    """Return whether `path` has the indexes of Ladybug 0.18.3."""
    with suppress(OSError), path.open("rb") as file:  # opening the store reports an unreadable file
        return file.read(len(_LEGACY_HEADER)) == _LEGACY_HEADER or Path(f"{path}{_LEGACY_MARKER_SUFFIX}").exists()
    return False


def remove_log_files(path: Path) -> None:
    """Remove the WAL and the other files that Ladybug keeps beside the database file `path`."""
    for suffix in _LOG_SUFFIXES:
        Path(f"{path}{suffix}").unlink(missing_ok=True)


def remove_legacy_marker(path: Path) -> None:
    """Record that `path` has been replaced by a file with current indexes."""
    Path(f"{path}{_LEGACY_MARKER_SUFFIX}").unlink(missing_ok=True)


class LadybugDatabase:
    """A database file, open until `close`. The caller must hold the workspace's store lock.

    Every write that lacks space raises `DiskFullError`. Ladybug's own checkpoints, by WAL size and on close, are
    replaced by explicit ones, because it does not raise their errors.
    """

    def __init__(self, path: Path, *, read_only: bool = False) -> None:
        self._path, self._read_only, self._is_disk_full = path, read_only, False
        try:
            self._open_with_recovery()
        except (RuntimeError, OSError) as error:
            raise self._find_disk_error(error) or InputError(
                f"{path}: the embedded store does not open: {str(error).rstrip('.!')}. Upgrade tailgraph if a newer "
                "one wrote it. If it is damaged, delete it and ingest again: snapshots and runs do not need it."
            ) from None
        try:
            self._run_checkpoint()  # the WAL then holds only this writer's commits, which `close` may discard
        except InputError:
            self._database.close()
            raise

    def _open_with_recovery(self) -> None:
        try:
            self._open_file()
        except RuntimeError as error:
            if self._read_only and "checkpoint recovery is pending" in str(error):
                LadybugDatabase(self._path).close()
            elif _DAMAGED_WAL_PATTERN.search(str(error)) and not self._find_disk_error(error) and self._discard_wal():
                log.warning("Discarded the damaged write-ahead log that an interrupted run left beside %s", self._path)
            else:
                raise
            self._open_file()

    def _open_file(self) -> None:
        if not self._read_only and is_legacy_file(self._path):
            Path(f"{self._path}{_LEGACY_MARKER_SUFFIX}").touch()  # a checkpoint overwrites the version in the header
        # `auto_checkpoint=False` would also skip the checkpoint of a COPY, whose rows are not in the WAL.
        self._database = ladybug.Database(
            self._path, buffer_pool_size=_BUFFER_POOL_BYTES, read_only=self._read_only, checkpoint_threshold=2**62
        )
        if not self._read_only:
            with self._run_statement(queries.load_query("ladybug/disable_final_checkpoint"), {}):
                pass

    def _get_log_size(self, suffix: str) -> int:
        try:
            return Path(f"{self._path}{suffix}").stat().st_size
        except FileNotFoundError:
            return 0

    def _discard_wal(self) -> bool:
        """Revert the closed file to its last checkpoint. Return False if a later one may be partly applied."""
        if can_discard := not self._get_log_size(".shadow"):
            remove_log_files(self._path)
        return can_discard

    def _find_disk_error(self, error: Exception) -> DiskFullError | None:
        if isinstance(error, OSError) and error.errno in DISK_FULL_ERRNOS:
            return make_disk_full_error(self._path, os.strerror(error.errno))
        if match := _ERRNO_PATTERN.search(str(error)):
            return make_disk_full_error(self._path, match[1])
        if _INCOMPLETE_WRITE_PATTERN.search(str(error)):
            return make_disk_full_error(self._path, "a write to the embedded store was incomplete")
        return None

    @contextmanager
    def execute_statement(self, cypher: str, parameters: Mapping[str, Any]) -> Iterator[ladybug.QueryResult]:
        """Run one statement as one transaction, and yield its result."""
        with self._run_statement(cypher, parameters) as result:
            yield result
        self._run_checkpoint(_CHECKPOINT_WAL_BYTES)

    @contextmanager
    def _run_statement(self, cypher: str, parameters: Mapping[str, Any]) -> Iterator[ladybug.QueryResult]:
        # A connection caches each prepared statement with its hash tables, which would fill the buffer pool.
        with closing(ladybug.Connection(self._database)) as connection:
            try:
                result = connection.execute(cypher, dict(parameters))
            except RuntimeError as error:
                if disk_error := self._find_disk_error(error):
                    self._is_disk_full = True
                    raise disk_error from None
                raise QueryError(f"The embedded store rejected a query: {error}") from None
            assert isinstance(result, ladybug.QueryResult)  # several statements would give a list
            with result:
                yield result

    def _run_checkpoint(self, max_wal_bytes: int = 0) -> None:
        """Move the WAL's commits into the database file if the WAL is larger than `max_wal_bytes`."""
        if not self._read_only and self._get_log_size(".wal") > max_wal_bytes:
            with self._run_statement(queries.load_query("ladybug/checkpoint"), {}):
                pass

    def close(self) -> None:
        """Checkpoint and close the file. After a `DiskFullError`, release the space of the unfinished writes."""
        if self._database.is_closed:
            return
        try:
            if not self._is_disk_full:
                self._run_checkpoint()
        finally:
            self._database.close()
            if self._is_disk_full and not self._discard_wal():
                with suppress(RuntimeError, OSError):  # the next writer completes the checkpoint
                    self._open_file()  # applies the shadow file, or removes it if it is incomplete
                    self._database.close()
                self._discard_wal()

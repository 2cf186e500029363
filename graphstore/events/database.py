"""The SQLite file of an event log: its schema, its atomic creation and a pool of connections to it."""

import os
import sqlite3
import threading
import weakref
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path

from graphstore.errors import DiskFullError, InputError, StoreUnavailableError
from graphstore.filesystem.atomic import move_atomically
from graphstore.filesystem.disk_space import make_disk_full_error
from graphstore.filesystem.format_versions import check_format
from graphstore.workspace import Workspace

LOG_FORMAT = 1
_LOCK_TIMEOUT_SECONDS = 30
_SCHEMA = f"""
PRAGMA user_version = {LOG_FORMAT};
CREATE TABLE feedback (
    sequence INTEGER PRIMARY KEY,
    user_id TEXT NOT NULL,
    item_id TEXT NOT NULL,
    kind TEXT NOT NULL,
    rating REAL,
    quantity REAL,
    timestamp INTEGER NOT NULL,
    order_id TEXT NOT NULL,
    digest BLOB NOT NULL,  -- of the event id, or else of the posted content
    is_unique INTEGER NOT NULL  -- whether every later record with this digest is a repeat
) STRICT;
CREATE INDEX feedback_by_user ON feedback (user_id, sequence);
CREATE INDEX feedback_by_pair ON feedback (user_id, item_id, sequence);
CREATE UNIQUE INDEX feedback_by_digest ON feedback (digest) WHERE is_unique;
CREATE TABLE item_fields (  -- the latest posted value of each field
    item_id TEXT NOT NULL,
    section TEXT NOT NULL,  -- standard, facts or attributes
    name TEXT NOT NULL,
    value TEXT NOT NULL,  -- JSON
    sequence INTEGER NOT NULL,
    posted_at INTEGER NOT NULL,  -- Unix time in microseconds, which a repeat renews
    superseded_by TEXT,  -- the hash of the catalogue files that replaced the value
    PRIMARY KEY (item_id, section, name)
) STRICT;
CREATE INDEX item_fields_by_sequence ON item_fields (sequence);
CREATE INDEX item_fields_by_name ON item_fields (section, name, sequence);
CREATE TABLE deleted_users (
    sequence INTEGER PRIMARY KEY,
    digest BLOB NOT NULL UNIQUE,
    needs_vacuum INTEGER NOT NULL  -- whether the file may still contain bytes of the user's rows
) STRICT;
PRAGMA journal_mode = WAL;
"""

type _Pool = list[tuple[int, sqlite3.Connection]]  # idle connections, each with the inode of its file


class LogDatabase:
    """The database at `path` in `workspace`. Threads may share an instance, and processes may share the file."""

    def __init__(self, workspace: Workspace, path: Path) -> None:
        self._workspace, self.path = workspace, path
        self._pool: _Pool = []
        self._write_lock = threading.Lock()  # SQLite's own lock is polled, which is slow under contention
        weakref.finalize(self, _close_connections, self._pool)
        _databases.add(self)

    @property
    def file_paths(self) -> list[Path]:
        """The paths of the database, its write-ahead log and its shared memory."""
        return [self.path.with_name(self.path.name + suffix) for suffix in ("", "-wal", "-shm")]

    @contextmanager
    def connect(self) -> Iterator[sqlite3.Connection | None]:
        """Yield a connection in autocommit mode, or None if the file does not exist."""
        if (inode := self._read_inode()) is None:
            yield None
            return
        try:
            if pooled_connection := self._take_connection(inode):
                connection, is_immutable = pooled_connection, False
            else:  # SQLite reads a WAL database in a read-only directory only if it has a WAL file or is immutable
                is_immutable = not (os.access(self.path.parent, os.W_OK) or self.file_paths[1].exists())
                connection = self._open_connection("immutable=1" if is_immutable else "mode=rw")
            try:
                yield connection
            except BaseException:
                connection.close()  # rolls back
                raise
            if is_immutable:
                connection.close()
            else:
                self._pool.append((inode, connection))
        except sqlite3.DatabaseError as error:
            raise self._translate_error(error) from None

    @contextmanager
    def begin_write(self) -> Iterator[sqlite3.Connection]:
        """Yield a connection in a write transaction, which is on disk when the block ends. Create a missing file."""
        with self._hold_write_lock():
            if self._read_inode() is None:
                try:
                    self._create_file()
                except DiskFullError:
                    raise
                except (InputError, OSError) as error:  # the caller's records are valid, so a retry may succeed
                    raise StoreUnavailableError(f"The event log {self.path} cannot be created: {error}") from None
            with self.connect() as connection:
                if connection is None:
                    raise StoreUnavailableError(f"{self.path} was removed during a write. Retry.")
                connection.execute("BEGIN IMMEDIATE")
                yield connection
                connection.execute("COMMIT")

    def erase_deleted_content(self) -> None:
        """Rewrite the database and empty its write-ahead log, so that no file contains a byte of a deleted row.

        `secure_delete` alone misses the copies that B-tree rebalancing leaves in the unused space of a page.
        """
        with self._hold_write_lock(), self.connect() as connection:
            if connection:
                connection.execute("VACUUM")
                if connection.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchone()[0]:
                    raise StoreUnavailableError(f"{self.path}: another process is reading the erased rows. Retry.")

    def close_idle_connections(self) -> None:
        """Close the connections that no thread is using. Later calls open new ones."""
        _close_connections(self._pool)

    def remove_files(self) -> None:
        """Delete the database."""
        self.close_idle_connections()
        with self._workspace.acquire_lock("events"):
            for path in self.file_paths:
                path.unlink(missing_ok=True)

    @contextmanager
    def _hold_write_lock(self) -> Iterator[None]:
        if not self._write_lock.acquire(timeout=_LOCK_TIMEOUT_SECONDS):
            raise StoreUnavailableError(f"The event log {self.path} is still locked after {_LOCK_TIMEOUT_SECONDS} s.")
        try:
            yield
        finally:
            self._write_lock.release()

    def _read_inode(self) -> int | None:
        try:
            return self.path.stat().st_ino
        except FileNotFoundError, NotADirectoryError:
            return None
        except OSError as error:
            raise StoreUnavailableError(f"{self.path}: {error.strerror}.") from None

    def _take_connection(self, inode: int) -> sqlite3.Connection | None:
        """Return an idle connection to the file with `inode`. Those to a file that was since replaced are closed."""
        with suppress(IndexError):
            while True:
                pooled_inode, connection = self._pool.pop()
                if pooled_inode == inode:
                    return connection
                connection.close()
        return None

    def _open_connection(self, parameter: str) -> sqlite3.Connection:
        connection = sqlite3.connect(
            f"{self.path.as_uri()}?{parameter}",
            timeout=_LOCK_TIMEOUT_SECONDS,
            check_same_thread=False,
            uri=True,
            autocommit=True,
        )
        try:
            check_format(self.path, connection.execute("PRAGMA user_version").fetchone()[0], LOG_FORMAT)
            connection.executescript("PRAGMA synchronous = FULL; PRAGMA fullfsync = ON; PRAGMA secure_delete = ON")
        except BaseException:
            connection.close()
            raise
        return connection

    def _create_file(self) -> None:
        """Build the schema under another name, so that no reader sees a partial database."""
        with self._workspace.acquire_lock("events", _LOCK_TIMEOUT_SECONDS):
            if self._read_inode() is not None:
                return
            self.path.parent.mkdir(exist_ok=True)
            partial_path = self.path.with_name(".partial")
            for stale_path in (*self.path.parent.glob(".partial*"), *self.file_paths[1:]):
                stale_path.unlink(missing_ok=True)
            partial_path.touch(0o600)
            try:
                with closing(sqlite3.connect(partial_path, autocommit=True)) as connection:
                    connection.executescript(f"PRAGMA synchronous = OFF; {_SCHEMA}")
            except sqlite3.DatabaseError as error:
                raise self._translate_error(error) from None
            move_atomically(partial_path, self.path)
            for directory in (self.path.parent, self._workspace.home):
                _flush_directory(directory)

    def _translate_error(self, error: sqlite3.DatabaseError) -> InputError:
        if getattr(error, "sqlite_errorcode", None) == sqlite3.SQLITE_FULL:
            return make_disk_full_error(self.path, str(error))
        return StoreUnavailableError(f"The event log {self.path} cannot be used: {error}.")


def _close_connections(pool: _Pool) -> None:
    with suppress(IndexError):
        while True:
            pool.pop()[1].close()


def _close_all_idle_connections() -> None:
    for database in list(_databases):
        database.close_idle_connections()


_databases = weakref.WeakSet[LogDatabase]()
os.register_at_fork(before=_close_all_idle_connections)  # a child would inherit connections without their file locks


def _flush_directory(directory: Path) -> None:
    descriptor = os.open(directory, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)

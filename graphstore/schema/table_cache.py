"""A cache of DataFrames for one dataset. An entry that is missing, stale or damaged is computed again.

Each slot holds only its latest entry, as a ZIP file of Arrow streams, whose checksums reveal any damage.
"""

import importlib.metadata
import json
import logging
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple
from zipfile import ZipFile

lazy import pandas as pd
lazy import pyarrow as pa

from graphstore.filesystem.cache import compute_cache_key

log = logging.getLogger(__name__)

_FORMAT = 1  # part of each key
_HEADER_NAME = "header.json"


class CacheEntry(NamedTuple):
    """Named frames, and other `values` that JSON can represent."""

    frames: Mapping[str, pd.DataFrame]
    values: Any = None


class TableCache:
    """The cache in `directory`, or no cache if that is None. The caller must hold the dataset's lock.

    A `key` identifies an entry's inputs by its `repr`.
    """

    def __init__(self, directory: Path | None = None) -> None:
        self._directory = directory
        self._deferred_writes: dict[str, dict[str, Any]] | None = None

    def read_entry(self, slot: str, key: object) -> CacheEntry | None:
        """Return the entry in `slot` if it was written with `key`."""
        if self._directory is None:
            return None
        try:
            with ZipFile(self._directory / slot) as archive:
                header = json.loads(archive.read(_HEADER_NAME))
                if header["key"] != _hash_key(key):
                    return None
                frames = {name: pa.ipc.open_stream(archive.read(name)).read_pandas() for name in header["frames"]}
        except Exception as error:  # a damaged ZIP directory raises many types of exception
            log.debug("No cached %s: %r", slot, error)
            return None
        return CacheEntry(frames, header["values"])

    def write_entry(self, slot: str, key: object, entry: CacheEntry) -> None:
        """Replace the entry in `slot`. A failed write leaves the slot empty."""
        if self._directory is None:
            return
        header = {"key": _hash_key(key), "frames": list(entry.frames), "values": entry.values}
        members = {name: _serialize_frame(frame) for name, frame in entry.frames.items()}
        members[_HEADER_NAME] = json.dumps(header)
        if self._deferred_writes is None:
            self._write_archive(slot, members)
        else:
            self._deferred_writes[slot] = members

    def remove_entry(self, slot: str) -> None:
        """Leave `slot` empty."""
        if self._directory:
            with suppress(OSError):
                (self._directory / slot).unlink()

    def memoize(self, slot: str, key: object, compute_entry: Callable[[], CacheEntry]) -> CacheEntry:
        """Return the entry for `key`, which `compute_entry` provides unless it is in `slot`."""
        if (entry := self.read_entry(slot, key)) is None:
            self.write_entry(slot, key, entry := compute_entry())
        return entry

    @contextmanager
    def defer_writes(self) -> Iterator[None]:
        """Write the entries of the block when it ends, and discard them if it raises."""
        writes: dict[str, dict[str, Any]] = {}
        self._deferred_writes = writes
        try:
            yield
        finally:
            self._deferred_writes = None
        for slot, members in writes.items():
            self._write_archive(slot, members)

    def _write_archive(self, slot: str, members: Mapping[str, Any]) -> None:
        assert self._directory
        self.remove_entry(slot)
        try:
            self._directory.mkdir(parents=True, exist_ok=True)
            with ZipFile(self._directory / slot, "w") as archive:
                for name, content in members.items():
                    archive.writestr(name, content)
        except OSError as error:
            log.debug("Cannot cache %s: %r", slot, error)
            self.remove_entry(slot)


@cache
def _read_package_version() -> str:
    return importlib.metadata.version("tailgraph")


def _hash_key(key: object) -> str:
    return compute_cache_key(_FORMAT, _read_package_version(), key)


def _serialize_frame(frame: pd.DataFrame) -> Any:
    table, sink = pa.Table.from_pandas(frame, nthreads=1), pa.BufferOutputStream()
    with pa.ipc.new_stream(sink, table.schema) as writer:
        writer.write_table(table)
    return sink.getvalue()


NO_CACHE = TableCache()

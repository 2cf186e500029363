"""Read a dataset's sources for an ingest, and verify that they did not change after they were hashed."""

import json
import logging
from collections.abc import Iterator
from pathlib import Path

from graphstore.events.posted_changes import PostedChanges
from graphstore.filesystem.cache import hash_file
from graphstore.manifest import SOURCE_ROLES, Manifest
from graphstore.schema.table_cache import NO_CACHE, TableCache
from graphstore.store.state import ConcurrentChangeError
from graphstore.tables import GraphTables, build_tables

log = logging.getLogger(__name__)

_MAX_LOGGED_NOTES = 10


def read_verified_tables(
    manifest: Manifest, source_hashes_json: str, posted: PostedChanges | None = None, cache: TableCache = NO_CACHE
) -> GraphTables:
    """Build the tables of `manifest`, and raise `ConcurrentChangeError` if a file changed in the meantime.

    `source_hashes_json` is the result of `compute_source_hashes`. Recomputing it would fetch remote sources again.
    """
    log.info("Reading the files of %s", manifest.name)
    initial_stats = _read_file_stats(manifest)
    entries = (entry for role in SOURCE_ROLES for entry in json.loads(source_hashes_json)[role])
    expected_hashes = [file["sha256"] for entry in entries for file in (entry, entry.get("links")) if file]
    with cache.defer_writes():  # the keys of the entries contain the hashes
        tables = build_tables(manifest, posted, source_hashes_json, cache)
        hashes = list(map(hash_file, _iter_paths(manifest)))
        if _read_file_stats(manifest) != initial_stats or hashes != expected_hashes:
            raise ConcurrentChangeError(
                f"A file of '{manifest.name}' changed while it was being read. Nothing was written. "
                "Run again once the file is complete."
            )
    notes = tables.diagnostics.notes
    logged_notes = [note for note in notes if note.line][:_MAX_LOGGED_NOTES]
    for note in logged_notes:
        log.warning("%s", note)
    if len(notes) > len(logged_notes):
        log.info("`tailgraph check` lists what else was skipped or left unlinked in %s", manifest.name)
    return tables


def _iter_paths(manifest: Manifest) -> Iterator[Path]:
    sources = (source for role in SOURCE_ROLES for source in manifest.iter_sources(role))
    return (file.path for source in sources for file in (source, source.links) if file)


def _read_file_stats(manifest: Manifest) -> list[tuple[int, int]]:
    """Return each file's inode and change time. Unlike a hash, they reveal a change that was later reverted."""
    return [(stat.st_ino, stat.st_ctime_ns) for stat in map(Path.stat, _iter_paths(manifest))]

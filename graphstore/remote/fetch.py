"""Maintain the cached copies of a manifest's remote sources. Each copy is replaced atomically."""

import json
import logging
import shutil
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import asdict, dataclass
from functools import partial
from pathlib import Path
from typing import Literal
from uuid import uuid4

from filelock import FileLock

from graphstore.errors import InputError
from graphstore.filesystem.atomic import move_atomically, write_atomically
from graphstore.filesystem.cache import hash_file
from graphstore.filesystem.compression import open_bytes
from graphstore.filesystem.disk_space import translate_disk_errors
from graphstore.manifest import Manifest
from graphstore.manifest.source import Source
from graphstore.remote.errors import FetchError, NotFoundError, UnreachableError
lazy from graphstore.remote.download import download_file  # imports the HTTP client
lazy from graphstore.remote.sparql_extract import SparqlExtract  # imports rdflib

log = logging.getLogger(__name__)

# A run checks its sources for changes several times, and a source without a version must be fetched in full for each
# check. If that takes over `_SLOW_FETCH_SECONDS`, the process reuses the copy for `_FRESHNESS_FACTOR` times as long.
_SLOW_FETCH_SECONDS, _FRESHNESS_FACTOR = 1.0, 20
_PROCESS_ID = uuid4().hex


@dataclass
class _CacheMetadata:
    """The record of a cached copy's last fetch. The field names are keys of a JSON file beside the copy."""

    version: str = ""  # the server's ETag or Last-Modified date
    inputs: str = ""  # a digest of the local inputs that the copy depends on
    at: float = 0  # Unix time at which the fetch ended
    took: float = 0  # duration of the fetch, in seconds
    process: str = ""  # `_PROCESS_ID` of the process that fetched it

    def is_fresh(self, source: Source) -> bool:
        """Return whether the copy can be used without contacting the server."""
        if source.sha256 or source.refresh == "never":
            return True
        default_max_age = (
            _FRESHNESS_FACTOR * self.took
            if self.took > _SLOW_FETCH_SECONDS and not self.version and self.process == _PROCESS_ID
            else 0
        )
        return 0 <= time.time() - self.at < (default_max_age if source.refresh is None else source.refresh)


def fetch_sources(manifest: Manifest, mode: Literal["nothing", "missing", "changed"]) -> None:
    """Download remote sources and extract archive members into the cache.

    `mode` selects what to download: nothing, the missing files, or also the files that changed on the server.
    """
    downloaded_paths = set()  # several sources may be members of one archive
    # A crawl reads the other knowledge sources, so endpoints come last.
    for source in sorted(manifest.list_cached_sources(), key=lambda source: source.format == "sparql"):
        path = manifest.resolve_source_path(source)
        if source.url and mode == "nothing":
            if not (path.is_file() or source.optional):
                raise InputError(f"{source.redacted_url} is not downloaded yet. `tailgraph ingest` downloads it.")
        elif source.format == "sparql":
            extract = SparqlExtract(source, manifest)
            _update_cached_copy(source, path, extract.input_digest, mode == "changed", extract.write_file)
        elif source.url and path not in downloaded_paths:
            _update_cached_copy(source, path, source.sha256 or "", mode == "changed", partial(download_file, source))
            downloaded_paths.add(path)
        if source.member and path.is_file():
            _update_cached_copy(
                source,
                manifest.resolve_member_path(source),
                hash_file(path),
                False,
                partial(_extract_member, path, source.member),
            )


def _extract_member(
    archive_path: Path, member: str, target_path: Path, cached_version: str, has_cached_copy: bool
) -> str:
    with open_bytes(archive_path, member) as content, target_path.open("wb") as file:
        shutil.copyfileobj(content, file)
    return ""


def _lock_directory(directory: Path) -> FileLock:
    directory.mkdir(parents=True, exist_ok=True, mode=0o700)
    return FileLock(directory / ".lock")


def _update_cached_copy(
    source: Source, path: Path, input_digest: str, revalidate: bool, write_file: Callable[[Path, str, bool], str]
) -> None:
    """Fetch the copy at `path` if it is missing, if `input_digest` changed, or if `revalidate` is set and it is stale.

    `write_file(target_path, cached_version, has_cached_copy)` returns the new version. It may write no file if the
    cached copy is current.
    """
    metadata_path, partial_path = path.with_name(f".{path.name}.json"), path.parent / ".partial" / path.name
    has_cached_copy = False
    try:
        with translate_disk_errors(path.parent), _lock_directory(path.parent):
            metadata = _CacheMetadata()
            with suppress(FileNotFoundError, ValueError, TypeError):
                metadata = _CacheMetadata(**json.loads(metadata_path.read_bytes()))
            has_cached_copy = path.is_file() and metadata.inputs == input_digest
            if has_cached_copy and (not revalidate or metadata.is_fresh(source)):
                return
            start_time = time.time()
            partial_path.parent.mkdir(exist_ok=True)
            try:
                partial_path.unlink(missing_ok=True)  # a killed process may have left one
                version = write_file(partial_path, metadata.version if has_cached_copy else "", has_cached_copy)
                # Identical content keeps its inode, or a concurrent ingest would report that the file changed.
                if partial_path.exists() and not (has_cached_copy and hash_file(partial_path) == hash_file(path)):
                    metadata_path.unlink(missing_ok=True)  # a crash must not pair the old version with new content
                    move_atomically(partial_path, path)
            finally:
                shutil.rmtree(partial_path.parent)
            metadata = _CacheMetadata(version, input_digest, time.time(), time.time() - start_time, _PROCESS_ID)
            with write_atomically(metadata_path) as temporary_path:
                temporary_path.write_text(json.dumps(asdict(metadata)), encoding="utf-8")
    except FetchError as error:
        if has_cached_copy and isinstance(error, UnreachableError):
            log.warning(
                "%s: %s. Using the cached copy from %s", source.redacted_url, error, time.ctime(path.stat().st_mtime)
            )
        elif has_cached_copy or not (source.optional and isinstance(error, NotFoundError)):
            manual_hint = f", or download the file manually and save it as {path}"
            manual_hint = manual_hint if source.refresh == "never" and not input_digest else ""
            raise InputError(f"{source.redacted_url}: {error}. Check the URL and try again{manual_hint}.") from None
        else:
            log.warning("%s: %s. Continuing without this optional source", source.redacted_url, error)
    except OSError as error:
        raise InputError(f"{path.parent}: {error.strerror}. Set TAILGRAPH_HOME to a writable directory.") from None

"""A disk cache of sentence vectors, which runs, snapshots and concurrent processes share.

Each encoder and token limit has a directory of immutable shards. A shard holds vectors and the 64-bit hashes of their
passages, never the passages themselves.
"""

import hashlib
import logging
import secrets
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd
from safetensors import SafetensorError, safe_open
from safetensors.numpy import save

from graphstore.errors import DiskFullError
from graphstore.filesystem.atomic import write_atomically
from graphstore.filesystem.cache import compute_cache_key, get_cache_directory
from graphstore.filesystem.progress import show_progress
from graphstore.snapshot.ragged import HalfArray, IntArray
from models.text.encoder import TextEncoder

log = logging.getLogger(__name__)

_SHARD_SIZE = 1024  # passages; a kill loses at most this many


def encode_with_cache(encoder: TextEncoder, passages: Sequence[str], max_tokens: int, label: str) -> HalfArray:
    """Return the vectors `[passage_count, text_dim]` of `passages`, and encode only those that are not cached.

    An empty passage gets a zero vector. If all are empty, `text_dim` is 0. `label` names the passages in the log.
    """
    distinct_passages = sorted(dict.fromkeys(filter(None, passages)), key=len)  # so that batches have little padding
    revision = encoder.files.reference.rpartition("@")[2]
    table = _VectorTable(get_cache_directory() / "text" / compute_cache_key(revision, max_tokens), distinct_passages)
    table.read_new_shards()
    if missing_count := int(table.is_missing.sum()):
        log.info("Encoding the text of %s %s. Later runs read it from the cache.", f"{missing_count:,}", label)
        with show_progress(f"Encoding {label}", missing_count) as add_completed:
            while table.is_missing.any():
                with _hold_lock(table.directory):  # a concurrent process then encodes other passages than this one
                    table.read_new_shards()
                    if len(rows := np.flatnonzero(table.is_missing)[:_SHARD_SIZE]):
                        shard_passages = [distinct_passages[row] for row in rows]
                        table.add_shard(rows, encoder.encode_passages(shard_passages, max_tokens))
                previous_count, missing_count = missing_count, int(table.is_missing.sum())
                add_completed(previous_count - missing_count)
    row_by_passage = {passage: row for row, passage in enumerate(distinct_passages)}
    return table.vectors[np.array([row_by_passage.get(passage, -1) for passage in passages], np.int64)]


class _VectorTable:
    """The vectors of distinct passages, filled from the shards in `directory` and from new shards."""

    def __init__(self, directory: Path, passages: Sequence[str]) -> None:
        self.directory = directory
        digests = b"".join(hashlib.blake2b(passage.encode(), digest_size=8).digest() for passage in passages)
        self._keys = pd.Index(np.frombuffer(digests, "<i8"))
        self._known_paths: set[Path] = set()
        self.is_missing = np.ones(len(passages), bool)
        self.vectors: HalfArray = np.zeros((len(passages) + 1, 0), np.float16)  # the last row stays zero

    def read_new_shards(self) -> None:
        """Copy the missing vectors from the shards that have not been read. An unreadable shard is skipped."""
        with suppress(OSError):
            for path in sorted(set(self.directory.glob("*.safetensors")) - self._known_paths):
                self._known_paths.add(path)
                with suppress(OSError, SafetensorError), safe_open(path, "numpy") as shard:
                    rows = self._keys.get_indexer(pd.Index(shard.get_tensor("keys")))
                    if (is_needed := rows >= 0).any():
                        self._set_vectors(rows[is_needed], shard.get_tensor("vectors")[is_needed])

    def add_shard(self, rows: IntArray, vectors: HalfArray) -> None:
        """Set the vectors of `rows`, and write them as a shard if the directory is writable."""
        self._set_vectors(rows, vectors)
        self._known_paths.add(path := self.directory / f"{secrets.token_hex(8)}.safetensors")
        try:
            with write_atomically(path) as temporary_path:
                temporary_path.write_bytes(save({"keys": self._keys.to_numpy()[rows], "vectors": vectors}))
        except (OSError, DiskFullError):
            _warn_of_unwritable_cache(self.directory.parent)

    def _set_vectors(self, rows: IntArray, vectors: HalfArray) -> None:
        if not self.vectors.size:
            self.vectors = np.zeros((len(self.vectors), vectors.shape[1]), np.float16)
        self.vectors[rows], self.is_missing[rows] = vectors, False


@contextmanager
def _hold_lock(directory: Path) -> Iterator[None]:
    """Create `directory` and wait for its exclusive lock, as far as the file system allows."""
    with ExitStack() as stack:
        with suppress(ImportError, OSError):
            directory.mkdir(parents=True, exist_ok=True)
            import fcntl  # missing on Windows, which training supports

            fcntl.flock(stack.enter_context((directory / ".lock").open("ab")), fcntl.LOCK_EX)
        yield


@cache
def _warn_of_unwritable_cache(directory: Path) -> None:
    log.warning(
        "%s cannot be written, so each run encodes the text again. Set TAILGRAPH_HOME to a writable directory.",
        directory,
    )

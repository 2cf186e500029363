"""Read a dataset's tables from cached copies wherever the store is known to contain the same rows.

A read from the store creates a copy, and a load updates it. A table's `version` identifies its rows: the digest of a
source table, or the fingerprints of the parts in a derived one. Other clients can change a shared store, so there a
copy is used only if this run has read the table or, for the interactions, has compared a checksum.
"""

from collections.abc import Mapping

import numpy as np
import pandas as pd

import queries
from graphstore.engines.store import Store
from graphstore.readers.frames import to_categorical
from graphstore.schema import DERIVED_NODES, EDGES, INTERACTED, SOURCE_EDGES, SOURCE_NODES, Edge, hash_key
from graphstore.schema.digests import compute_table_digests
from graphstore.schema.table_cache import CacheEntry, TableCache
from graphstore.store.state import DatasetState
lazy from graphstore.tables.tables import GraphTables  # an export needs no reader

Table = str | Edge  # a node table is named by its label

_POPULARITY_PARTS = ("Item", "Popularity")
_MODULUS = 2**31 - 1  # a prime whose square fits in 64 bits


class StoredTables:
    """The tables of `dataset` in `store`, during one lease."""

    def __init__(self, store: Store, dataset: str, cache: TableCache) -> None:
        self._store, self._dataset, self._cache = store, dataset, cache
        self._copies: dict[Table, tuple[str, pd.DataFrame]] = {}  # those that are known to match the store

    def read_source_table(self, table: Table, state: DatasetState) -> tuple[pd.DataFrame, str]:
        """Return the stored rows of a source table, and their digest. It differs from `state` after a foreign write."""
        written_digest = state.tables.get(str(table), "") if state.sources else ""
        if written_digest and (frame := self._find_copy(table, written_digest)) is not None:
            return frame, written_digest
        frame = self._read_from_store(table)
        if (digest := compute_table_digests({table: frame})[str(table)]) == written_digest:
            self._save_copy(table, digest, frame)
        return frame, digest

    def read_graph(
        self, state: DatasetState
    ) -> tuple[dict[str, pd.DataFrame], dict[Edge, pd.DataFrame], dict[str, str]]:
        """Return all nodes and edges of the materialized dataset, and the digests of its source tables."""
        digests = {}

        def read_table(table: Table) -> pd.DataFrame:
            if table not in SOURCE_NODES and table not in SOURCE_EDGES:
                return self._read_derived_table(table, state)
            frame, digests[str(table)] = self.read_source_table(table, state)
            return frame

        nodes = {label: read_table(label) for label in SOURCE_NODES | DERIVED_NODES}
        return nodes, {edge: read_table(edge) for edge in EDGES}, digests

    def update_copies(self, tables: GraphTables, digests: Mapping[str, str]) -> None:
        """Record that a load has written the `tables` that are named in `digests`. An outdated copy is removed."""
        frames: list[tuple[Table, pd.DataFrame]] = [*tables.nodes.items(), *tables.edges.items()]
        for table, frame in frames:
            if str(table) in digests and table in self._copies:
                self._save_copy(table, digests[str(table)], frame)
            elif str(table) in digests:
                self._cache.remove_entry(str(table))

    def _read_derived_table(self, table: Table, state: DatasetState) -> pd.DataFrame:
        is_popularity = "Popularity" in str(table).split("-")
        version = str(
            {part: value for part, value in state.parts.items() if (part in _POPULARITY_PARTS) == is_popularity}
        )
        if (frame := self._find_copy(table, version)) is None:
            self._save_copy(table, version, frame := self._read_from_store(table))
        return frame

    def _find_copy(self, table: Table, version: str) -> pd.DataFrame | None:
        if table in self._copies and self._copies[table][0] == version:
            return self._copies[table][1].copy(deep=False)
        if not (self._is_cacheable(table) and (entry := self._cache.read_entry(str(table), version))):
            return None
        frame = entry.frames["rows"]
        if self._store.is_shared and self._read_checksum() != _compute_checksum(frame):
            return None
        self._copies[table] = version, frame
        return frame.copy(deep=False)

    def _read_from_store(self, table: Table) -> pd.DataFrame:
        if isinstance(table, str):
            return self._store.read_nodes(self._dataset, table)
        frame = self._store.read_edges(self._dataset, table)
        if table == INTERACTED:
            return frame.assign(source=to_categorical(frame["source"]), target=to_categorical(frame["target"]))
        return frame

    def _save_copy(self, table: Table, version: str, frame: pd.DataFrame) -> None:
        self._copies[table] = version, frame.copy(deep=False)
        if self._is_cacheable(table):
            self._cache.write_entry(str(table), version, CacheEntry({"rows": frame}))

    def _is_cacheable(self, table: Table) -> bool:
        return table == INTERACTED or not self._store.is_shared

    def _read_checksum(self) -> int:
        cypher = queries.load_query("neo4j/interaction_checksum")
        pages = self._store.iter_pages(self._dataset, INTERACTED.source)
        return sum(self._store.run_query(cypher, **page, modulus=_MODULUS)[0][0] for page in pages)


def _compute_checksum(interactions: pd.DataFrame) -> int:
    """Return a sum that depends on the nodes and properties of each row. `np.fmod` is Cypher's `%`."""

    def hash_nodes(column: str) -> np.ndarray:
        keys = to_categorical(interactions[column])
        return (np.fromiter(map(hash_key, keys.categories.tolist()), np.int64) % _MODULUS)[keys.codes]

    weights = np.fmod(interactions["weight"].to_numpy() * 1048573, _MODULUS).astype(np.int64)
    timestamps, folds = interactions["timestamp"].to_numpy(), interactions["fold"].to_numpy()
    values = np.fmod(np.fmod(timestamps, _MODULUS) + 1000003 * folds + weights, _MODULUS)
    sources = hash_nodes("source")
    return int(np.fmod(sources * hash_nodes("target") % _MODULUS * values + sources, _MODULUS).sum())

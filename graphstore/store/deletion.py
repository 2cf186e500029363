"""Describe what a step is about to delete from a dataset, so that it can be checked before anything is written."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

import pandas as pd

from graphstore.engines.store import Store
from graphstore.schema import NODES, SOURCE_EDGES, Edge
from graphstore.schema.digests import compute_table_digests


class DeletedEdges(NamedTuple):
    """The deletions in one source edge table."""

    pairs: pd.DataFrame  # the sources and targets of the relationships to delete between nodes that are kept
    stored_digest: str | None = None  # the stored table's digest; None if a new relationship replaces each deleted one


@dataclass(frozen=True)
class Deletion:
    """The nodes and relationships to delete. A source edge table that is not in `edges` must lose no relationship."""

    keys: Mapping[str, list[str]]  # by label
    edges: Mapping[Edge, DeletedEdges] = field(default_factory=dict)
    is_whole_dataset: bool = False


def plan_dataset_deletion(store: Store, dataset: str) -> Deletion:
    """Return the deletion of all nodes and relationships of `dataset`."""
    deleted_edges = {}
    with store.cache_node_keys():
        for edge in SOURCE_EDGES:
            stored = store.read_edges(dataset, edge)
            stored_digest = None if stored.empty else compute_table_digests({edge: stored})[str(edge)]
            deleted_edges[edge] = DeletedEdges(pd.DataFrame(columns=["source", "target"]), stored_digest)
        keys = {label: store.read_keys(dataset, label) for label in NODES}
    return Deletion(keys, deleted_edges, is_whole_dataset=True)

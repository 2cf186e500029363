"""Open one dataset of the store for reading."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

import queries
from graphstore.engines.store import Store
from graphstore.errors import InputError
from graphstore.filesystem.dataset_references import resolve_dataset_name
from graphstore.store.consistent_read import DEFAULT_TIMEOUT_SECONDS, open_consistent_store
from graphstore.workspace import Workspace


class StoredDataset(NamedTuple):
    """An open store and the state of one of its datasets."""

    store: Store
    name: str
    sources: str  # the source hashes of the last ingest, as JSON
    options: str  # the options of the last materialization, as JSON; "" until the dataset is materialized

    def require_hyperedges(self) -> None:
        """Raise `InputError` if the dataset is not materialized."""
        if not self.options:
            raise InputError(f"'{self.name}' has no hyperedges yet. Run `tailgraph materialize` on it.")

    def query_by_keys(self, query_name: str, keys: list[str], **slots: str) -> list[list[Any]]:
        """Run the query `query_name` of queries/explore with the parameter `$keys`, and return its rows."""
        return self.store.run_query(queries.load_query(f"explore/{query_name}", **slots), keys=keys) if keys else []


@contextmanager
def open_dataset(
    workspace: Workspace, dataset: str | Path | None, timeout_seconds: float = DEFAULT_TIMEOUT_SECONDS
) -> Iterator[StoredDataset]:
    """Open `dataset`, which is a name in the store or a manifest's path. None selects the store's only dataset."""
    name = resolve_dataset_name(dataset) if dataset else None
    with open_consistent_store(workspace, timeout_seconds, name) as store:
        datasets = store.read_datasets()
        available_names = ", ".join(sorted(datasets))
        if not datasets:
            raise InputError("The store holds no graph yet. Load one with `tailgraph ingest DATASET`.")
        if not name and len(datasets) > 1:
            raise InputError(
                f"The store holds several datasets: {available_names}. Select one, as in dataset={min(datasets)}."
            )
        name = name or min(datasets)
        if name not in datasets:
            raise InputError(
                f"The store holds no dataset '{name}'. Run `tailgraph ingest` on it, or use {available_names}."
            )
        yield StoredDataset(store, name, datasets[name]["sources"], datasets[name]["options"])

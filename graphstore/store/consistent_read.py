"""Read the graph with a guarantee that no partial or concurrent write affects the result."""

import logging
from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import contextmanager
from typing import Any

from graphstore.engines import open_store
from graphstore.engines.store import QueryLimits, Store
from graphstore.errors import InputError
from graphstore.filesystem.polling import wait_until
from graphstore.workspace import Workspace

log = logging.getLogger(__name__)

DEFAULT_TIMEOUT_SECONDS = 60.0
_MAX_TIMEOUT_SECONDS = 86_400


@contextmanager
def open_consistent_store(
    workspace: Workspace,
    timeout_seconds: float = DEFAULT_TIMEOUT_SECONDS,
    dataset: str | None = None,
    *,
    mentioned_names: Collection[str] = (),
) -> Iterator[Store]:
    """Open a read-only store. `timeout_seconds` limits each statement, and the wait for a writer to finish.

    Raise InputError, on entry or on exit, unless the required datasets were complete and unchanged throughout the
    block, so use the results only after it. The required datasets are `dataset` if it is given, otherwise those in
    `mentioned_names`, and all datasets if there are none.
    """

    def select_required(stored_names: Collection[str]) -> Collection[str]:
        return [dataset] if dataset else [name for name in stored_names if name in mentioned_names] or stored_names

    if not 0 < timeout_seconds <= _MAX_TIMEOUT_SECONDS:
        raise InputError(
            f"The query timeout must be above 0 and at most {_MAX_TIMEOUT_SECONDS:,} seconds, not {timeout_seconds:g}."
        )
    with open_store(workspace, limits=QueryLimits(timeout_seconds)) as store:
        nodes_before = _wait_for_writers(store, select_required, timeout_seconds)
        yield store
        nodes_after = store.read_datasets() if store.is_shared else nodes_before
    all_names = nodes_before.keys() | nodes_after.keys()
    changed_names = {name for name in all_names if _get_version(nodes_before, name) != _get_version(nodes_after, name)}
    inconsistent_names = changed_names | _find_incomplete_datasets(nodes_before)
    if conflicts := inconsistent_names.intersection(select_required(all_names)):
        raise InputError(f"Another run wrote '{min(conflicts)}' while it was being read. Try again.")
    if inconsistent_names and not dataset:
        log.warning(
            "Rows of %s, if the result has any, come from a half-written graph", ", ".join(sorted(inconsistent_names))
        )


def _wait_for_writers(
    store: Store, select_required: Callable[[Collection[str]], Collection[str]], timeout_seconds: float
) -> dict[str, dict[str, Any]]:
    """Wait until no run is writing a required dataset, and return the Dataset nodes as they were at that moment."""
    nodes: dict[str, dict[str, Any]] = {}

    def find_blocking_dataset() -> str | None:
        return min(_find_incomplete_datasets(nodes).intersection(select_required(nodes)), default=None)

    def is_readable() -> bool:
        nonlocal nodes
        nodes = store.read_datasets()
        if (name := find_blocking_dataset()) is None:
            return True
        # The version is read again because the writer may have finished and released its lease in between.
        if not store.is_leased(name) and _get_version(store.read_datasets(), name) == _get_version(nodes, name):
            raise InputError(
                f"The graph of '{name}' is half-written: a run on it was interrupted. Run `tailgraph ingest` on it, "
                "or restrict the query to another dataset by name."
            )
        return False

    if not wait_until(is_readable, timeout_seconds):
        raise InputError(
            f"Another run is still writing '{find_blocking_dataset()}'. Retry later, or increase the timeout."
        )
    return nodes


def _find_incomplete_datasets(nodes: Mapping[str, Mapping[str, Any]]) -> set[str]:
    return {name for name, node in nodes.items() if node.get("state") == "building"}


def _get_version(nodes: Mapping[str, Mapping[str, Any]], name: str) -> list[Any]:
    """Return the properties of the Dataset node `name` that a write changes."""
    return [nodes.get(name, {}).get(key) for key in ("state", "sources", "options", "revision")]

"""Compute each item's popularity, and group the items into popularity levels of nearly equal size."""

from bisect import bisect_left
from collections.abc import Collection
from itertools import batched, pairwise
from typing import Any

import queries
from graphstore.engines.store import Store
from graphstore.manifest import Manifest
from graphstore.snapshot.types import get_validation_fold


def count_popularity(store: Store, manifest: Manifest, item_keys: Collection[str] | None = None) -> None:
    """Set `popularity` on the items with `item_keys`, or on all items if that is None."""
    dataset = manifest.name
    folds = {"test_fold": manifest.split.fold, "validation_fold": get_validation_fold(manifest.split.fold)}
    if item_keys is None:
        cypher = queries.load_query("materialize/popularity_count", condition="i.hash >= $low AND i.hash < $high")
        store.run_paged_query(cypher, dataset, "Item", **folds)
        return
    cypher = queries.load_query("materialize/popularity_count", condition="i.key IN $keys")
    for keys in batched(sorted(item_keys), store.page_size, strict=False):
        store.run_query(cypher, dataset=dataset, keys=list(keys), **folds)


def find_overwritten_counts(store: Store, dataset: str) -> set[str]:
    """Return the keys of the items whose `popularity` another client of a shared store may have overwritten."""
    cypher = queries.load_query("neo4j/overwritten_popularity")
    pages = store.iter_pages(dataset, "Item") if store.is_shared else ()
    return {key for page in pages for key in store.run_query(cypher, **page)[0][0]}


def materialize_popularity(store: Store, manifest: Manifest) -> None:
    """Create the Popularity nodes from the items' `popularity`, and link each item to the node of its level."""
    dataset = manifest.name
    cuts = _find_level_cuts(store, dataset, manifest.graph.popularity_levels)
    for level, (lower_cut, upper_cut) in enumerate(pairwise(cuts), 1):
        node = {"dataset": dataset, "key": f"{dataset}:Popularity:{level}", "level": level}
        store.run_query(queries.load_query("materialize/popularity_level"), **node, above=lower_cut, upto=upper_cut)
    store.run_paged_query(queries.load_query("materialize/popularity_attach"), dataset, "Item")


def _find_level_cuts(store: Store, dataset: str, max_level_count: int) -> list[int]:
    """Return -1 followed by the highest popularity of each level.

    Dynamic programming finds the levels with the minimum sum of squared sizes. Items of equal popularity share a level.
    """
    # All values are floats because Ladybug binds a small integer as INT8, whose square overflows.
    rows = store.run_query(queries.load_query("materialize/popularity_bins"), dataset=dataset)
    bins = [{"popularity": float(popularity), "covered": float(cumulative)} for popularity, cumulative in rows]
    partitions: list[dict[str, Any]] = [{"covered": 0.0, "cost": 0.0, "cuts": [-1.0]}]  # the best for each prefix
    level_count, item_count = min(max_level_count, len(bins)), max((row["covered"] for row in bins), default=0.0)
    max_cost = _compute_quantile_cost(sorted(row["covered"] for row in bins), level_count)
    for remaining_count in reversed(range(level_count)):
        parameters = {"bins": bins, "best": partitions}
        result = store.execute_query(queries.load_query("materialize/popularity_extend"), parameters)
        # A prefix is dropped if even equal sizes of the remaining levels would exceed `max_cost`.
        partitions = [
            partition
            for partition in (dict(zip(result.columns, row, strict=True)) for row in result.rows)
            if (item_count - partition["covered"]) ** 2 <= (max_cost - partition["cost"]) * remaining_count
        ]
    return [int(cut) for cut in max(partitions, key=lambda partition: partition["covered"])["cuts"]]


def _compute_quantile_cost(cumulative_counts: list[float], level_count: int) -> float:
    """Return the sum of the squared sizes of levels that end at quantiles, which is an upper bound of the minimum."""
    quantiles = (cumulative_counts[-1] * level / level_count for level in range(1, level_count + 1))
    ends = [cumulative_counts[bisect_left(cumulative_counts, quantile)] for quantile in quantiles]
    return sum((end - start) ** 2 for start, end in pairwise([0, *ends]))

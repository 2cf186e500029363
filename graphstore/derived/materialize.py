"""Rebuild the outdated parts of a dataset's derived graph. All graph processing runs inside the database."""

import logging
from collections.abc import Collection, Mapping

import queries
from graphstore.derived.fingerprints import compute_fingerprints
from graphstore.derived.hyperedges import ANCHOR_LABELS, GROWABLE_LABELS, materialize_kind
from graphstore.derived.popularity import count_popularity, materialize_popularity
from graphstore.engines.store import Store
from graphstore.manifest import Manifest
from graphstore.schema import INTERACTED
from graphstore.store.state import DatasetState

log = logging.getLogger(__name__)


def find_outdated_keys(store: Store, dataset: str, current_parts: Collection[str]) -> dict[str, list[str]]:
    """Return, by label, the keys of the derived nodes that belong to none of `current_parts`."""
    cypher = queries.load_query("materialize/outdated")
    keys_by_page = (
        store.run_query(cypher, **page, current_kinds=list(current_parts))[0][0]
        for page in store.iter_pages(dataset, "Hyperedge")
    )
    popularity_keys = [] if "Popularity" in current_parts else store.read_keys(dataset, "Popularity")
    return {"Hyperedge": [key for keys in keys_by_page for key in keys or ()], "Popularity": popularity_keys}


def materialize_parts(store: Store, manifest: Manifest, current_parts: Collection[str]) -> None:
    """Rebuild the degrees, the popularity and each hyperedge kind, except the parts named in `current_parts`.

    The caller must have deleted the nodes of `find_outdated_keys`.
    """
    dataset = manifest.name
    for label in GROWABLE_LABELS:
        if label not in current_parts:
            store.run_paged_query(queries.load_query("materialize/degree", label=label), dataset, label)
    if "Item" not in current_parts:
        count_popularity(store, manifest)
    if "Popularity" not in current_parts:
        materialize_popularity(store, manifest)
    pages = list(store.iter_pages(dataset, *ANCHOR_LABELS))
    for kind, cypher in manifest.load_hyperedge_queries().items():
        if kind not in current_parts:
            log.info("Materializing %s hyperedges", kind)
            materialize_kind(store, manifest, kind, cypher, pages)


def recount_changed_items(
    store: Store, manifest: Manifest, old_state: DatasetState, digests: Mapping[str, str], item_keys: Collection[str]
) -> dict[str, str]:
    """Update the part "Item" after a load, and return its fingerprint by name, or nothing if it needs a rebuild.

    The load changed the tables of `old_state` to those with `digests`. `item_keys` include the items that it added,
    and those whose interactions it changed.
    """
    recounted_digests = {name: digests[name] for name in ("Item", "User", str(INTERACTED))}
    old_fingerprint, recounted_fingerprint, new_fingerprint = (
        compute_fingerprints(manifest, tables)["Item"]
        for tables in (old_state.tables, old_state.tables | recounted_digests, digests)
    )
    if old_state.parts.get("Item") != old_fingerprint or recounted_fingerprint != new_fingerprint:
        return {}
    count_popularity(store, manifest, item_keys)
    return {"Item": new_fingerprint}

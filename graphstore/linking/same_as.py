"""Group the nodes that `owl:sameAs` declares to be names of one entity."""

from collections.abc import Iterable

import pyarrow as pa
import pyarrow.compute as pc

from graphstore.readers.triples.spill import SpillTable
from graphstore.readers.triples.terms import to_string_array


def find_equivalent_nodes(same_as: SpillTable, nodes: Iterable[str]) -> dict[str, list[str]]:
    """Map each of `nodes` that has other names, and each of those names, to the sorted list of all its names.

    `same_as` is symmetric and transitive.
    """
    groups: dict[str, list[str]] = {}  # the members of a group share one list
    pending_nodes = set(nodes) if same_as.row_count else set()
    visited_nodes = set(pending_nodes)
    while pending_nodes:
        node_array = to_string_array(list(pending_nodes))
        pairs = pa.concat_tables(
            page.filter(pc.or_(pc.is_in(page["head"], node_array), pc.is_in(page["tail"], node_array)))
            for page in same_as
        )
        for pair in zip(pairs["head"].to_pylist(), pairs["tail"].to_pylist(), strict=True):
            smaller, larger = sorted((groups.setdefault(node, [node]) for node in pair), key=len)
            if smaller is not larger:
                larger += smaller
                groups |= dict.fromkeys(smaller, larger)
        pending_nodes = groups.keys() - visited_nodes
        visited_nodes |= pending_nodes
    for group in {id(group): group for group in groups.values()}.values():
        group.sort()
    return groups

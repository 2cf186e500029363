"""Extract the k-hop neighbourhood of seed nodes from a table of facts. The result does not depend on row order."""

import logging

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from graphstore.errors import InputError
from graphstore.manifest import GraphOptions
from graphstore.readers.triples.spill import PAGE_ROWS, SpillTable, deduplicate_table

log = logging.getLogger(__name__)

MAX_SEED_NEIGHBOURS = 1000  # per seed node and direction; the first by name are taken
MAX_FACTS = 5_000_000
DIRECTIONS = (("head", "tail"), ("tail", "head"))


def extract_neighbourhood(
    facts: SpillTable, seed_nodes: pa.Array, options: GraphOptions, max_new_nodes: int | None = None
) -> pa.Table:
    """Return the sorted, distinct facts between nodes within `options.ingest_hops` hops of `seed_nodes`.

    Facts between two nodes of the last hop are excluded. A hop that finds more than `max_new_nodes` nodes keeps those
    with the most edges to the previous hop, breaking ties by name.
    """
    visited = frontier = pc.unique(seed_nodes)
    inner_count = 0  # `visited` is ordered by hop, and its first `inner_count` nodes precede the last hop
    for hop in range(options.ingest_hops):
        collectors = [
            _NeighbourCollector(*direction, frontier, options.hub_degree if hop else MAX_SEED_NEIGHBOURS, hop == 0)
            for direction in DIRECTIONS
        ]
        for page in facts if len(frontier) else ():
            for collector in collectors:
                collector.add_page(page)
        new_nodes = pa.concat_tables(collector.get_pairs() for collector in collectors)
        new_nodes = new_nodes.filter(pc.invert(pc.is_in(new_nodes["neighbour"], visited)))
        new_nodes = new_nodes.group_by("neighbour").aggregate([([], "count_all")])
        if max_new_nodes and len(new_nodes) > max_new_nodes:
            log.info(
                "Hop %s found %s nodes. Keeping the %s with the most edges", hop + 1, len(new_nodes), max_new_nodes
            )
            new_nodes = new_nodes.sort_by([("count_all", "descending"), ("neighbour", "ascending")])[:max_new_nodes]
        frontier = new_nodes["neighbour"].combine_chunks()
        inner_count, visited = len(visited), pa.concat_arrays([visited, frontier])
    return _select_facts(facts, visited.sort(), visited[:inner_count])


def _select_facts(facts: SpillTable, sorted_nodes: pa.Array, inner_nodes: pa.Array) -> pa.Table:
    """Return the sorted, distinct facts between `sorted_nodes` that have an endpoint in `inner_nodes`."""
    is_inner = pc.is_in(sorted_nodes, inner_nodes)
    # The endpoints are indexes into `sorted_nodes`, which are faster to compare and to hash than names.
    subgraph = _set_endpoints(facts.schema.empty_table(), pa.array([], pa.int32()), pa.array([], pa.int32()))
    for page in facts:
        heads = pc.index_in(page["head"], sorted_nodes)
        page, heads = page.filter(heads.is_valid()), heads.drop_null()
        tails = pc.index_in(page["tail"], sorted_nodes)
        is_kept = pc.or_(is_inner.take(heads), is_inner.take(tails))  # null for a tail that is not in `sorted_nodes`
        subgraph = pa.concat_tables([subgraph, _set_endpoints(page, heads, tails).filter(is_kept)])
        if len(subgraph) > MAX_FACTS:
            subgraph = _enforce_fact_limit(deduplicate_table(subgraph))
    subgraph = deduplicate_table(subgraph).sort_by([(name, "ascending") for name in subgraph.column_names])
    return _set_endpoints(subgraph, sorted_nodes.take(subgraph["head"]), sorted_nodes.take(subgraph["tail"]))


def _set_endpoints(facts: pa.Table, heads: pa.Array, tails: pa.Array) -> pa.Table:
    return pa.table({name: facts[name] for name in facts.column_names} | {"head": heads, "tail": tails})


def _enforce_fact_limit(table: pa.Table) -> pa.Table:
    if len(table) > MAX_FACTS:
        raise InputError(
            f"More than {MAX_FACTS:,} facts are reachable from the catalogue. "
            "Lower graph.hops or graph.hub_degree, or restrict the sources' `predicates`."
        )
    return table


class _NeighbourCollector:
    """An accumulator of the neighbours of `nodes` in one direction, pruned periodically to bound its memory.

    A node with more than `max_degree` neighbours is a hub and contributes none. If `are_seeds` is true, it contributes
    its first `max_degree` neighbours by name instead.
    """

    def __init__(
        self, node_column: str, neighbour_column: str, nodes: pa.Array, max_degree: int, are_seeds: bool
    ) -> None:
        self._node_column, self._neighbour_column = node_column, neighbour_column
        self._nodes, self._max_degree, self._are_seeds = nodes, max_degree, are_seeds
        self._pairs = pa.table({"node": pa.array([], pa.int32()), "neighbour": pa.array([], pa.string())})
        self._is_hub = np.zeros(len(nodes), bool)
        self._pair_count_after_pruning = 0

    def add_page(self, page: pa.Table) -> None:
        """Collect the neighbours from one page of facts."""
        node_indices = pc.index_in(page[self._node_column], self._nodes).fill_null(-1).to_numpy()
        mask = (node_indices >= 0) & ~self._is_hub[node_indices]
        pairs = pa.table({"node": node_indices[mask], "neighbour": page[self._neighbour_column].filter(mask)})
        self._pairs = pa.concat_tables([self._pairs, pairs])
        if len(self._pairs) > 2 * self._pair_count_after_pruning + PAGE_ROWS:
            self._prune_pairs()

    def _prune_pairs(self) -> None:
        pairs = deduplicate_table(self._pairs)
        node_indices = pairs["node"].to_numpy()
        exceeds_limit = np.bincount(node_indices, minlength=len(self._nodes)) > self._max_degree
        self._pairs = pairs.filter(~exceeds_limit[node_indices])
        if self._are_seeds:
            hub_pairs = pairs.filter(exceeds_limit[node_indices]).sort_by(
                [("node", "ascending"), ("neighbour", "ascending")]
            )
            node_indices = hub_pairs["node"].to_numpy()
            ranks = np.arange(len(node_indices)) - node_indices.searchsorted(node_indices)
            self._pairs = pa.concat_tables([self._pairs, hub_pairs.filter(ranks < self._max_degree)])
        else:
            self._is_hub |= exceeds_limit
        self._pair_count_after_pruning = len(_enforce_fact_limit(self._pairs))

    def get_pairs(self) -> pa.Table:
        """Return the pruned pairs, with the columns `node` (an index into `nodes`) and `neighbour` (a name)."""
        self._prune_pairs()
        return self._pairs

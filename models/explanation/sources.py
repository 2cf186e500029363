"""The links from the items of a batch of lists to the source items, which are the model's input.

A *pair* is an attribution and one item of its list. Its index is `attribution_index * width + position`, where `width`
is the length of the longest list. No item is linked to a source that is the item, or has its title or its entity.
"""

from collections.abc import Sequence
from functools import cached_property
from itertools import chain, pairwise
from typing import NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from graphstore.snapshot import BoolArray, FloatArray, IntArray, Ragged
from graphstore.snapshot.ragged import concatenate_ranges
from models.explanation.baskets import MIN_OWNER_COUNT, Baskets
from models.explanation.catalogue import Catalogue
from models.explanation.facts import CatalogueFacts
from models.interfaces.attribution import Attribution

_MIN_SIMILARITY = 1e-3  # lets the weights order the sources that share no basket with an item


class LinkIndex:
    """The titles, facts and baskets of a catalogue, as arrays that all batches share."""

    def __init__(self, catalogue: Catalogue, facts: CatalogueFacts, baskets: Sequence[Baskets]) -> None:
        self._catalogue, self.facts = catalogue, facts
        self.baskets = [kind for kind in baskets if len(kind.items.values)]
        self.title_ids = pd.factorize(np.array(facts.graph.titles, object))[0]  # [item_count]
        self.id_by_predicate = {name: index for index, name in enumerate(dict.fromkeys(["", *facts.predicates]))}
        self.predicate_ids = np.array([self.id_by_predicate[name] for name in facts.predicates], np.int64)
        self._node_ratings = np.full(facts.graph.nodes, np.nan)

    def rate_nodes(self, nodes: IntArray) -> NDArray[np.float64]:
        """Return the value of sharing each of `nodes`: up to 1 if it is rare, and 0 if its name is only an id."""
        # Checking a name is slow, so each node is rated at its first use.
        for node in {*nodes[np.isnan(self._node_ratings[nodes])].tolist()}:
            rarity = self.facts.compute_rarity(int(self.facts.node_item_counts[node]))
            self._node_ratings[node] = (0.2 + 0.8 * rarity) * self._catalogue.has_display_name(node)
        return np.asarray(self._node_ratings[nodes], np.float64)


class Cooccurrence(NamedTuple):
    """A source item, and the baskets of one kind that it shares with a listed item."""

    source: int
    shared_count: int
    unit_name: str


class SharedFacts(NamedTuple):
    """Facts of listed items, each of which some sources also have or, if direct, whose node is their entity."""

    pairs: IntArray
    ratings: NDArray[np.float64]  # the informativeness, which is higher if few items have the fact and many sources do
    relations: IntArray
    nodes: IntArray
    sources: IntArray  # the one that has the most influence on the item
    source_counts: IntArray
    is_direct: BoolArray


class SourceLinks:
    """The facts and baskets that link each pair's item to the source items of its attribution.

    A source's influence on an item's score is estimated as its weight times the cosine similarity of their baskets.
    """

    def __init__(
        self, index: LinkIndex, lists: Sequence[Sequence[int]], attributions_by_list: Sequence[Sequence[Attribution]]
    ) -> None:
        self._index, self._graph = index, index.facts.graph
        self.attributions = [*chain(*attributions_by_list)]
        attribution_rows = Ragged.from_lengths([*map(len, attributions_by_list)], range(len(self.attributions)))
        self.list_by_attribution = attribution_rows.row_indices
        self.items = Ragged.from_lists(lists).to_padded(0)[self.list_by_attribution]  # [attribution_count, width]
        self.width = self.items.shape[1]
        source_lists = [entry.sources if entry.has_source_items else () for entry in self.attributions]
        self._sources = Ragged.from_lists(source_lists)
        self._attribution_by_source = self._sources.row_indices

        # These arrays have the axes [kind_count,] source_count, width.
        sources, items = self._sources.values[:, None], self.items[self._attribution_by_source]
        titles, entities = index.title_ids, self._graph.item_entity
        self._is_duplicate = (titles[sources] == titles[items]) | (entities[sources] == entities[items])
        self._shared_counts, similarities = np.zeros((2, len(index.baskets), *items.shape), np.float32)
        source_ranges = pairwise(self._sources.offsets[attribution_rows.offsets].tolist())
        for list_items, (start, end) in zip(lists, source_ranges, strict=True):
            for kind_index, kind in enumerate(index.baskets if start < end else ()):
                cells = kind_index, slice(start, end), slice(len(list_items))
                list_sources = self._sources.values[start:end].tolist()
                self._shared_counts[cells], similarities[cells] = kind.compare_items(list_sources, list_items)
        weights = (
            entry.source_weights or [1] * len(row) for entry, row in zip(self.attributions, source_lists, strict=True)
        )
        self._influences = (similarities + _MIN_SIMILARITY) * np.fromiter(chain(*weights), np.float32)[:, None]

    def has_other_source(self, pairs: IntArray) -> BoolArray:
        """Return whether each of `pairs` has a source item that is no duplicate of its item."""
        source_indices, positions = (~self._is_duplicate).nonzero()
        linked_pairs = self._attribution_by_source[source_indices] * self.width + positions
        return np.bincount(linked_pairs, minlength=self.items.size)[pairs] > 0

    def _match_facts(self) -> SharedFacts:
        """Return every fact that links a pair's item to its sources, in ascending order of relation and node."""
        facts, sources, node_count = self._index.facts, self._sources, self._graph.nodes
        # A source's key encodes a fact and the source's index. The source's entity is a fact of an extra relation.
        direct_base, source_count = len(facts.predicates) * node_count, len(sources.values)
        source_indices, relations, nodes = facts.select_facts(sources.values)
        entity_keys = (direct_base + self._graph.item_entity[sources.values]) * source_count + np.arange(source_count)
        keys = np.concatenate([(relations * node_count + nodes) * source_count + source_indices, entity_keys])
        keys.sort()
        keys = keys[np.diff(keys, prepend=-1) > 0]

        pairs, relations, nodes = facts.select_facts(self.items.ravel())
        order = np.argsort(relations * node_count + nodes)
        pairs, relations, nodes = pairs[order], relations[order], nodes[order]
        source_bounds = sources.offsets[pairs // self.width + np.array([[0], [1]])]
        direct_bounds, shared_bounds = (
            keys.searchsorted((base + nodes) * source_count + source_bounds)
            for base in (direct_base, relations * node_count)
        )
        is_direct = direct_bounds[0] < direct_bounds[1]
        starts, ends = np.where(is_direct, direct_bounds, shared_bounds)
        (matches,) = (starts < ends).nonzero()
        pairs, relations, nodes, is_direct = (column[matches] for column in (pairs, relations, nodes, is_direct))

        # Each match has a run of links, one per source.
        lengths = (ends - starts)[matches]
        run_starts, source_indices = lengths.cumsum() - lengths, keys[concatenate_ranges(starts[matches], lengths)]
        source_indices %= max(source_count, 1)
        cells = source_indices * self.width + (pairs % self.width).repeat(lengths)
        influences: FloatArray = np.where(self._is_duplicate, -1, self._influences.max(0, initial=0)).take(cells)
        counts = np.add.reduceat(influences >= 0, run_starts, dtype=np.int64)
        (best_links,) = (influences == np.maximum.reduceat(influences, run_starts).repeat(lengths)).nonzero()
        best_sources = sources.values[source_indices[best_links[best_links.searchsorted(run_starts)]]]
        node_ratings = np.where(is_direct, counts > 0, self._index.rate_nodes(nodes) * counts**0.3)
        ratings = facts.informativeness[relations] * node_ratings
        return SharedFacts(pairs, ratings, relations, nodes, best_sources, counts, is_direct)

    def find_best_facts(self, pairs: IntArray, predicate_ids: IntArray) -> tuple[BoolArray, SharedFacts]:
        """Return which of `pairs` have a shared fact, and the best rated fact of each of those.

        `predicate_ids` has the required value of `LinkIndex.id_by_predicate` for each pair, or 0 for any predicate.
        """
        facts, pair_count = self._match_facts(), self.items.size
        fact_keys = np.concatenate([facts.pairs, self._index.predicate_ids[facts.relations] * pair_count + facts.pairs])
        order = np.lexsort((np.tile(facts.ratings, 2), fact_keys))
        fact_keys, keys = fact_keys[order], predicate_ids * pair_count + pairs
        ends = fact_keys.searchsorted(keys, "right")
        is_found = fact_keys.searchsorted(keys) < ends
        rows = order[ends[is_found] - 1] % max(len(facts.pairs), 1)
        return is_found, SharedFacts(*(column[rows] for column in facts))

    @cached_property
    def _cooccurrences(self) -> tuple[Ragged, IntArray, IntArray]:
        """For each pair, the sources that share enough baskets, by descending influence; their counts; their kinds."""
        cells = ((self._shared_counts >= MIN_OWNER_COUNT) & ~self._is_duplicate).nonzero()
        kinds, source_indices, positions = cells
        pairs, influences = (
            self._attribution_by_source[source_indices] * self.width + positions,
            self._influences[cells],
        )
        # The bits of a positive float have its order, so one integer sorts by pair and then by descending influence.
        order = np.argsort((pairs << 32) - influences.view(np.int32), kind="stable")
        lengths = np.bincount(pairs, minlength=self.items.size)
        sources = Ragged.from_lengths(lengths, self._sources.values[source_indices[order]])
        return sources, self._shared_counts[cells][order].astype(np.int64), kinds[order]

    def count_shared_baskets(self, pairs: IntArray) -> IntArray:
        """Return the count that `find_cooccurrence` gives each of `pairs`, or 0, if no baskets are of a single user."""
        sources, counts, _ = self._cooccurrences
        first_counts: IntArray = np.append(counts, 0)[sources.offsets[pairs]] * (sources.lengths[pairs] > 0)
        return first_counts

    def find_cooccurrence(self, pair: int) -> Cooccurrence | None:
        """Return the most influential source of those that share several users' baskets with the item of `pair`."""
        sources, counts, kinds = self._cooccurrences
        for entry in range(sources.offsets.item(pair), sources.offsets.item(pair + 1)):
            source, count, kind = sources.values.item(entry), counts.item(entry), self._index.baskets[kinds.item(entry)]
            if kind.has_several_user_indices(count, self.items.item(pair), source):
                return Cooccurrence(source, count, kind.unit_name)
        return None

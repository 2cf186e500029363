"""Selection of the reasons that attributions give, for a batch of lists. Only the selected reasons are phrased."""

from collections.abc import Sequence
from functools import lru_cache
from heapq import heappop, heappush
from itertools import chain, pairwise
from typing import Any

import numpy as np

from graphstore.snapshot import FloatArray, IntArray
from models.explanation.reason_builder import MAX_SHARED_WORD_INFORMATIVENESS, Reason, ReasonBuilder, rate_cooccurrence
from models.explanation.sources import LinkIndex, SourceLinks
from models.explanation.templates import normalize_predicate
from models.interfaces.attribution import Attribution, PathKind, ScoreTerm

_MIN_INFORMATIVENESS = 0.1
_MIN_RELATIVE_LIFT = 0.01  # as a fraction of the item's largest lift
_MIN_LEADING_FACT_INFORMATIVENESS = 0.2
_TERMS_CACHE_SIZE = 64


@lru_cache(_TERMS_CACHE_SIZE)
def _describe_terms(terms: tuple[ScoreTerm, ...]) -> tuple[list[int], list[str]]:
    """Return the value of each term's path kind, and its normalized predicate."""
    return [term.path_kind.value for term in terms], [normalize_predicate(term.predicate) for term in terms]


class ModelReasons:
    """The candidate reasons of a batch's items. A candidate is a term of an attribution that raises an item's score.

    Its weight is its lift times the informativeness of its path in the graph. An item's best informative fact leads,
    and the other candidates follow by weight.
    """

    def __init__(
        self,
        index: LinkIndex,
        builder: ReasonBuilder,
        lists: Sequence[Sequence[int]],
        attributions_by_list: Sequence[Sequence[Attribution]],
    ) -> None:
        self._builder, self._links = builder, SourceLinks(index, lists, attributions_by_list)
        links, self._terms = self._links, [term for entry in self._links.attributions for term in entry.terms]
        slots, pairs, term_indices, lifts = _list_candidates(links, slot_count := len(lists) * links.width)
        descriptions = [_describe_terms((*attribution.terms,)) for attribution in links.attributions]
        kinds = np.fromiter(chain(*(values for values, _ in descriptions)), np.int64)[term_indices]
        predicates = chain(*(names for _, names in descriptions))
        predicate_ids = np.array([index.id_by_predicate.get(name, -1) for name in predicates], np.int64)[term_indices]

        # The informativeness is exact for facts, and an estimate that `select_reasons` corrects for the other kinds.
        informativeness = np.isin(kinds, [PathKind.KEYWORD.value, PathKind.REPEAT.value]).astype(np.float64)
        (rows,) = (kinds == PathKind.SHARED_FACT.value).nonzero()
        is_found, facts = links.find_best_facts(pairs[rows], predicate_ids[rows])
        fact_indices, rows = np.full(len(kinds), -1), rows[is_found]
        informativeness[rows], fact_indices[rows] = facts.ratings.clip(max=1), np.arange(len(rows))
        self._facts = np.column_stack(facts[2:])
        for row in (kinds == PathKind.ENTITY.value).nonzero()[0].tolist():
            informativeness[row] = bool(self._build_reason(pairs.item(row), term_indices.item(row), -1, 1))
        can_lead = (informativeness >= _MIN_LEADING_FACT_INFORMATIVENESS) & (
            (kinds == PathKind.SHARED_FACT.value) | (kinds == PathKind.ENTITY.value)
        )
        rows = (kinds == PathKind.COOCCURRENCE.value).nonzero()[0]
        informativeness[rows] = rate_cooccurrence(links.count_shared_baskets(pairs[rows]))
        is_resemblance = kinds == PathKind.RESEMBLANCE.value
        if len(rows := ((kinds == PathKind.SHARED_WORD.value) | is_resemblance).nonzero()[0]):
            informativeness[rows] = MAX_SHARED_WORD_INFORMATIVENESS * links.has_other_source(pairs[rows])

        # `heapq` pops the lowest priority first, so the leading fact gets -inf, and a resemblance 0.
        priorities = -lifts * informativeness * ~is_resemblance
        rows = (informativeness >= _MIN_INFORMATIVENESS).nonzero()[0]
        rows = rows[np.lexsort((priorities[rows], slots[rows]))]
        leading_rows = rows[can_lead[rows]]
        priorities[leading_rows[np.diff(slots[leading_rows], prepend=-1) > 0]] = -np.inf
        rows = rows[np.lexsort((priorities[rows], slots[rows]))]
        columns = priorities, np.arange(len(kinds)), lifts, pairs, term_indices, fact_indices, informativeness
        candidates: list[Any] = [*zip(*(column[rows].tolist() for column in columns), strict=True)]
        offsets = slots[rows].searchsorted(np.arange(slot_count + 1)).tolist()
        self._heaps = [candidates[start:end] for start, end in pairwise(offsets)]

    def select_reasons(self, list_index: int, position: int, count: int, *, needs_reason: bool) -> list[Reason]:
        """Return up to `count` reasons of one item, with distinct keys. Call it once per item.

        A resemblance is returned only if the item `needs_reason` and has no other.
        """
        heap, reasons_by_key = self._heaps[list_index * self._links.width + position], dict[object, Reason]()
        while heap and len(reasons_by_key) < count:
            priority, row, lift, pair, term_index, fact_index, estimate = heappop(heap)
            if not priority and (reasons_by_key or not needs_reason):
                break
            if self._get_key(term_index, fact_index) in reasons_by_key:
                continue
            reason = self._build_reason(pair, term_index, fact_index, estimate)
            if not reason or (informativeness := reason.informativeness) < _MIN_INFORMATIVENESS:
                continue
            if informativeness < estimate and heap and heap[0][0] < -lift * informativeness:
                heappush(heap, (-lift * informativeness, row, lift, pair, term_index, fact_index, informativeness))
            else:
                reasons_by_key.setdefault(reason.deduplication_key, reason)
        return [*reasons_by_key.values()]

    def _get_key(self, term_index: int, fact_index: int) -> object:
        """Return the `deduplication_key` of a fact or a co-occurrence without phrasing it, or else the path kind."""
        return self._facts.item(fact_index, 1) if fact_index >= 0 else self._terms[term_index].path_kind

    def _build_reason(self, pair: int, term_index: int, fact_index: int, informativeness: float) -> Reason | None:
        links, term = self._links, self._terms[term_index]
        item, attribution = links.items.item(pair), links.attributions[pair // links.width]
        if fact_index >= 0:
            fact = self._facts[fact_index].tolist()
            return self._builder.explain_shared_fact(item, term, attribution, informativeness, fact)
        if term.path_kind is PathKind.COOCCURRENCE:
            cooccurrence = links.find_cooccurrence(pair)
            return cooccurrence and self._builder.explain_cooccurrence(item, term.aspect, attribution, cooccurrence)
        return self._builder.explain_term(item, term, attribution)


def _list_candidates(links: SourceLinks, slot_count: int) -> tuple[IntArray, IntArray, IntArray, FloatArray]:
    """Return the slot, pair, term index and lift of each large enough lift of `links.attributions`.

    An item's slot is `list_index * width + position`. A term index runs over the terms of all attributions.
    """
    matrices = [attribution.lifts for attribution in links.attributions]
    lifts = np.concatenate([np.zeros(0, np.float32), *matrices], axis=None)
    sizes, term_counts = np.array([(matrix.size, matrix.shape[1]) for matrix in matrices], np.int64).reshape(-1, 2).T
    (cells,) = (lifts > 0).nonzero()
    rows, lifts = sizes.cumsum().searchsorted(cells, "right"), lifts[cells]
    positions, columns = np.divmod(cells - (sizes.cumsum() - sizes)[rows], term_counts[rows])
    slots, max_lifts = links.list_by_attribution[rows] * links.width + positions, np.zeros(slot_count, lifts.dtype)
    np.maximum.at(max_lifts, slots, lifts)
    is_large = lifts >= _MIN_RELATIVE_LIFT * max_lifts[slots]
    term_indices = (term_counts.cumsum() - term_counts)[rows] + columns
    return slots[is_large], (rows * links.width + positions)[is_large], term_indices[is_large], lifts[is_large]

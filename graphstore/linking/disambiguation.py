"""Select the best candidate for each title. An item stays unlinked if the evidence does not decide."""

from collections import Counter, defaultdict
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

from graphstore.linking.candidates import Candidate, find_candidates
from graphstore.linking.entity_types import KNOWN_KINDS, get_type_kinds
from graphstore.linking.spelling import (
    ParsedTitle,
    compute_title_keys,
    normalize_case,
    normalize_for_matching,
    parse_catalogue_title,
)
from graphstore.readers.triples.dump import KnowledgeDump
from graphstore.text.title_parser import split_qualifier

_MIN_EXAMPLE_COUNT = 20  # nodes of the expected kind that are needed to learn its predicates
_MIN_PREDICATE_FRACTION = 0.01  # of those nodes, for a predicate to count as common


class _CandidateRank(NamedTuple):
    """A sort key: fields are compared in order, and higher is better."""

    has_same_words: bool
    has_same_year: bool
    has_expected_kind: bool
    has_no_year_conflict: bool
    name_similarity: int  # 2: equal except for case; 1: equal after `normalize_for_matching`; 0: only the keys match
    is_direct_match: bool  # not reached through a redirect


@dataclass
class LinkResult:
    """The outcome of title linking for each item."""

    linked: dict[str, str] = field(default_factory=dict)  # item -> node
    ambiguous: dict[str, list[str]] = field(default_factory=dict)  # item -> its best candidates
    missed: dict[str, list[str]] = field(default_factory=dict)  # item -> same-name nodes of another year or kind
    kinds: set[str] = field(default_factory=set)  # the kinds that the items were expected to have


def find_item_candidates(dump: KnowledgeDump, titles: Mapping[str, ParsedTitle]) -> dict[str, list[Candidate]]:
    """Return each item's candidates, over all spellings of its title."""
    keys_by_item = {item: set(compute_title_keys(title.spellings)) for item, title in titles.items()}
    candidates_by_key = find_candidates(dump, set().union(*keys_by_item.values()))
    return {
        item: [candidate for key in sorted(keys) for candidate in candidates_by_key.get(key, ())]
        for item, keys in keys_by_item.items()
    }


def link_titles(
    dump: KnowledgeDump, titles: Mapping[str, str], types: Collection[str], known_entities: Mapping[str, str]
) -> LinkResult:
    """Link by title the items that are not in `known_entities`, which maps already linked items to their nodes.

    If `types` is empty, the expected kind is inferred from the candidates.
    """
    parsed_titles = {item: parse_catalogue_title(title) for item, title in titles.items()}
    candidates_by_item = find_item_candidates(dump, parsed_titles)
    result = LinkResult(kinds=get_type_kinds(types) if types else _infer_kinds(parsed_titles, candidates_by_item))
    ranker = _CandidateRanker(
        result.kinds, {candidate for candidates in candidates_by_item.values() for candidate in candidates}
    )
    matches_by_node: dict[str, dict[str, bool]] = defaultdict(dict)  # node -> item -> whether its year is confirmed
    for item, title in parsed_titles.items():
        if item in known_entities:
            matches_by_node[known_entities[item]][item] = True
            continue
        ranked_nodes = [
            (rank, candidate.node)
            for candidate in candidates_by_item[item]
            if (rank := ranker.rank_candidate(title, candidate))
        ]
        best_rank = max(ranked_nodes, default=(None,))[0]
        best_nodes = sorted({node for rank, node in ranked_nodes if rank == best_rank})
        if best_rank is None:
            result.missed[item] = sorted({candidate.node for candidate in candidates_by_item[item]})
        elif len(best_nodes) > 1:
            result.ambiguous[item] = best_nodes
        else:
            matches_by_node[best_nodes[0]][item] = best_rank.has_same_year
    # One node cannot be both a film and its remake. If its items differ in year, unconfirmed years are ambiguous.
    for node, is_year_confirmed in matches_by_node.items():
        years = {parsed_titles[item].year for item in is_year_confirmed} - {None}
        confirmed_years = {parsed_titles[item].year for item in is_year_confirmed if is_year_confirmed[item]}
        for item in is_year_confirmed.keys() - known_entities.keys():
            if len(years) < 2 or parsed_titles[item].year in {None, *confirmed_years}:
                result.linked[item] = node
            else:
                result.ambiguous[item] = [node]
    return result


def _infer_kinds(titles: Mapping[str, ParsedTitle], candidates_by_item: Mapping[str, list[Candidate]]) -> set[str]:
    """Return the known kinds with the most votes.

    An item votes for each kind among its candidates, and again if such a candidate has its year. A kind is eligible
    only if it occurs for more than half of the items whose candidates have any kind.
    """
    item_counts, year_match_counts, typed_item_count = Counter[str](), Counter[str](), 0
    for item, candidates in candidates_by_item.items():
        kinds = {kind for candidate in candidates for kind in (*candidate.type_kinds, candidate.qualifier_kind) if kind}
        typed_item_count += bool(kinds)
        item_counts.update(kinds & KNOWN_KINDS)
        year_match_counts.update(
            {
                kind
                for candidate in candidates
                if titles[item].year in candidate.years
                for kind in (*candidate.type_kinds, candidate.qualifier_kind)
            }
        )
    votes = {
        kind: count + year_match_counts[kind] for kind, count in item_counts.items() if 2 * count > typed_item_count
    }
    return {kind for kind, count in votes.items() if count == max(votes.values())}


class _CandidateRanker:
    """Ranks candidates by name, year and kind. The kind of an untyped node is estimated from its predicates."""

    def __init__(self, expected_kinds: set[str], candidates: Collection[Candidate]) -> None:
        self._expected_kinds = expected_kinds
        examples = {
            candidate.node: candidate.predicates
            for candidate in candidates
            if candidate.predicates and expected_kinds & {*candidate.type_kinds, candidate.qualifier_kind}
        }
        counts = (
            Counter(predicate for predicates in examples.values() for predicate in predicates)
            if len(examples) >= _MIN_EXAMPLE_COUNT
            else {}
        )
        self._common_predicates = {
            predicate for predicate, count in counts.items() if count >= _MIN_PREDICATE_FRACTION * len(examples)
        }
        self._majority_predicates = {predicate for predicate, count in counts.items() if count > len(examples) / 2}

    def rank_candidate(self, title: ParsedTitle, candidate: Candidate) -> _CandidateRank | None:
        """Return the rank of `candidate` for `title`, or None if its kind or year rules it out."""
        # Parentheses can be part of a title: `Birdman or (The Unexpected Virtue of Ignorance)` has no qualifier.
        matches_full_name = candidate.name.endswith(")") and (
            normalize_for_matching(candidate.name) == normalize_for_matching(title.spellings[0])
        )
        name = candidate.name if matches_full_name else split_qualifier(candidate.name)[0]
        name_similarity = max(
            (normalize_case(name) == normalize_case(spelling))
            + (normalize_for_matching(name) == normalize_for_matching(spelling))
            for spelling in title.spellings[:2]
        )
        year_distance = min((abs(year - title.year) for year in candidate.years), default=None) if title.year else None
        has_expected_kind = self._check_kind(candidate, "" if matches_full_name else candidate.qualifier_kind)
        # One year of difference is allowed, as a festival premiere may precede the release. A match that ignores
        # an article (`Heat` and `The Heat`), or that uses the title in parentheses, needs an equal year.
        if has_expected_kind is None or (year_distance or 0) > 1 or (name_similarity == 0 and year_distance != 0):
            return None
        return _CandidateRank(
            name_similarity > 0,
            year_distance == 0,
            has_expected_kind,
            not year_distance,
            name_similarity,
            not candidate.is_redirected,
        )

    def _check_kind(self, candidate: Candidate, qualifier_kind: str) -> bool | None:
        """Return True if all evidence supports an expected kind, and None if all of it supports another kind.

        Return False if the evidence is absent or conflicting.
        """
        if not self._expected_kinds:
            return False
        evidence = [
            bool(self._expected_kinds & kinds) for kinds in (candidate.type_kinds, {qualifier_kind} - {""}) if kinds
        ]
        if not evidence and self._common_predicates and candidate.predicates:
            # For example, a film has a director, and a country of the same name does not.
            predicates = candidate.predicates
            evidence = [
                bool(predicates & self._majority_predicates)
                or 2 * len(predicates & self._common_predicates) >= len(predicates)
            ]
        return None if evidence and not any(evidence) else bool(evidence) and all(evidence)

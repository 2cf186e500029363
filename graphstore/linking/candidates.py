"""Find the nodes whose name, label or redirect matches a title, with the evidence for their year and kind."""

import re
from collections import defaultdict
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from itertools import chain

import pyarrow as pa
import pyarrow.compute as pc

from graphstore.linking.entity_types import get_qualifier_kind, get_type_kinds
from graphstore.linking.same_as import find_equivalent_nodes
from graphstore.linking.spelling import compute_title_keys
from graphstore.readers.triples.dump import KnowledgeDump
from graphstore.readers.triples.spill import deduplicate_table
from graphstore.readers.triples.terms import get_local_name, get_unique_nodes, to_string_array
from graphstore.text.title_parser import split_qualifier

_YEAR_PATTERN = re.compile(r"(?<!\d)(?:1[5-9]|20)\d\d(?![\ds])")  # excludes decades, such as 1980s
_IDENTIFIER_PATTERN = r"^\w+://|^\S*\d\S*$"  # an IRI, or one word with a digit
_YEAR_CATEGORY_PATTERN = r"/Category:\d{4}_[^/]*(?:films|novels|books|albums|songs|singles|games|debuts|works)$"


@dataclass(frozen=True)
class Candidate:
    """A node that a title may refer to."""

    node: str  # after following redirects; of equivalent nodes, the first in sort order
    name: str  # the name or label that matched the title
    is_redirected: bool
    years: frozenset[int]  # from a qualifier, a release date or a category
    type_kinds: frozenset[str]  # the kinds of its declared types
    qualifier_kind: str  # the kind in a qualifier such as `(1976 film)`, or ""
    predicates: frozenset[str]  # of its facts; those of incoming facts have the prefix `^`


def find_candidates(dump: KnowledgeDump, title_keys: Collection[str]) -> dict[str, list[Candidate]]:
    """Return the candidates for each of `title_keys` that has any.

    A node with neither a fact nor a type, such as a disambiguation page, is not a candidate.
    """
    name_matches = sorted(set(_iter_name_matches(dump, set(title_keys) - {""})))
    redirect_targets = dump.resolve_redirects({node for _, _, node in name_matches})
    matched_nodes = set(redirect_targets.values())
    equivalent_nodes = find_equivalent_nodes(dump.same_as, matched_nodes)
    nodes = matched_nodes | equivalent_nodes.keys()
    types, dates = dump.get_tails_by_head(dump.types, nodes), dump.get_tails_by_head(dump.dates, nodes)
    predicates, categories = _collect_predicates_and_categories(dump, nodes)
    for evidence in (types, dates, predicates, categories):  # what is stated under one name holds for the others
        for node in matched_nodes & equivalent_nodes.keys():
            if values := set().union(*(evidence.get(name, ()) for name in equivalent_nodes[node])):
                evidence[node] = values
    candidates_by_key = defaultdict(list)
    for key, name, matched_node in name_matches:
        node = redirect_targets[matched_node]
        if node in predicates or node in types:
            node_qualifier = split_qualifier(get_local_name(node).replace("_", " "))[1]
            name_qualifier = split_qualifier(name)[1]
            # A year in the node's qualifier is more reliable than its dates, which include re-releases.
            years = _extract_years(node_qualifier) or _extract_years(
                name_qualifier, *dates.get(node, ()), *categories.get(node, ())
            )
            type_kinds = frozenset(get_type_kinds(types.get(node, ())))
            # Declared types override the matched name's qualifier: `Beloved (film)` may redirect to the novel.
            qualifier_kind = get_qualifier_kind(node_qualifier) or (
                "" if type_kinds else get_qualifier_kind(name_qualifier)
            )
            kind_evidence = type_kinds, qualifier_kind, frozenset(predicates.get(node, ()))
            entity = next(name for name in equivalent_nodes.get(node, [node]) if name in matched_nodes)
            candidates_by_key[key].append(Candidate(entity, name, node != matched_node, years, *kind_evidence))
    return dict(candidates_by_key)


def _extract_years(*texts: str) -> frozenset[int]:
    return frozenset(int(year) for text in texts for year in _YEAR_PATTERN.findall(text))


def _iter_name_matches(dump: KnowledgeDump, title_keys: set[str]) -> Iterator[tuple[str, str, str]]:
    """Yield `(key, name, node)` for each IRI's local name, plain head and label whose key is in `title_keys`."""

    def match_names(names: pa.Array, nodes: pa.Array) -> Iterator[tuple[str, str, str]]:
        name_list = names.to_pylist()
        for row, key in enumerate(compute_title_keys(name_list)):
            if key in title_keys:
                yield key, name_list[row].replace("_", " "), nodes[row].as_py()

    for spill in (dump.facts, dump.categories, dump.types, dump.redirects):
        for page in spill:
            nodes = get_unique_nodes(page, *(("head", "tail") if spill is dump.facts else ("head",)))
            nodes = nodes.filter(pc.match_substring(nodes, "://"))
            yield from match_names(_get_local_names(nodes), nodes)
    for page in chain(dump.facts, dump.categories):  # in a table of facts, a head may be a title
        heads = pc.unique(page["head"])
        heads = heads.filter(pc.invert(pc.match_substring_regex(heads, _IDENTIFIER_PATTERN)))
        yield from match_names(heads, heads)
    for page in dump.labels.iter_main_labels():
        yield from match_names(page["tail"], page["head"])


def _get_local_names(iris: pa.Array) -> pa.Array:
    """Apply `get_local_name` to an array. DBpedia-style IRIs are handled in Arrow, without a Python loop."""
    names = pc.replace_substring_regex(iris, "^[^/]*//[^/]*/resource/", "", max_replacements=1)
    is_unchanged = pc.equal(pc.binary_length(names), pc.binary_length(iris))
    return pc.replace_with_mask(
        names, is_unchanged, to_string_array(list(map(get_local_name, iris.filter(is_unchanged).to_pylist())))
    )


def _collect_predicates_and_categories(
    dump: KnowledgeDump, nodes: set[str]
) -> tuple[dict[str, set[str]], dict[str, set[str]]]:
    """Return, by node, the predicates of its facts and the names of its categories that start with a year.

    Nodes of every kind have categories, so their predicate counts only for a node about which nothing else is known.
    """
    predicates, categories, node_array = defaultdict(set), defaultdict(set), to_string_array(list(nodes))

    def add_year_categories(facts: pa.Table) -> None:
        for fact in facts.filter(pc.match_substring_regex(facts["tail"], _YEAR_CATEGORY_PATTERN)).to_pylist():
            categories[fact["head"]].add(get_local_name(fact["tail"]))

    for page in dump.facts:
        outgoing, incoming = (page.filter(pc.is_in(page[column], node_array)) for column in ("head", "tail"))
        for facts, column, prefix in ((outgoing, "head", ""), (incoming, "tail", "^")):
            for node, predicate in zip(
                *deduplicate_table(facts.select([column, "predicate"])).to_pydict().values(), strict=True
            ):
                predicates[node].add(prefix + predicate)
        add_year_categories(outgoing)
    add_year_categories(category_facts := dump.categories.select_rows("head", node_array))
    for fact in deduplicate_table(category_facts.select(["head", "predicate"])).to_pylist():
        predicates.setdefault(fact["head"], set() if fact["head"] in categories else {fact["predicate"]})
    return predicates, categories

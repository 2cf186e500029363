"""Parse the knowledge sources once, and partition their triples by purpose: facts, types, names, dates, item text."""

from collections.abc import Callable, Collection, Sequence

import pyarrow as pa
import pyarrow.compute as pc

from graphstore.manifest.source import Source
from graphstore.readers.triples import predicates
from graphstore.readers.triples.blocks import BlockReader
from graphstore.readers.triples.formats import read_triples
from graphstore.readers.triples.labels import LabelTable
from graphstore.readers.triples.literals import LiteralTable
from graphstore.readers.triples.spill import SpillTable
from graphstore.readers.triples.terms import canonicalize_iri, canonicalize_iris, get_local_name, to_string_array

NON_ITEM_PREFIX = "entity:"  # in a source with `links`, prepended to a node whose name collides with an item id
_LITERAL_CATEGORY_PREFIX = "Category:"  # makes a node of a category that is a literal
_NON_TEXT_PATTERN = r"^(?:(?:\w+://|_:)\S*|\s*)$"  # an IRI, a blank node or whitespace


class KnowledgeDump:
    """The triples of all knowledge sources, in one table per purpose."""

    def __init__(self, language: str, item_ids: Sequence[str] = ()) -> None:
        self._item_ids = to_string_array(item_ids)
        self._source_count = self.triple_count = 0
        string = pa.string()
        self.facts, self.categories = (SpillTable(head=string, predicate=string, tail=string) for _ in range(2))
        self.types, self.redirects, self.same_as, self.dates = (SpillTable(head=string, tail=string) for _ in range(4))
        self.labels = LabelTable(language)
        self.descriptions = LiteralTable([language, ""])
        self.property_nodes: dict[str, str] = {}  # predicate name, such as `P57` -> the node that has its label

    def read_source(self, source: Source) -> None:
        """Add the triples of `source` and report its invalid lines."""
        block_reader = BlockReader(source)
        self._source_count += 1
        for triples in read_triples(block_reader):
            self.triple_count += len(triples)
            self._add_triples(triples, source)
        block_reader.report_skipped_lines()

    def _add_triples(self, triples: pa.Table, source: Source) -> None:
        # Dictionary encoding lets each distinct predicate be classified once.
        encoded_predicates = triples["predicate"].combine_chunks().dictionary_encode()
        iris = [predicates.expand_predicate(canonicalize_iri(iri)) for iri in encoded_predicates.dictionary.to_pylist()]
        names = [get_local_name(iri) for iri in iris]
        triples = triples.set_column(1, "predicate", to_string_array(names).take(encoded_predicates.indices))
        is_node = pc.is_null(triples["language"].combine_chunks())
        self.property_nodes |= {
            get_local_name(iri): node for iri in iris if (node := predicates.get_property_node(iri))
        }

        def match_predicates(condition: Callable[[str], object]) -> pa.Array:
            """Return a [triple_count] mask of the triples whose predicate's IRI meets `condition`."""
            return pa.array([bool(condition(iri)) for iri in iris]).take(encoded_predicates.indices)

        def is_listed(iri: str) -> bool:
            return predicates.is_listed(iri, source.predicates)

        is_fact = match_predicates(lambda iri: predicates.is_fact_predicate(iri, source.predicates))
        is_type = match_predicates(predicates.TYPE_PREDICATES.__contains__)
        is_redirect = match_predicates(predicates.REDIRECT_PREDICATES.__contains__)
        is_claim = match_predicates(lambda iri: iri.startswith(predicates.WIKIDATA_CLAIM_PREFIX) and not is_listed(iri))
        if is_claim.true_count:
            is_fact = pc.and_not(is_fact, pc.and_(is_claim, _match_non_item_claims(triples)))
        is_page_data = match_predicates(lambda iri: iri in predicates.SITELINK_PREDICATES and not is_listed(iri))
        if is_page_data.true_count:  # a sitelink redirects to its item
            heads = triples["head"].combine_chunks()
            is_sitelink = pc.and_(is_page_data, pc.match_substring_regex(heads, predicates.SITELINK_PATTERN))
            is_redirect = pc.or_(is_redirect, pc.and_(is_sitelink, match_predicates(predicates.SCHEMA_ABOUT.__eq__)))
            is_fact = pc.and_not(is_fact, is_sitelink)
        if source.item_text:
            is_category = pc.and_(is_fact, match_predicates(predicates.is_category_predicate))
            if is_category.true_count:
                self._add_categories(triples, is_category, source)
                is_fact = pc.and_not(is_fact, is_category)
            priorities = pc.index_in(to_string_array(iris), to_string_array(predicates.DESCRIPTION_PREDICATES))
            if priorities.null_count < len(iris):
                self._add_descriptions(triples, priorities.take(encoded_predicates.indices), source)
        is_same_as = match_predicates(lambda iri: iri in predicates.SAME_AS_PREDICATES and not is_listed(iri))
        for table, mask in (
            (self.facts, is_fact),
            (self.types, is_type),
            (self.redirects, is_redirect),
            (self.same_as, is_same_as),
        ):
            if mask.true_count:
                table.append(self._select_triples(triples, pc.and_(mask, is_node), source, "head", "tail"))
        is_date = match_predicates(lambda iri: predicates.DATE_PREDICATE_PATTERN.fullmatch(get_local_name(iri)))
        if is_date.true_count:
            self.dates.append(self._select_triples(triples, pc.and_not(is_date, is_node), source, "head"))
        if (is_label := match_predicates(predicates.LABEL_PREDICATES.__contains__)).true_count:
            is_alternative = match_predicates(predicates.ALTERNATIVE_LABEL_PREDICATES.__contains__)
            ranks = self.labels.rank_labels(triples["language"].combine_chunks(), is_alternative)
            ranked_triples, is_usable = triples.append_column("rank", ranks), pc.and_(is_label, pc.is_valid(ranks))
            self.labels.append(self._select_triples(ranked_triples, is_usable, source, "head"))

    def _add_categories(self, triples: pa.Table, is_category: pa.Array, source: Source) -> None:
        """Add the rows of `triples` for which `is_category` is true. A literal has to be in the dataset's language."""
        tags = triples["language"].combine_chunks()
        is_node = pc.and_(is_category, tags.is_null())
        self.categories.append(self._select_triples(triples, is_node, source, "head", "tail"))
        if (is_literal := pc.and_(is_category, tags.is_valid())).true_count:
            is_usable = pc.and_(is_literal, self.descriptions.rank_languages(tags).is_valid())
            rows = self._select_triples(triples, is_usable, source, "head")
            names = pc.utf8_trim_whitespace(rows["tail"])
            nodes = pc.utf8_replace_slice(names, 0, 0, _LITERAL_CATEGORY_PREFIX)
            self.categories.append(rows.set_column(2, "tail", nodes).filter(pc.not_equal(names, "")))

    def _add_descriptions(self, triples: pa.Table, priorities: pa.Array, source: Source) -> None:
        """Add the descriptions in `triples`. `priorities` indexes `DESCRIPTION_PREDICATES`, or is null."""
        language_ranks = self.descriptions.rank_languages(triples["language"].combine_chunks())
        ranks = pc.add(pc.multiply(language_ranks, len(predicates.DESCRIPTION_PREDICATES)), priorities).cast(pa.int8())
        rows = self._select_triples(triples.append_column("rank", ranks), ranks.is_valid(), source, "head")
        self.descriptions.append(rows.filter(pc.invert(pc.match_substring_regex(rows["tail"], _NON_TEXT_PATTERN))))

    def _select_triples(self, triples: pa.Table, mask: pa.Array, source: Source, *node_columns: str) -> pa.Table:
        """Return the rows of `triples` for which `mask` is true, with their `node_columns` normalized."""
        rows = triples.filter(mask)
        for column in node_columns:
            nodes = self._normalize_nodes(rows[column].combine_chunks(), source)
            rows = rows.set_column(rows.column_names.index(column), column, nodes)
        return rows

    def _normalize_nodes(self, nodes: pa.Array, source: Source) -> pa.Array:
        """Canonicalize IRIs, scope blank nodes to their file, and apply `item_prefix` and `NON_ITEM_PREFIX`."""
        nodes = canonicalize_iris(nodes)
        for old_prefix, new_prefix in (("_:", f"_:{self._source_count}-"), (source.item_prefix, "")):
            if old_prefix and (has_prefix := pc.starts_with(nodes, old_prefix)).true_count:
                nodes = pc.if_else(has_prefix, pc.utf8_replace_slice(nodes, 0, len(old_prefix), new_prefix), nodes)
        if (is_float := pc.ends_with(nodes, ".0")).true_count:  # pandas may write the item id 7 as 7.0
            integers = pc.utf8_slice_codeunits(nodes, 0, -2)
            is_item = pc.and_not(pc.is_in(integers, self._item_ids), pc.is_in(nodes, self._item_ids))
            nodes = pc.if_else(pc.and_(is_float, is_item), integers, nodes)
        if source.links:
            return pc.if_else(
                pc.is_in(nodes, self._item_ids), pc.utf8_replace_slice(nodes, 0, 0, NON_ITEM_PREFIX), nodes
            )
        return nodes

    def resolve_redirects(self, nodes: Collection[str]) -> dict[str, str]:
        """Map each of `nodes` to the end of its redirect chain, or to itself if the chain is empty or cyclic."""
        target_by_node: dict[str, str] = {}
        pending_nodes = set(nodes)
        while pending_nodes and self.redirects.row_count:
            redirects = self.get_tails_by_head(self.redirects, pending_nodes)
            target_by_node |= {node: min(targets) for node, targets in redirects.items()}
            pending_nodes = {target_by_node[node] for node in redirects} - target_by_node.keys()

        def follow_redirects(node: str) -> str:
            chain = [node]
            while chain[-1] in target_by_node and target_by_node[chain[-1]] not in chain:
                chain.append(target_by_node[chain[-1]])
            return node if chain[-1] in target_by_node else chain[-1]

        return {node: follow_redirects(node) for node in nodes}

    @staticmethod
    def get_tails_by_head(spill: SpillTable, heads: Collection[str]) -> dict[str, set[str]]:
        """Return the tails in `spill` of each of `heads`, omitting heads that have none."""
        rows = spill.select_rows("head", to_string_array(list(heads)))
        tails_by_head: dict[str, set[str]] = {}
        for head, tail in zip(rows["head"].to_pylist(), rows["tail"].to_pylist(), strict=True):
            tails_by_head.setdefault(head, set()).add(tail)
        return tails_by_head


def _match_non_item_claims(triples: pa.Table) -> pa.Array:
    """Return a mask of the `triples` whose head is a Wikidata entity, but whose nodes are not both Wikidata items."""
    head, tail = triples["head"].combine_chunks(), triples["tail"].combine_chunks()
    are_items = pc.and_(*(pc.starts_with(nodes, predicates.WIKIDATA_ITEM_PREFIX) for nodes in (head, tail)))
    return pc.and_not(pc.starts_with(head, predicates.WIKIDATA_ENTITY_PREFIX), are_items)

"""Read all knowledge sources, link the catalogue to them, and keep the facts near its items."""

import re
from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from graphstore.linking.item_text import compose_descriptions, name_categories, select_item_categories
from graphstore.linking.items import find_entities
from graphstore.linking.links import read_links
from graphstore.linking.report import report_links
from graphstore.linking.same_as import find_equivalent_nodes
from graphstore.manifest import Manifest
from graphstore.manifest.source import Source
from graphstore.readers.diagnostics import capture_file_errors, get_diagnostics
from graphstore.readers.triples.dump import NON_ITEM_PREFIX, KnowledgeDump
from graphstore.readers.triples.neighbourhood import extract_neighbourhood
from graphstore.readers.triples.terms import get_unique_nodes, to_string_array


@dataclass
class Knowledge:
    """The part of the knowledge graph that ingest keeps."""

    entity_by_item: dict[str, str]
    facts: pd.DataFrame  # columns: head, predicate, tail
    labels: dict[str, str]  # by entity
    descriptions: pd.Series[str]  # by item id: the catalogue's, completed with abstracts and categories


def read_knowledge(manifest: Manifest, items: pd.DataFrame) -> Knowledge:
    """Read the knowledge around `items`, which is indexed by item id and has `title`, `uri` and `description`."""
    sources, item_ids = list(manifest.iter_sources("knowledge")), items.index.tolist()
    dump = KnowledgeDump(manifest.language, item_ids)
    for source in sources:
        with capture_file_errors(source.path):
            dump.read_source(source)
    links = find_entities(dump, items, _read_declared_nodes(sources, set(item_ids)), manifest)

    seed_nodes = to_string_array([*links.entity_by_item.values(), *links.entity_by_alias])
    fact_count = dump.facts.row_count + dump.categories.row_count
    # The categories of other nodes would multiply the size of the neighbourhood, so only the items' are facts.
    dump.facts.append(category_facts := select_item_categories(dump, seed_nodes))
    neighbourhood = extract_neighbourhood(dump.facts, seed_nodes, manifest.graph)
    nodes = get_unique_nodes(neighbourhood, "head", "tail")
    entity_by_alias = _choose_entities(dump, nodes) | links.entity_by_alias
    for column in ("head", "tail"):
        neighbourhood = _replace_values(neighbourhood, column, entity_by_alias)
        category_facts = _replace_values(category_facts, column, entity_by_alias)
    neighbourhood = _replace_values(neighbourhood, "predicate", _find_predicate_names(dump))
    facts = neighbourhood.to_pandas().drop_duplicates(ignore_index=True)

    names = pa.table({"node": pc.unique(pa.concat_arrays([nodes, to_string_array(list(entity_by_alias))]))})
    entities = _replace_values(names, "node", entity_by_alias)
    labels = dump.labels.select_best_texts(names["node"].combine_chunks(), entities["node"].combine_chunks())
    category_names = name_categories(category_facts, labels)
    descriptions = compose_descriptions(dump, items, links, category_facts, category_names)
    if manifest.knowledge:
        entities_with_facts = set(get_unique_nodes(neighbourhood, "head", "tail").to_pylist())
        titles = dict(zip(item_ids, items["title"].tolist(), strict=True))
        report_links(links, entities_with_facts, titles, next(manifest.iter_sources("items")).path)
    if sources:
        get_diagnostics().record_counts["knowledge"] = dump.triple_count
        get_diagnostics().counts |= {
            "triples read": dump.triple_count,
            "facts read": fact_count,
            "facts kept": len(facts),
        }
    return Knowledge(links.entity_by_item, facts, labels | category_names, descriptions)


def _replace_values(table: pa.Table, column: str, replacements: Mapping[str, str]) -> pa.Table:
    """Return `table` with each value of `column` that is a key of `replacements` replaced."""
    indices = pc.index_in(table[column], to_string_array(list(replacements)))
    values = pc.coalesce(to_string_array(list(replacements.values())).take(indices), table[column])
    return table.set_column(table.column_names.index(column), column, values)


def _choose_entities(dump: KnowledgeDump, nodes: pa.Array) -> dict[str, str]:
    """Map the equivalent names of each of `nodes` to the first of them that is in `nodes`."""
    node_set = set(nodes.to_pylist()) if dump.same_as.row_count else set()
    entity_by_alias: dict[str, str] = {}
    for node, names in find_equivalent_nodes(dump.same_as, node_set).items():
        if node == names[0]:
            entity_by_alias |= dict.fromkeys(names, min(node_set.intersection(names)))
    return entity_by_alias


def _find_predicate_names(dump: KnowledgeDump) -> dict[str, str]:
    """Return the labels of the predicates that are numbered, such as `director` for Wikidata's `P57`."""
    if not dump.property_nodes:
        return {}
    labels = dump.labels.select_best_texts(
        to_string_array(list(dump.property_nodes.values())), to_string_array(list(dump.property_nodes))
    )
    # In a stored predicate, these characters end a namespace.
    return {
        predicate: " ".join(re.sub("[/#:]", " ", label).split()) or predicate for predicate, label in labels.items()
    }


def _read_declared_nodes(sources: Iterable[Source], item_ids: set[str]) -> dict[str, list[str]]:
    """Return the nodes that the sources' `links` files assign to each item."""
    nodes_by_item = defaultdict(set)
    for links_source in {source.links.path: source.links for source in sources if source.links}.values():
        for item, node in read_links(links_source):
            if item in item_ids:
                nodes_by_item[item].add(NON_ITEM_PREFIX + node if node in item_ids else node)
    return {item: sorted(nodes) for item, nodes in nodes_by_item.items()}

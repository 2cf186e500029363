"""Assign an entity to each item: by its `uri`, a links file, its id or its title, in that order of precedence."""

from collections.abc import Mapping
from itertools import chain
from typing import NamedTuple

import pandas as pd
import pyarrow.compute as pc

from graphstore.linking.disambiguation import LinkResult, link_titles
from graphstore.linking.same_as import find_equivalent_nodes
from graphstore.manifest import Manifest
from graphstore.readers.triples.dump import KnowledgeDump
from graphstore.readers.triples.predicates import list_wikidata_spellings
from graphstore.readers.triples.terms import canonicalize_iri, to_string_array


class ItemLinks(NamedTuple):
    """The entity of each item, and how it was found."""

    entity_by_item: dict[str, str]
    entity_by_alias: dict[str, str]  # an alias is an item's id, or another name of its entity
    method_by_item: dict[str, str]  # "uri", "id" or "title"; absent if the item has no node
    title_result: LinkResult


def find_entities(
    dump: KnowledgeDump, items: pd.DataFrame, declared_nodes: Mapping[str, list[str]], manifest: Manifest
) -> ItemLinks:
    """Find the entity of each item. An unlinked item gets the entity `item:ID`.

    `declared_nodes` has the nodes that links files assign to each item. Redirects are followed from URIs and declared
    nodes, but not from item ids.
    """
    titles = dict(zip(items.index.tolist(), items["title"].tolist(), strict=True))
    uris = {item: canonicalize_iri(uri) for item, uri in zip(titles, items["uri"].tolist(), strict=True) if uri}
    if manifest.knowledge:
        uris |= _find_wikidata_nodes(dump, {item: item for item in titles if item not in declared_nodes} | uris)
    explicit_nodes = {item: nodes[0] for item, nodes in declared_nodes.items()} | uris
    redirect_targets = dump.resolve_redirects(
        {*uris.values(), *(node for nodes in declared_nodes.values() for node in nodes)}
    )
    known_entities = {item: redirect_targets[node] for item, node in explicit_nodes.items()}
    known_entities |= {
        item: f"item:{item}" for item in _find_nodes(dump, [item for item in titles if item not in explicit_nodes])
    }

    result = LinkResult(missed={item: [] for item in titles if item not in known_entities})
    if result.missed and manifest.link.titles and manifest.knowledge:
        result = link_titles(dump, titles, manifest.link.type, known_entities)

    entity_by_item = {item: known_entities.get(item) or result.linked.get(item) or f"item:{item}" for item in titles}
    item_alias_pairs = [
        *uris.items(),
        *(
            (item, alias)
            for item in declared_nodes
            for node in declared_nodes[item]
            for alias in (node, redirect_targets[node])
        ),
    ]
    entities = set(entity_by_item.values())
    entity_by_alias = {
        alias: entity_by_item[item] for item, alias in sorted(item_alias_pairs, reverse=True) if alias not in entities
    }
    method_by_item = (
        dict.fromkeys(result.linked, "title") | dict.fromkeys(known_entities, "id") | dict.fromkeys(uris, "uri")
    )
    return _merge_equivalent_nodes(
        dump, ItemLinks(entity_by_item, entity_by_alias | entity_by_item, method_by_item, result)
    )


def _find_wikidata_nodes(dump: KnowledgeDump, name_by_item: Mapping[str, str]) -> dict[str, str]:
    """Return the node of each item whose name is a Wikidata id that `dump` spells with another prefix."""
    spellings_by_item = {item: list_wikidata_spellings(name) for item, name in name_by_item.items()}
    nodes = _find_nodes(dump, list(chain.from_iterable(spellings_by_item.values())))
    return {
        item: node
        for item, spellings in spellings_by_item.items()
        if (node := next(filter(nodes.__contains__, spellings), None)) and node != name_by_item[item]
    }


def _find_nodes(dump: KnowledgeDump, names: list[str]) -> set[str]:
    """Return the `names` that occur as the head or tail of a fact, of a category fact or of `owl:sameAs`."""
    nodes, name_array = set[str](), to_string_array(names)
    for page in chain(dump.facts, dump.categories, dump.same_as) if names else ():
        for column in ("head", "tail"):
            nodes.update(pc.unique(page[column].filter(pc.is_in(page[column], name_array))).to_pylist())
    return nodes


def _merge_equivalent_nodes(dump: KnowledgeDump, links: ItemLinks) -> ItemLinks:
    """Add the other names of the items' nodes as aliases. Items whose nodes are equivalent share one entity."""
    entity_by_node = {entity: entity for entity in links.entity_by_item.values()} | links.entity_by_alias
    if not (equivalent_nodes := find_equivalent_nodes(dump.same_as, entity_by_node)):
        return links
    aliases: dict[str, str] = {}
    for node, names in equivalent_nodes.items():
        if node == names[0]:
            aliases |= dict.fromkeys(names, min(entity_by_node[name] for name in names if name in entity_by_node))
    merged_entities = {entity_by_node[node]: entity for node, entity in aliases.items() if node in entity_by_node}
    entity_by_item, entity_by_alias = (
        {key: merged_entities.get(entity, entity) for key, entity in mapping.items()}
        for mapping in (links.entity_by_item, entity_by_node | aliases)
    )
    return links._replace(entity_by_item=entity_by_item, entity_by_alias=entity_by_alias)

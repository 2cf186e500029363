"""Application of posted items to a graph. New items follow the known ones, whose rows do not change."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

import numpy as np

from graphstore.snapshot import Graph, IntArray, Ragged, Relations
from graphstore.snapshot.changes import ItemChange
from graphstore.text.attributes import add_variant, compute_variant_cells
from graphstore.text.item_words import extract_item_words
from graphstore.text.names import format_entity_name, shorten_predicate
from models.explanation.catalogue import Catalogue

_GENRE_PREDICATE, _GENRE_PREFIX = "genre", "genre:"


def merge_changes(changes: Sequence[ItemChange], catalogue: Catalogue, graph: Graph) -> dict[int, ItemChange]:
    """Return the combined change of each item by row. An id that `catalogue` lacks gets the next free row.

    `graph` has the current attributes. A change for a SKU applies to that variant alone.
    """
    change_by_row: dict[int, ItemChange] = {}
    new_row_by_id: dict[str, int] = {}
    row_by_new_sku: dict[str, int] = {}
    skus_by_id: dict[str, list[str]] = {}
    for sku, item_id in graph.item_id_by_sku.items() if any(change.parent_id for change in changes) else ():
        skus_by_id.setdefault(item_id, []).append(sku)
    for change in changes:
        alias = change.parent_id or change.item_id
        if (row := catalogue.find_item_row(alias)) is None:
            row = new_row_by_id.get(alias, row_by_new_sku.get(alias))
        if row is None:
            row = new_row_by_id[alias] = graph.items + len(new_row_by_id)
        merged = change_by_row.get(row) or ItemChange(0, graph.item_ids[row] if row < graph.items else alias)
        if change.item_id != merged.item_id:
            cells = {name: column[row] for name, column in graph.item_attributes.items() if row < graph.items}
            cells |= merged.attributes
            new_cells = add_variant(cells, change.item_id) if change.parent_id else {}
            new_cells |= compute_variant_cells(cells | new_cells, change.attributes, change.item_id)
            skus = skus_by_id.get(merged.item_id, ()) if merged.skus is None else merged.skus
            if change.parent_id and change.item_id not in skus:
                change = replace(change, skus=(*skus, change.item_id))
            change = replace(change, item_id=merged.item_id, attributes=new_cells, parent_id=None)
        row_by_new_sku |= dict.fromkeys(change.skus or (), row)
        earlier = change_by_row.get(row, change)
        values = {name: value for name, value in vars(change).items() if value is not None and name != "item_id"}
        values |= {
            "facts": {**earlier.facts, **change.facts},
            "attributes": {**earlier.attributes, **change.attributes},
        }
        change_by_row[row] = replace(earlier, **values)
    return change_by_row


def changes_content(change: ItemChange) -> bool:
    """Return whether `change` sets anything other than attributes."""
    return change != ItemChange(change.sequence, change.item_id, attributes=change.attributes)


def apply_attributes(graph: Graph, change_by_row: Mapping[int, ItemChange]) -> Graph:
    """Return `graph`, which must have every row of `change_by_row`, with their attributes. Other columns are shared."""
    columns = {
        name: cells if len(cells) == graph.items else cells + [""] * (graph.items - len(cells))
        for name, cells in graph.item_attributes.items()
    }
    changed_names = {name for change in change_by_row.values() for name in change.attributes}
    columns |= {name: list(columns.get(name) or [""] * graph.items) for name in sorted(changed_names)}
    for row, change in change_by_row.items():
        for name, cell in change.attributes.items():
            columns[name][row] = cell
    return replace(graph, item_attributes=columns)


def apply_content(graph: Graph, change_by_row: Mapping[int, ItemChange]) -> Graph:
    """Return `graph` with the new items of `change_by_row`, and with its titles, SKUs, facts and words."""
    graph = _append_items(graph, [change.item_id for row, change in change_by_row.items() if row >= graph.items])
    titles = list(graph.titles)
    for row, change in change_by_row.items():
        titles[row] = change.title or titles[row]
    skus_by_id = {graph.item_ids[row]: change.skus for row, change in change_by_row.items() if change.skus is not None}
    skus = {sku: item_id for sku, item_id in graph.item_id_by_sku.items() if item_id not in skus_by_id}
    skus |= {sku: item_id for item_id, item_skus in skus_by_id.items() for sku in item_skus}
    changed_graph = _replace_facts(replace(graph, titles=titles, item_id_by_sku=skus), change_by_row)
    return _replace_words(changed_graph, graph, change_by_row)


def _insert_nodes(graph: Graph, first_node: int, node_count: int) -> Graph:
    """Return `graph` with every node index from `first_node` on increased by `node_count`."""

    def offset_indices(nodes: IntArray) -> IntArray:
        return nodes + node_count * (nodes >= first_node)

    def offset_row_values(rows: Ragged) -> Ragged:
        return Ragged(rows.offsets, offset_indices(rows.values))

    def offset_endpoints(edges: Relations) -> Relations:
        return replace(edges, head=offset_indices(edges.head), tail=offset_indices(edges.tail))

    return replace(
        graph,
        nameable=offset_indices(graph.nameable),
        item_entity=offset_indices(graph.item_entity),
        item_keywords=offset_row_values(graph.item_keywords),
        facts=offset_endpoints(graph.facts),
        word_relations=offset_endpoints(graph.word_relations),
        hyperedges={
            kind: replace(edges, anchor=offset_indices(edges.anchor), members=offset_row_values(edges.members))
            for kind, edges in graph.hyperedges.items()
        },
    )


def _append_entities(graph: Graph, entity_ids: list[str], names: list[str]) -> Graph:
    graph = _insert_nodes(graph, graph.first_concept, len(entity_ids)) if entity_ids else graph
    return replace(graph, entity_ids=graph.entity_ids + entity_ids, entity_names=graph.entity_names + names)


def _append_items(graph: Graph, item_ids: list[str]) -> Graph:
    """Return `graph` with further items, each with an entity of its own, its id as the title, and nothing else."""
    if not (count := len(item_ids)):
        return graph
    empty_rows, first_entity = Ragged.from_lists([[]] * count), graph.first_concept + count
    entity_ids = [f"item:{item_id}" for item_id in item_ids]
    graph = _insert_nodes(_append_entities(graph, entity_ids, entity_ids), graph.items, count)
    return replace(
        graph,
        item_ids=graph.item_ids + item_ids,
        titles=graph.titles + item_ids,
        item_entity=np.append(graph.item_entity, first_entity + np.arange(count)),
        item_words=Ragged.concatenate([graph.item_words, empty_rows]),
        item_keywords=Ragged.concatenate([graph.item_keywords, empty_rows]),
        review_words=Ragged.concatenate([graph.review_words, empty_rows]),
        popularity=np.pad(graph.popularity, (0, count)),
        popularity_level=np.pad(graph.popularity_level, (0, count), constant_values=1),
        item_vectors=np.pad(graph.item_vectors, ((0, count * bool(graph.item_vectors.size)), (0, 0))),
        review_vectors=np.pad(graph.review_vectors, ((0, count * bool(graph.review_vectors.size)), (0, 0))),
    )


def _iter_facts(change: ItemChange) -> Iterator[tuple[str, list[tuple[str, str]]]]:
    """Yield each predicate that `change` sets, with an id and a name for each of its entities."""
    for predicate, names in change.facts.items():
        yield predicate, [(name, name) for name in names]
    if change.genres is not None:
        yield _GENRE_PREDICATE, [(_GENRE_PREFIX + genre.lower(), genre.lower()) for genre in change.genres]


def _replace_facts(graph: Graph, change_by_row: Mapping[int, ItemChange]) -> Graph:
    """Replace the items' facts under each predicate that their change sets. Entities are found by id, then by name."""
    facts, predicates = graph.facts, list(graph.facts.predicates)
    relation_by_key = {shorten_predicate(name).casefold(): relation for relation, name in enumerate(predicates)}
    relation_by_key |= {name.casefold(): relation for relation, name in enumerate(predicates)}
    names = graph.entity_names if any(change.facts for change in change_by_row.values()) else []
    node_by_key = {format_entity_name(name).casefold(): node for node, name in enumerate(names, graph.items)}
    node_by_key |= {entity_id.casefold(): node for node, entity_id in enumerate(graph.entity_ids, graph.items)}
    name_by_new_id: dict[str, str] = {}
    replaced_keys, new_edges = [], []
    for row, change in change_by_row.items():
        for predicate, entities in _iter_facts(change):
            if (relation := relation_by_key.setdefault(predicate.casefold(), len(predicates))) == len(predicates):
                predicates.append(predicate)
            replaced_keys.append(relation * graph.nodes + graph.item_entity[row])
            for entity_id, name in entities:
                if entity_id.casefold() not in node_by_key:
                    node_by_key[entity_id.casefold()] = graph.first_concept + len(name_by_new_id)
                    name_by_new_id[entity_id] = name
                new_edges.append((graph.item_entity[row], relation, node_by_key[entity_id.casefold()]))
    is_kept = facts.relation < len(facts.predicates)
    is_kept &= ~np.isin(facts.relation * graph.nodes + facts.head, replaced_keys)
    kept_edges = np.column_stack([facts.head, facts.relation, facts.tail])[is_kept]
    heads, relations, tails = np.concatenate([kept_edges, np.array([*{*new_edges}], np.int64).reshape(-1, 3)]).T
    relations = np.append(relations, relations + len(predicates))
    edges = Relations(predicates, np.append(heads, tails), relations, np.append(tails, heads), relations >= 0)
    return replace(_append_entities(graph, [*name_by_new_id], [*name_by_new_id.values()]), facts=edges)


def _list_genres(graph: Graph, rows: Sequence[int]) -> list[list[str]]:
    is_selected = np.isin(graph.facts.head, graph.item_entity[rows])
    genres_by_entity: dict[int, list[str]] = {}
    for head, tail in zip(graph.facts.head[is_selected], graph.facts.tail[is_selected] - graph.items, strict=True):
        if graph.entity_ids[tail].startswith(_GENRE_PREFIX):
            genres_by_entity.setdefault(head, []).append(graph.entity_names[tail])
    return [genres_by_entity.get(entity, []) for entity in graph.item_entity[rows]]


def _replace_words(graph: Graph, earlier_graph: Graph, change_by_row: Mapping[int, ItemChange]) -> Graph:
    """Extract the changed items' words again, and add the new ones to the vocabulary.

    A graph has no descriptions. The words of an unchanged one are those that the earlier title and genres lack.
    """
    index_by_word, rows = {word: index for index, word in enumerate(graph.vocabulary)}, list(change_by_row)
    new_rows = []
    for row, genres, earlier_genres in zip(
        rows, _list_genres(graph, rows), _list_genres(earlier_graph, rows), strict=True
    ):
        description = change_by_row[row].description
        words = [*extract_item_words(graph.titles[row], genres, description or "")]
        if description is None:
            earlier_words = {*extract_item_words(earlier_graph.titles[row], earlier_genres, ""), *words}
            words += [word for index in graph.item_words[row] if (word := graph.vocabulary[index]) not in earlier_words]
        new_rows.append([index_by_word.setdefault(word, len(index_by_word)) for word in words])
    order = np.arange(graph.items)
    order[rows] = graph.items + np.arange(len(rows))
    item_words = Ragged.concatenate([graph.item_words, Ragged.from_lists(new_rows)]).take_rows(order)
    return replace(graph, vocabulary=list(index_by_word), item_words=item_words)

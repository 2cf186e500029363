"""Build the Entity tables from the items' entities, their genres and the knowledge sources' facts."""

import pandas as pd

from graphstore.linking.knowledge import Knowledge
from graphstore.mentions.linker import is_distinctive_name, tokenize_entity_name
from graphstore.readers.frames import iter_rows
from graphstore.readers.triples.terms import get_local_name
from graphstore.tables.tables import GraphTables


def add_entities(tables: GraphTables, items: pd.DataFrame, knowledge: Knowledge) -> dict[str, str]:
    """Add the Entity nodes and their edges to `tables`.

    Return the names, by id, of the nameable entities: those that can be linked from message text.
    """
    entity_by_item, genre_names, genre_facts = knowledge.entity_by_item, {}, []
    for item, genre_list in iter_rows(items, "item_id", "genres"):
        for genre in filter(None, (genre.strip().lower() for genre in genre_list.split("|"))):
            genre_names[f"genre:{genre}"] = genre
            genre_facts.append((entity_by_item[item], f"genre:{genre}", "genre"))
    columns = ["head", "tail", "predicate"]
    facts = pd.concat([knowledge.facts[columns], pd.DataFrame(genre_facts, columns=columns, dtype="str")])
    facts = facts.drop_duplicates()

    endpoint_counts = pd.concat([facts["head"], facts["tail"]]).value_counts(sort=False)
    degrees = dict(zip(endpoint_counts.index.tolist(), endpoint_counts.tolist(), strict=True))
    title_by_entity = {entity_by_item[item]: title for item, title in iter_rows(items, "item_id", "title")}
    labels = knowledge.labels | title_by_entity | genre_names
    names = {
        entity: labels.get(entity) or get_local_name(entity).replace("_", " ") for entity in degrees | title_by_entity
    }

    # Each name links to one entity: a genre if there is one, else the entity with the highest degree. Other than
    # genres, entities are not nameable if they are blank nodes or their name is an item's title.
    tokenized_titles = {tokenize_entity_name(title) for title in items["title"]}
    entity_by_tokens: dict[tuple[str, ...], str] = {}
    for entity in sorted(
        names.keys() - title_by_entity.keys(), key=lambda entity: (entity not in genre_names, -degrees[entity], entity)
    ):
        tokens = tokenize_entity_name(names[entity])
        if tokens and (
            entity in genre_names
            or (is_distinctive_name(tokens) and tokens not in tokenized_titles and entity[:2] != "_:")
        ):
            entity_by_tokens.setdefault(tokens, entity)
    nameable = {entity: names[entity] for entity in entity_by_tokens.values()}

    tables.set_nodes("Entity", ((entity, entity, name, entity in nameable) for entity, name in names.items()))
    tables.set_edges("Item", "SAME_AS", "Entity", entity_by_item.items())
    tables.set_edges("Entity", "RELATED", "Entity", facts)
    return nameable

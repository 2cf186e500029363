"""Merge the facts of posted items into the knowledge that the files give."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import pandas as pd

from graphstore.linking.knowledge import Knowledge
from graphstore.readers.triples.terms import get_local_name
from graphstore.snapshot.changes import ItemChange
from graphstore.text.names import format_entity_name, shorten_predicate

_GENRE_PREDICATE = "genre"


def apply_posted_facts(knowledge: Knowledge, changes: Sequence[ItemChange]) -> Knowledge:
    """Return `knowledge` in which `changes` replace their items' facts under each predicate that they set.

    Predicates and entities are matched by id or name, ignoring case. An unknown name becomes the entity `name:NAME`.
    """
    if not (changes := [change for change in changes if change.facts and change.item_id in knowledge.entity_by_item]):
        return knowledge
    facts, labels = knowledge.facts[["head", "predicate", "tail"]], dict(knowledge.labels)
    predicates = sorted(facts["predicate"].unique())
    predicate_by_key = {shorten_predicate(predicate).casefold(): predicate for predicate in predicates}
    predicate_by_key |= {predicate.casefold(): predicate for predicate in predicates}
    names_by_key = {
        (knowledge.entity_by_item[change.item_id], predicate_by_key.setdefault(name.casefold(), name)): names
        for change in changes
        for name, names in change.facts.items()
    }
    # Of the entities that share a name, one that already is an object of the predicate is preferred.
    any_entities = _index_entities(pd.concat([facts["head"], facts["tail"]]), labels)
    entities_by_predicate = {
        predicate: _index_entities(facts["tail"][facts["predicate"] == predicate], labels)
        for predicate in {predicate for _, predicate in names_by_key}
    }
    new_facts = []
    for (head, predicate), names in names_by_key.items():
        for name in names:
            if not (tail := entities_by_predicate[predicate].get(name.casefold())):
                tail = f"genre:{name.lower()}" if predicate == _GENRE_PREDICATE else any_entities.get(name.casefold())
            if not tail or tail.startswith("genre:"):
                labels.setdefault(tail := tail or f"name:{name.casefold()}", name)
            new_facts.append((head, predicate, tail))
    is_replaced = pd.MultiIndex.from_frame(facts[["head", "predicate"]]).isin(list(names_by_key))
    facts = pd.concat([facts[~is_replaced], pd.DataFrame(new_facts, columns=facts.columns, dtype="str")])
    return replace(knowledge, facts=facts.drop_duplicates(ignore_index=True), labels=labels)


def _index_entities(entities: pd.Series[str], labels: Mapping[str, str]) -> dict[str, str]:
    """Index the distinct `entities` by their case-folded names and ids."""
    entity_ids = sorted(entities.unique(), reverse=True)
    names = (
        format_entity_name(labels.get(entity) or get_local_name(entity).replace("_", " ")) for entity in entity_ids
    )
    entity_by_name = dict(zip(map(str.casefold, names), entity_ids, strict=True))
    return entity_by_name | {entity.casefold(): entity for entity in entity_ids}

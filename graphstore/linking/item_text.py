"""Select the categories of the items' entities, and combine them with abstracts into the items' descriptions."""

import re
from collections import defaultdict
from collections.abc import Mapping

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from graphstore.linking.items import ItemLinks
from graphstore.readers.diagnostics import get_diagnostics
from graphstore.readers.triples.dump import KnowledgeDump
from graphstore.readers.triples.predicates import MAINTENANCE_CATEGORY_PATTERN
from graphstore.readers.triples.terms import get_local_name, to_string_array
from graphstore.text.markup import strip_description_markup

_NAMESPACE_PATTERN = re.compile(r"^[^\W\d_]+:(?=[^\s_])")  # of a wiki's page, such as `Category:` or `Kategorie:`
_IDENTIFIER_PATTERN = re.compile(r"[!-~]*\d[!-~]*")  # one ASCII word with a digit, such as `sh85061234`


def select_item_categories(dump: KnowledgeDump, item_nodes: pa.Array) -> pa.Table:
    """Return the category facts of `item_nodes`, except for those of maintenance categories."""
    facts = dump.categories.select_rows("head", item_nodes)
    excluded_categories = list(filter(_is_maintenance_category, pc.unique(facts["tail"]).to_pylist()))
    return facts.filter(pc.invert(pc.is_in(facts["tail"], to_string_array(excluded_categories))))


def _is_maintenance_category(category: str) -> bool:
    """Return whether `category` is a wiki's category about the state of its pages, rather than about their subjects."""
    name, is_wiki_page = _NAMESPACE_PATTERN.subn("", get_local_name(category))
    return bool(is_wiki_page and "://" in category and MAINTENANCE_CATEGORY_PATTERN.search(name.replace("_", " ")))


def name_categories(category_facts: pa.Table, labels: Mapping[str, str]) -> dict[str, str]:
    """Return each category's label or local name, without a namespace. Omit those that only have an identifier."""
    names = {}
    for category in pc.unique(category_facts["tail"]).to_pylist():
        name = _NAMESPACE_PATTERN.sub("", labels.get(category) or get_local_name(category).replace("_", " "))
        if category in labels or not (category.startswith("_:") or _IDENTIFIER_PATTERN.fullmatch(name)):
            names[category] = name
    return names


def compose_descriptions(
    dump: KnowledgeDump,
    items: pd.DataFrame,
    links: ItemLinks,
    category_facts: pa.Table,
    category_names: Mapping[str, str],
) -> pd.Series[str]:
    """Return each item's own description or else its entity's abstract, and then a line with its categories' names."""
    if not (dump.descriptions.row_count or len(category_facts)):
        return items["description"]
    entity_by_node = {entity: entity for entity in links.entity_by_item.values()} | links.entity_by_alias
    abstracts = dump.descriptions.select_best_texts(
        to_string_array(list(entity_by_node)), to_string_array(list(entity_by_node.values()))
    )
    names_by_entity = defaultdict(set)
    for entity, category in zip(category_facts["head"].to_pylist(), category_facts["tail"].to_pylist(), strict=True):
        if category in category_names:
            names_by_entity[entity].add(category_names[category])

    descriptions, abstract_count = [], 0
    for item, own_description in zip(items.index.tolist(), items["description"].tolist(), strict=True):
        entity = links.entity_by_item[item]
        abstract = "" if own_description else strip_description_markup(abstracts.get(entity, "")).strip()
        abstract_count += bool(abstract)
        category_line = "; ".join(sorted(names_by_entity.get(entity, ())))
        descriptions.append("\n".join(filter(None, [own_description or abstract, category_line])))
    get_diagnostics().counts |= {"abstracts used": abstract_count, "categories used": len(category_names)}
    return pd.Series(descriptions, items.index, "str")

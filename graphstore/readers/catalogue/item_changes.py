"""Apply posted changes to the items that were read from files."""

from collections.abc import Sequence

import pandas as pd

from graphstore.readers.catalogue.items import Catalogue, clean_item_texts
from graphstore.snapshot.changes import ItemChange
from graphstore.text.attributes import add_variant, compute_variant_cells, decode_attributes, encode_attributes


def resolve_item_ids(items: pd.DataFrame, changes: Sequence[ItemChange]) -> list[str]:
    """Return the id of the item of each of `changes`, whose `item_id` may be a SKU in `items` or in an earlier one."""
    item_by_alias, item_ids = Catalogue.from_items(items).item_by_alias, []
    for change in changes:
        alias = change.parent_id or change.item_id
        item_ids.append(item_by_alias.setdefault(alias, alias))
        item_by_alias |= {
            sku: item_ids[-1] for sku in (change.item_id, *(change.skus or ())) if sku not in item_by_alias
        }
    return item_ids


def apply_item_changes(items: pd.DataFrame, changes: Sequence[ItemChange]) -> pd.DataFrame:
    """Return `items`, a result of `read_items`, with `changes` applied in order. Their facts are not included."""
    if not changes:
        return items
    changed_ids = resolve_item_ids(items, changes)
    is_changed = items.index.isin(changed_ids)
    old_rows = items[is_changed].to_dict("index")
    texts_by_item: dict[str, dict[str, str]] = {}
    attributes_by_item = {item_id: decode_attributes(row["attributes"]) for item_id, row in old_rows.items()}
    for item_id, change in zip(changed_ids, changes, strict=True):
        texts = {
            "title": change.title,
            "description": change.description,
            "genres": None if change.genres is None else "|".join(change.genres),
            "sku": None if change.skus is None else "\n".join(change.skus),
        }
        texts_by_item.setdefault(item_id, {}).update(
            {column: text for column, text in texts.items() if text is not None}
        )
        cell_by_name = attributes_by_item.setdefault(item_id, {})
        if change.parent_id:
            skus = (old_rows.get(item_id, {}) | texts_by_item[item_id]).get("sku", "").splitlines()
            texts_by_item[item_id]["sku"] = "\n".join(dict.fromkeys([*skus, change.item_id]))
            cell_by_name |= add_variant(cell_by_name, change.item_id)
        is_variant = change.item_id != item_id
        cell_by_name |= (
            compute_variant_cells(cell_by_name, change.attributes, change.item_id) if is_variant else change.attributes
        )
    item_ids = pd.Index(list(texts_by_item), dtype="str", name=items.index.name)
    posted_rows = pd.DataFrame(list(texts_by_item.values()), item_ids, items.columns, "str")
    posted_rows["attributes"] = [encode_attributes(attributes_by_item[item_id]) for item_id in texts_by_item]
    # Only posted text is cleaned, because removing markup twice would also remove escaped markup.
    is_kept = posted_rows.isna() & item_ids.isin(items.index)[:, None]
    rows = clean_item_texts(posted_rows.fillna("")).mask(is_kept, items.reindex(item_ids))
    return pd.concat([items[~is_changed], rows]).sort_index()

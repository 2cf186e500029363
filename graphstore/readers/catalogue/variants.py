"""Merge the variants of a product, such as its sizes and colours, into one item."""

from collections import defaultdict

import pandas as pd

from graphstore.manifest.source import Source
from graphstore.readers.diagnostics import SourceLocation
from graphstore.readers.frames import iter_rows
from graphstore.readers.rows.invalid_rows import reject_rows


def merge_variants(source: Source, table: pd.DataFrame) -> pd.DataFrame:
    """Merge the rows that share an `item_id` or name it as `parent_id`, keeping all SKUs, separated by newlines."""
    if "parent_id" in table:
        table = _assign_variants_to_parents(table)
    variants = _list_skus(table)
    is_conflict = _find_conflicts(variants, table["item_id"])
    variants = variants[
        reject_rows(source, variants["sku"], is_conflict, "the SKU {} is also another item's SKU or id")
    ]
    products = merge_item_rows(table)
    skus_by_item = defaultdict(list)  # `groupby(...).agg` would create a Series for each item
    for item_id, sku in iter_rows(variants, "item_id", "sku"):
        skus_by_item[item_id].append(sku)
    return products.assign(
        sku=pd.array(["\n".join(skus_by_item[item_id]) for item_id in products["item_id"].tolist()], "str")
    )


def drop_ambiguous_skus(source: Source, table: pd.DataFrame) -> pd.DataFrame:
    """Return `table` without the SKUs that would name several items, and report a note if there are any."""
    variants = _list_skus(_assign_variants_to_parents(table) if "parent_id" in table else table)
    if len(ambiguous_skus := variants["sku"][_find_conflicts(variants, table["item_id"])].unique()):
        SourceLocation(source.path).report_note(
            f"{len(ambiguous_skus):,} SKUs, such as {ambiguous_skus[0]!r}, are also another item's SKU or id. "
            "They do not name an item."
        )
    return table.assign(sku=table["sku"].mask(table["sku"].isin(ambiguous_skus), ""))


def _list_skus(table: pd.DataFrame) -> pd.DataFrame:
    return table[table["sku"] != ""].drop_duplicates(["item_id", "sku"])


def _find_conflicts(variants: pd.DataFrame, item_ids: pd.Series[str]) -> pd.Series[bool]:
    is_item_id = variants["sku"].astype(object).isin(item_ids.tolist())  # much faster than on Arrow strings
    return variants["sku"].duplicated() | (is_item_id & (variants["sku"] != variants["item_id"]))


def merge_item_rows(table: pd.DataFrame) -> pd.DataFrame:
    """Return one row per `item_id`, with each column's first non-empty value and the line number of its first row."""
    products = table.mask(table == "").groupby("item_id", sort=False).first()
    return products.reset_index().fillna("").astype("str").set_axis(table.drop_duplicates("item_id").index)


def find_parent_ids(table: pd.DataFrame) -> pd.Series[str]:
    """Return the `item_id` that each row's `parent_id` refers to, or NaN if there is none."""
    id_by_reference = dict(zip(table["sku"], table["item_id"], strict=True)) | {"": None}
    for prefix in ("", "id:"):  # WooCommerce writes the parent's SKU, or `id:20` if it has none
        id_by_reference |= dict(zip(prefix + table["item_id"], table["item_id"], strict=True))
    return table["parent_id"].map(id_by_reference).astype("str")


def _assign_variants_to_parents(table: pd.DataFrame) -> pd.DataFrame:
    """Give each variant the `item_id` of its parent, and keep its own id as a further SKU."""
    parent_ids = find_parent_ids(table)
    table, is_variant = table.drop(columns="parent_id"), parent_ids.notna()
    variants = table[is_variant].assign(item_id=parent_ids[is_variant])
    return pd.concat([table[~is_variant], variants, variants.assign(sku=table["item_id"][is_variant])])

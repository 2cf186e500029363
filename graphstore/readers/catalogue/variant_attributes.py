"""Collect the attributes of each variant of the items, and encode them as one value per item.

A variant table has the attribute columns and `item_id`, `sku` and `variant_id`, the id in the variant's own row. An
item without variants has one row.
"""

import re
from collections import defaultdict

import pandas as pd

from graphstore.readers.catalogue.variants import find_parent_ids
from graphstore.readers.frames import iter_rows
from graphstore.readers.rows.attributes import ATTRIBUTE_PREFIX, list_attribute_columns
from graphstore.text.attributes import (
    ELEMENT_SEPARATOR,
    VARIANT_ID_NAME,
    encode_attributes,
    format_attribute_name,
    is_variant_key,
    join_variant_lines,
)

# Shopify's `Option1 Name` and `Option1 Value`, and WooCommerce's `Attribute 1 name` and `Attribute 1 value(s)`
_OPTION_NAME_PATTERN = re.compile(rf"({ATTRIBUTE_PREFIX}(?:option|attribute)_?\d+)_name")
_VARIANT_COLUMN_PATTERN = re.compile(rf"{ATTRIBUTE_PREFIX}(?:variant|image|cost|option\d_value)")


def build_variant_table(table: pd.DataFrame) -> pd.DataFrame:
    """Return the variant table of a catalogue's rows, which have the standard columns and the attributes."""
    table, columns = table.reset_index(drop=True), list_attribute_columns(table)
    variants = table[["item_id", *columns]].assign(sku=table.get("sku", ""), variant_id=table["item_id"])
    if "parent_id" in table:
        variants = _inherit_parent_rows(variants, find_parent_ids(table))
    elif "title" in table:
        variants = _inherit_first_rows(variants, table["item_id"].duplicated() & (table["title"] == ""))
    return _add_named_options(variants.drop_duplicates())


def _inherit_parent_rows(variants: pd.DataFrame, parent_ids: pd.Series[str]) -> pd.DataFrame:
    """Replace the row of each parent by those of its variants, whose empty cells it fills."""
    is_child = parent_ids.notna()
    columns = [column for column in list_attribute_columns(variants) if not is_variant_key(column)]
    variants = variants.assign(**{ATTRIBUTE_PREFIX + VARIANT_ID_NAME: variants["variant_id"].where(is_child, "")})
    children, others = variants[is_child].assign(item_id=parent_ids[is_child]), variants[~is_child]
    parents = others.drop_duplicates("item_id").set_index("item_id")
    children[columns] = _fill_cells(children[columns], parents[columns], children["item_id"])
    return pd.concat([others[~others["item_id"].isin(children["item_id"].unique())], children])


def _inherit_first_rows(variants: pd.DataFrame, is_continuation: pd.Series[bool]) -> pd.DataFrame:
    """Complete the untitled rows that follow a product's first row in Shopify's exports.

    They inherit the columns that none of them fills. One that only adds an image is no variant.
    """
    if not is_continuation.any():
        return variants
    has_value = variants[list_attribute_columns(variants)] != ""
    other_columns = [column for column in has_value.columns if not column.startswith(f"{ATTRIBUTE_PREFIX}image")]
    product_columns = [
        column
        for column in other_columns
        if not (_VARIANT_COLUMN_PATTERN.match(column) or has_value[column][is_continuation].any())
    ]
    first_rows = variants.drop_duplicates("item_id").set_index("item_id")[product_columns]
    variants[product_columns] = _fill_cells(variants[product_columns], first_rows, variants["item_id"])
    return variants[~is_continuation | has_value[other_columns].any(axis=1)]


def _add_named_options(variants: pd.DataFrame) -> pd.DataFrame:
    """Add the attribute `size` if a column such as `option1_name` has the value `Size`."""
    for match in filter(None, map(_OPTION_NAME_PATTERN.fullmatch, list(variants.columns))):
        for value_column in variants.columns.intersection([f"{match[1]}_value", f"{match[1]}_value_s"]):
            for option_name in variants[match[0]].unique():
                if (name := format_attribute_name(option_name)) not in ("", "title"):  # `Title` means no options
                    cells = variants.get(ATTRIBUTE_PREFIX + name, pd.Series("", variants.index, "str"))
                    is_filled = (variants[match[0]] == option_name) & (cells == "")
                    variants = variants.assign(
                        **{ATTRIBUTE_PREFIX + name: cells.mask(is_filled, variants[value_column])}
                    )
    return variants


def _fill_cells(cells: pd.DataFrame, defaults: pd.DataFrame, keys: pd.Series[str]) -> pd.DataFrame:
    """Fill each row's empty `cells` from the row of `defaults` whose index is that row's entry in `keys`."""
    return cells.mask(cells == "", defaults.reindex(pd.Index(keys), fill_value="").set_axis(cells.index))


def merge_variant_tables(variants: pd.DataFrame, details: pd.DataFrame) -> pd.DataFrame:
    """Return `variants` with the other items of the variant table `details`, and with its empty cells filled from it.

    A row of `details` describes the variant that its `sku` names, or else the entire item. Several rows give a list.
    """
    columns, is_new = list_attribute_columns(details), ~details["item_id"].isin(variants["item_id"].unique())
    variants, details = pd.concat([variants, details[is_new]], ignore_index=True).fillna(""), details[~is_new]
    if details.empty or not columns:
        return variants
    variant_keys = pd.concat([variants["sku"], variants["variant_id"]]).unique()
    keys = details["sku"].where((details["sku"] != "") & details["sku"].isin(variant_keys), details["item_id"])
    details = details[columns].set_axis(pd.Index(keys))
    is_repeated = details.index.duplicated(keep=False)
    lists = details[is_repeated].groupby(level=0).agg(_join_distinct_cells)
    details = pd.concat([details[~is_repeated], lists.astype("str")])
    for key_column in ("sku", "variant_id", "item_id"):
        variants[columns] = _fill_cells(variants[columns], details, variants[key_column])
    return variants


def encode_variant_table(variants: pd.DataFrame, item_ids: pd.Index[str]) -> list[str]:
    """Return the `attributes` property of each of `item_ids`.

    The first item also lists the columns that have no value, so that they remain valid keys of a filter.
    """
    columns = list_attribute_columns(variants)
    names = [column.removeprefix(ATTRIBUTE_PREFIX) for column in columns]
    rows_by_item = defaultdict(list)
    for item_id, *lines in iter_rows(variants, "item_id", *columns):
        rows_by_item[item_id].append(lines)
    empty_cells = {name: "" for name, column in zip(names, columns, strict=True) if (variants[column] == "").all()}

    def encode_item(index: int, item_id: str) -> str:
        rows = rows_by_item[item_id]
        cells = rows[0] if len(rows) == 1 else map(join_variant_lines, zip(*rows, strict=True))
        cell_by_name = {name: cell for name, cell in zip(names, cells, strict=False) if cell}
        return encode_attributes(cell_by_name if index else cell_by_name | empty_cells)

    return [encode_item(index, item_id) for index, item_id in enumerate(item_ids.tolist())]


def _join_distinct_cells(cells: pd.Series[str]) -> str:
    return ELEMENT_SEPARATOR.join(filter(None, cells.unique()))

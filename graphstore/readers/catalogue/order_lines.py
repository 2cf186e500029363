"""Interpret the product cells of order lines: packed lists of lines, fees, and products that have only a title."""

import fnmatch
import re

import numpy as np
import pandas as pd

from graphstore.readers.catalogue.vocabulary import VOCABULARY
from graphstore.readers.diagnostics import SourceLocation
from graphstore.readers.rows.attributes import list_attribute_columns

# BigCommerce lists an order's lines in one cell: `Product ID: 84, Product Qty: 1, Product SKU: A-7, …|Product ID: …`
_PACKED_PREFIX = "Product ID: "
_LABEL_BY_PACKED_COLUMN = {"item_id": "ID", "quantity": "Qty", "sku": "SKU", "title": "Name"}
_FEE_PATTERN, _CUSTOM_PATTERN = (
    re.compile("|".join(map(fnmatch.translate, VOCABULARY[name])), re.IGNORECASE)
    for name in ("fee_titles", "custom_titles")
)


def unpack_order_lines(table: pd.DataFrame) -> pd.DataFrame:
    """Return `table` with one row per order line, if its `item_id` cells contain packed lines."""
    if not table["item_id"].head(100).str.startswith(_PACKED_PREFIX).any():
        return table
    lines = table["item_id"].str.replace(rf"\|\s*{_PACKED_PREFIX}", f"\0{_PACKED_PREFIX}", regex=True).str.split("\0")
    table = table.assign(item_id=lines).explode("item_id")
    cells = table["item_id"].astype("str")
    fields = {
        column: cells.str.extract(rf"Product {label}: (.*?)(?:, Product [\w ]+:|$)", expand=False)
        .fillna("")
        .str.strip()
        for column, label in _LABEL_BY_PACKED_COLUMN.items()
    }
    return table.assign(**fields | {"item_id": fields["item_id"].replace("0", "")})  # 0 marks a custom item


def list_interacted_items(location: SourceLocation, table: pd.DataFrame, has_orders: bool) -> pd.DataFrame:
    """Reduce `table`, the item columns of an interaction file, to one row per item with its most frequent title.

    In orders, fees are no items. A product that never has an id is identified by its title.
    """
    table = unpack_order_lines(table)[table.columns]
    if has_orders:
        fee_titles = sorted(filter(_FEE_PATTERN.match, table["title"].unique()))
        if fee_titles:
            location.report_note(f"fees are not items: {', '.join(fee_titles[:10])}.")
        table = table[~table["title"].isin(fee_titles)]
        if table["title"][is_zero := table["item_id"] == "0"].nunique() > 1:  # the id of every deleted product
            table = table.assign(item_id=table["item_id"].mask(is_zero, ""))
    if not (has_id := table["item_id"] != "").all():
        titles = set(table["title"][~has_id].unique()).difference(table["title"][has_id].unique())
        is_product = ~has_id & table["title"].isin([title for title in titles if not _CUSTOM_PATTERN.match(title)])
        table = table.assign(item_id=table["item_id"].mask(is_product, table["title"]))
        table = table[table["item_id"] != ""]
    row_codes = table.groupby(list(table.columns.drop(list_attribute_columns(table))), sort=False).ngroup().to_numpy()
    _, first_rows, row_counts = np.unique(row_codes, return_index=True, return_counts=True)
    return table.iloc[first_rows[np.argsort(-row_counts, kind="stable")]]

"""Convert the items' `attributes` and `skus` properties to the fields of a snapshot."""

from collections import defaultdict
from collections.abc import Sequence

from graphstore.text.attributes import decode_attributes


def build_attribute_columns(encoded_attributes: Sequence[str]) -> dict[str, list[str]]:
    """Return `Graph.item_attributes` for the `attributes` property of each item."""
    cells_by_name = defaultdict[str, list[str]](lambda: [""] * len(encoded_attributes))
    for row, text in enumerate(encoded_attributes):
        for name, cell in decode_attributes(text).items():
            cells_by_name[name][row] = cell
    return dict(sorted(cells_by_name.items()))


def index_skus(item_ids: Sequence[str], sku_lists: Sequence[str]) -> dict[str, str]:
    """Return `Graph.item_id_by_sku` for the `id` and `skus` properties of each item."""
    return {sku: item_id for item_id, skus in zip(item_ids, sku_lists, strict=True) for sku in skus.splitlines()}

"""Read orders that have one row each, and their lines in numbered columns such as `sku_1` and `sku_2`."""

import re
from collections import defaultdict
from dataclasses import replace

from graphstore.discovery.file_types import DetectedSource
from graphstore.readers.rows.columns import infer_columns, infer_event_columns, matches_alias

_NUMBERED_NAME_PATTERN = re.compile(r"(?i:product (?=item))?(\D+)(\d+)(\D*)")  # WooCommerce: `Product Item 1 Name`


def split_wide_orders(source: DetectedSource) -> list[DetectedSource]:
    """Return one source of order lines for each numbered group of columns in `source`, or else only `source`."""
    if source.role != "orders" or "item_id" in source.columns:
        return [source]
    groups: dict[str, dict[str, str]] = defaultdict(dict)  # number -> name without the number -> name
    for name in source.header:
        if match := _NUMBERED_NAME_PATTERN.fullmatch(name.strip()):
            groups[match[2]][match[1] + match[3]] = match[0]
    line_sources = []
    for group in groups.values():
        names = {name.strip(): full_name for name, full_name in group.items()}
        columns = infer_columns(names) | infer_event_columns(names, "")
        if "item_id" in columns:
            if matches_alias(columns["item_id"], "{title_as_id}"):
                columns.setdefault("title", columns["item_id"])
            line_columns = source.columns | {column: names[name] for column, name in columns.items()}
            line_sources.append(replace(source, role="order_lines", columns=line_columns, options=dict(source.options)))
    return line_sources or [source]

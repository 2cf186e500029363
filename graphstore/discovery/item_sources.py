"""Select the files that define and describe the items, and make all files use the same item identifier."""

import re
from dataclasses import replace

from graphstore.discovery.file_types import DetectedSource
from graphstore.discovery.interaction_sources import is_named_catalogue
from graphstore.readers.catalogue.items import DETAIL_COLUMNS
from graphstore.readers.catalogue.vocabulary import split_file_name
from graphstore.readers.diagnostics import Diagnostics, collect_diagnostics
from graphstore.readers.rows.columns import find_column, matches_alias, normalize_column_name
from graphstore.readers.rows.table import read_table

_INTERACTION_ONLY_OPTIONS = ("kind", "split", "unknown_items", "unknown_users")


def select_item_sources(
    candidates: list[DetectedSource], interaction_sources: list[DetectedSource], review_sources: list[DetectedSource]
) -> list[DetectedSource]:
    """Return the catalogue, followed by the files that add items or details. The id columns are updated in place.

    Without a catalogue, the items are read from the interaction files.
    """
    line_sources = [source for source in interaction_sources if "item_id" in source.columns]
    for source in line_sources:
        _select_line_columns(source)
    tables = [source for source in candidates if _is_item_table(source)]
    if not tables:
        # A file with titles comes first, as the first title of an item is kept.
        ordered_sources = sorted(line_sources, key=lambda source: "title" not in source.columns)
        item_sources = [
            _derive_item_source(source, "add" if index else None) for index, source in enumerate(ordered_sources)
        ]
        for source in line_sources:
            source.columns.pop("sku", None)
    else:
        catalogue, *other_tables = sorted(tables, key=_score_catalogue, reverse=True)
        parts = [table for table in other_tables if _is_part_of(table, catalogue)]
        detail_tables = [
            replace(table, role="details", options=table.options | {"unknown_items": "skip"})
            for table in other_tables
            if table not in parts and _has_specific_id(table) and table.columns.keys() & {*DETAIL_COLUMNS}
        ]
        for part in parts:
            part.options["unknown_items"] = "add"
            if part.columns == catalogue.columns:
                part.columns = catalogue.columns  # shared, so that both get the same `item_id` column
        _align_item_id_columns(catalogue, [*detail_tables, *line_sources, *review_sources])
        item_sources = [catalogue, *parts, *detail_tables]
        titled_sources = [source for source in line_sources if "title" in source.columns]
        if titled_sources and ("title" not in catalogue.columns or _compute_empty_share(catalogue, "title")):
            item_sources += [_derive_item_source(source, "skip") for source in titled_sources]
    for source in line_sources:
        if matches_alias(source.columns["item_id"], "{title_as_id}"):
            source.columns.setdefault("title", source.columns["item_id"])
        elif "order_id" not in source.columns and not matches_alias(source.columns["item_id"], "{sku}"):
            source.columns.pop("title", None)  # only a shop's lines may lack an id
    return item_sources


def _is_item_table(source: DetectedSource) -> bool:
    if is_named_catalogue(source):
        return True
    lists_users = _is_user_table(source) and not _has_specific_id(source)
    return source.columns.keys().isdisjoint({"user_id", "order_id", "text"}) and not lists_users


def _is_user_table(source: DetectedSource) -> bool:
    return bool(re.search("user|customer|member|client", source.path.name, re.IGNORECASE))


def _has_specific_id(source: DetectedSource) -> bool:
    return normalize_column_name(source.columns["item_id"]) != "id"


def _score_catalogue(source: DetectedSource) -> tuple[bool, ...]:
    return (
        "title" in source.columns,
        is_named_catalogue(source),
        _has_specific_id(source),
        not _is_user_table(source),
        normalize_column_name(source.columns.get("title", "")) != "name",
    )


def _is_part_of(source: DetectedSource, catalogue: DetectedSource) -> bool:
    """Return whether the two files are parts of one export, such as products_1.csv and products_2.csv."""
    has_same_words = split_file_name(source.path.name) == split_file_name(catalogue.path.name)
    if source.layout and source.layout is catalogue.layout and source.layout.roles:
        return True
    lists_titled_items = _has_specific_id(source) and "title" in source.columns  # `id,name` may list anything
    return (has_same_words or lists_titled_items) and source.columns == catalogue.columns


def _select_line_columns(source: DetectedSource) -> None:
    """Keep only the title and details that describe the item, and not the order, the customer or the review."""
    columns = source.columns
    if source.layout or re.search(r"\d", columns["item_id"]):  # `split_wide_orders` has chosen the numbered columns
        return
    prefix = columns["item_id"].rpartition(".")[0] if "." in columns["item_id"].rstrip(".") else ""
    names = [name.strip() for name in source.header if name.strip().startswith(prefix)]
    patterns = ["lineitemname", "lineitemtitle", "{item}title", "{item}name"]
    if "text" not in columns:  # a review's `title` is its headline
        patterns.append("title")
    title = find_column(names, *patterns)
    if "order_id" in columns or "text" in columns:
        for column in (
            "year",
            "description",
            *(["genres"] if matches_alias(columns.get("genres", ""), "tags") else []),
        ):
            columns.pop(column, None)
    if not title and "text" not in columns:
        # Before the item's id, `name` is the customer's or the order's.
        later_names = names if prefix else names[names.index(columns["item_id"]) :]
        title = find_column(later_names, "name", *(["{line_description}"] if "order_id" in columns else []))
    if not title and (name := find_column(names, "product", "item")) not in (None, columns["item_id"]):
        title = None if "#" in str(name) else name  # `Item #` numbers the lines
    columns.pop("title", None)
    columns |= {"title": title} if title else {}


def _derive_item_source(source: DetectedSource, unknown_items: str | None) -> DetectedSource:
    """Return a source that reads the items of the interaction file `source`."""
    options = {key: value for key, value in source.options.items() if key not in _INTERACTION_ONLY_OPTIONS}
    options |= {"unknown_items": unknown_items} if unknown_items else {}
    omitted_columns = ("year",) if unknown_items == "skip" else ()
    columns = {column: name for column, name in source.columns.items() if column not in omitted_columns}
    return replace(source, role="interacted_items", columns=columns, options=options)


def _compute_empty_share(source: DetectedSource, column: str) -> float:
    """Return the fraction of the items in `source` that have no value in `column`, in any of their rows."""
    mapping = {name: source.columns[name] for name in ("item_id", column)}
    reading_source = source.build_source().model_copy(update={"columns": mapping})
    with collect_diagnostics(Diagnostics(continue_on_error=True)):  # `check` reports the invalid rows
        table = read_table(reading_source, [], list(mapping))
    is_empty = ~table["item_id"].isin(table["item_id"][table[column] != ""].unique())
    return float(is_empty.mean()) if len(table) else 0


def _align_item_id_columns(catalogue: DetectedSource, other_sources: list[DetectedSource]) -> None:
    """Choose each file's `item_id` column where the catalogue has both ids and SKUs, and other files use either."""
    columns = catalogue.columns
    mappings = [source.columns for source in other_sources]
    if "sku" in columns:
        is_keyed_by_sku = columns["item_id"] == columns["sku"]
        empty_share = _compute_empty_share(catalogue, "sku") if is_keyed_by_sku else 0
        is_referenced_by_id = any(
            "sku" not in mapping and matches_alias(mapping["item_id"], "*id") for mapping in mappings
        )
        needs_id = is_keyed_by_sku and (is_referenced_by_id or empty_share or "parent_id" in columns)
        if "id" in columns and ("." in columns["item_id"] or needs_id):
            columns["item_id"] = columns["id"]
        elif empty_share > 0.5 and "title" in columns:
            columns["item_id"] = columns["title"]
    has_ids = matches_alias(columns["item_id"], "*id")
    for source, mapping in zip(other_sources, mappings, strict=True):
        # Order lines are matched by both their SKU and their id, as either may be empty.
        reads_both = has_ids and source.role in ("interactions", "order_lines")
        if "sku" in columns and "sku" in mapping and not reads_both and mapping["item_id"] != columns["item_id"]:
            mapping["item_id"] = mapping["sku"]
        if "sku" not in columns or mapping.get("sku") == mapping["item_id"]:
            mapping.pop("sku", None)
    if columns.get("sku") == columns["item_id"]:
        del columns["sku"]

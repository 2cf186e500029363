"""Read a table as records to post, for `tailgraph add` and for the frames of the Python API."""

import math
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from pydantic import BaseModel, ValidationError

from graphstore.discovery.file_types import DetectedSource, inspect_file
from graphstore.discovery.manifest_writer import build_manifest_entry
from graphstore.errors import InputError
from graphstore.events.fields import VariantCell
from graphstore.events.records import FeedbackRecord, ItemRecord, describe_error
from graphstore.manifest.source import Source
from graphstore.readers.catalogue.customers import unify_user_ids
from graphstore.readers.catalogue.events import EventFile, read_event_file
from graphstore.readers.catalogue.headers import read_header
from graphstore.readers.catalogue.items import read_items
from graphstore.readers.catalogue.orders import join_orders
from graphstore.readers.catalogue.ratings import is_count_column
from graphstore.readers.catalogue.vocabulary import Kind
from graphstore.readers.diagnostics import SourceLocation
from graphstore.readers.rows.columns import find_column, infer_columns, matches_alias
from graphstore.readers.rows.table import read_table
from graphstore.text.attributes import VARIANT_SEPARATOR, decode_attributes, format_attribute_name, is_variant_key

_FACTS_PREFIX = "facts."


def read_item_records(source: Source) -> list[ItemRecord]:
    """Return a record for each item or variant in `source`. An empty cell sets nothing, and `facts.NAME` is a fact."""
    header_names = {format_attribute_name(name): name.strip() for name in read_header(source)}
    records = []
    for item_id, row in read_items([source]).to_dict("index").items():
        values = {name: row[name] for name in ("title", "description", "genres") if row[name] not in ("", item_id)}
        cells = {name: cell for name, cell in decode_attributes(row["attributes"]).items() if cell}
        values["facts"] = {
            header_names.get(name, name)[len(_FACTS_PREFIX) :]: cells.pop(name).replace(VARIANT_SEPARATOR, "|")
            for name in list(cells)
            if name.startswith(_FACTS_PREFIX)
        }
        for variant in _split_variants(cells, [sku for sku in row["sku"].splitlines() if sku != item_id]):
            fields = variant | values | {"item_id": item_id}
            records.append(_validate_record(ItemRecord, fields, f"{source.path}, item {item_id!r}"))
    return records


def _split_variants(cell_by_name: dict[str, str], skus: list[str]) -> Iterator[dict[str, Any]]:
    """Yield the SKU and attributes of each variant of an item. Variants that lack their own SKU stay in one record."""
    lines_by_name = {name: cell.split(VARIANT_SEPARATOR) for name, cell in cell_by_name.items()}
    keys = [name for name, lines in lines_by_name.items() if is_variant_key(name) and not set(lines).isdisjoint(skus)]
    variant_count = max(map(len, lines_by_name.values()), default=1)
    if not (key := next((name for name in keys if len(set(lines_by_name[name]) & set(skus)) == variant_count), None)):
        cells = {name: VariantCell(cell) for name, cell in cell_by_name.items() if not matches_alias(name, "{sku}")}
        yield cells | ({"skus": skus} if skus else {})
        return
    for index, sku in enumerate(lines_by_name.pop(key)):
        line_by_name = {name: lines[min(index, len(lines) - 1)] for name, lines in lines_by_name.items()}
        yield {name: line for name, line in line_by_name.items() if line} | {"sku": sku}


def read_feedback_records(source: Source) -> list[FeedbackRecord]:
    """Return a record for each row in `source`, which is classified like a row of a dataset's interactions."""
    file = read_event_file(source, is_only_source=True)
    file.table = file.table.assign(**dict(_iter_optional_columns(file)))
    unify_user_ids([file])
    join_orders([file], [])
    table = file.table[file.table["kind"] != Kind.SKIP]
    records = []
    for number, row in zip(table.index, table.to_dict("records"), strict=True):
        values = {name: row[name] for name in ("user_id", "item_id")} | {"kind": Kind(row["kind"]).name}
        values |= {name: row.get(name) or None for name in ("timestamp", "order_id", "event_id")}
        values["quantity"] = (
            row["units"] if row["units"] > 0 and (row["units"] != 1 or row["kind"] == Kind.RETURN) else None
        )
        values["rating"] = None if math.isnan(row.get("rating", math.nan)) else row["rating"]
        location = SourceLocation(source.path, number, str(table.index.name or "row"))
        records.append(_validate_record(FeedbackRecord, values, str(location)))
    return records


def _iter_optional_columns(file: EventFile) -> Iterator[tuple[str, Any]]:
    """Yield `event_id`, and the columns that the `rating` column of `file` sets, according to its name and values."""
    table, ratings = file.table, file.ratings
    if name := find_column(read_header(file.source), "eventid"):
        cells = read_table(file.source.model_copy(update={"columns": {"event_id": name}}), [], ["event_id"])
        event_ids = cells["event_id"].groupby(level=0).first().reindex(table.index)
        is_shared = table.index.duplicated(keep=False) & (event_ids != "")  # by the lines of one nested record
        yield "event_id", event_ids.mask(is_shared, event_ids + ":" + table["item_id"]).array
    if ratings is None:
        return
    numbers, signs = ratings.numbers, ratings.word_weights
    if is_count_column(file.source, ratings.name):
        yield "units", numbers.array
        yield "kind", table["kind"].mask(numbers <= 0, Kind.SKIP).array
        return
    if matches_alias(ratings.name, "{feedback}", "label"):
        signs = signs.where(numbers.isna(), numbers.gt(0).astype("float64") * 2 - 1)
    else:
        yield "rating", numbers.array
    kinds = signs.map({1: Kind.LIKE, 0: Kind.NEUTRAL, -1: Kind.DISLIKE})
    yield "kind", table["kind"].mask(kinds.notna() & (table["kind"] <= Kind.DISLIKE), kinds).astype(int).array


def infer_source(path: Path, role: str) -> Source:
    """Return the source that reads `path` in `role`. A file of changes may lack the columns that identify the role."""
    if not path.is_file():
        raise InputError(f"{path}: no such file.")
    file = inspect_file(path := path.resolve())
    if file.encoding_error or not file.header:
        raise InputError(f"{path}: {file.encoding_error or file.skip_reason}")
    columns = infer_columns(file.header)
    if role == "items" and "id" in columns:
        columns.setdefault("item_id", columns["id"])
    default_source = DetectedSource(path, role, columns, header=file.header)
    detected_source = next((source for source in file.sources if source.role == role), default_source)
    for column in ("item_id",) if role == "items" else ("user_id", "item_id"):
        if column not in detected_source.columns:
            raise InputError(f"{path}: no column `{column}`; the header has {', '.join(file.header)[:200]}.")
    if name := role != "items" and find_column(file.header, "kind"):  # an unknown word in it is then an error
        detected_source.columns["type"] = name
    return Source.model_validate(build_manifest_entry(detected_source, path.parent) | {"path": path})


def _validate_record[Record: BaseModel](record_type: type[Record], values: dict[str, Any], location: str) -> Record:
    try:
        return record_type.model_validate(values)
    except ValidationError as error:
        raise InputError(f"{location}: {describe_error(error)}. Nothing was added.") from None

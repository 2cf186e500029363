"""Find the posted fields that the catalogue files supersede, by comparing the files with those of the previous ETL."""

import json
import time
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple, Self

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from graphstore.events.item_fields import ATTRIBUTES, PARENT_FIELD, STANDARD, ItemField
from graphstore.filesystem.atomic import write_atomically
from graphstore.filesystem.format_versions import check_format
from graphstore.readers.catalogue.items import Catalogue
from graphstore.text.attributes import VARIANT_SEPARATOR, decode_attributes, is_variant_key

_FORMAT = 1
_METADATA_KEY = b"tailgraph"
_COLUMN_BY_FIELD = {"title": "title", "description": "description", "genres": "genres", "skus": "sku"}


class CatalogueVersion(NamedTuple):
    """The identity of a dataset's catalogue files."""

    digest: str
    modified_at: int  # Unix time in microseconds

    @classmethod
    def load(cls, baseline_path: Path) -> Self | None:
        """Return the version that `save_baseline` recorded, or None if there is no baseline."""
        if not baseline_path.exists():
            return None
        values = json.loads(pq.read_schema(baseline_path).metadata[_METADATA_KEY])
        check_format(baseline_path, values.pop("format"), _FORMAT)
        return cls(**values)


def save_baseline(path: Path, items: pd.DataFrame, version: CatalogueVersion) -> None:
    """Write `items`, the result of `read_items` for the files of `version`, unless `path` already contains them."""
    if (saved_version := CatalogueVersion.load(path)) and saved_version.digest == version.digest:
        return
    table = pa.Table.from_pandas(items)
    metadata = table.schema.metadata | {_METADATA_KEY: json.dumps({"format": _FORMAT} | version._asdict())}
    path.parent.mkdir(parents=True, exist_ok=True)
    with write_atomically(path) as temporary_path:
        pq.write_table(table.replace_schema_metadata(metadata), temporary_path)


def find_superseded_fields(
    fields: Sequence[ItemField], items: pd.DataFrame, version: CatalogueVersion, baseline_path: Path
) -> set[ItemField]:
    """Return the `fields` that were posted before the files changed their value, or removed their item."""
    old_version = CatalogueVersion.load(baseline_path) if fields else None
    if old_version is None or old_version.digest == version.digest:
        return set()
    # A time that has not advanced, as in a container image, does not tell when the files changed.
    changed_at = version.modified_at if version.modified_at > old_version.modified_at else time.time_ns() // 1000
    parent_ids = {field.item_id: field.parse_value() for field in fields if field[1:3] == (STANDARD, PARENT_FIELD)}
    fields = [field for field in fields if field.posted_at <= changed_at]
    item_ids = {*(field.item_id for field in fields), *parent_ids.values()}
    old_values, new_values = (_index_values(frame, item_ids) for frame in (pd.read_parquet(baseline_path), items))

    removed_ids = old_values.keys() - new_values.keys()

    def is_superseded(field: ItemField) -> bool:
        old, new = (values.get(field.item_id, {}).get(field[1:3], "") for values in (old_values, new_values))
        return old != new or field.item_id in removed_ids or parent_ids.get(field.item_id) in removed_ids

    return set(filter(is_superseded, fields))


def _index_values(items: pd.DataFrame, item_ids: set[str]) -> dict[str, dict[tuple[str, str], str]]:
    """Return the cells, by section and name, of each of `item_ids` that is an id or a SKU in `items`."""
    item_by_alias = Catalogue.from_items(items).item_by_alias
    aliases = list(item_ids & item_by_alias.keys())
    rows = items.loc[[item_by_alias[alias] for alias in aliases]].to_dict("records")
    return {
        alias: {(STANDARD, "item_id"): item_by_alias[alias], (STANDARD, PARENT_FIELD): item_by_alias[alias]}
        | {(STANDARD, name): row[column] for name, column in _COLUMN_BY_FIELD.items()}
        | {
            (ATTRIBUTES, name): cell
            for name, cell in _select_variant(decode_attributes(row["attributes"]), alias).items()
        }
        for alias, row in zip(aliases, rows, strict=True)
    }


def _select_variant(cell_by_name: dict[str, str], sku: str) -> dict[str, str]:
    """Return the values of the variant `sku`, or `cell_by_name` if it has no such variant."""
    lines_by_name = {name: cell.split(VARIANT_SEPARATOR) for name, cell in cell_by_name.items()}
    indices = (lines.index(sku) for name, lines in lines_by_name.items() if is_variant_key(name) and sku in lines)
    if (index := next(indices, None)) is None:
        return cell_by_name
    return {name: lines[min(index, len(lines) - 1)] for name, lines in lines_by_name.items()}

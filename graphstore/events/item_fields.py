"""Stored changes to items: one row for the latest posted value of each field."""

import json
import sqlite3
from collections.abc import Iterator, Sequence
from itertools import groupby
from typing import Any, NamedTuple

from graphstore.events.records import ItemRecord
from graphstore.snapshot.changes import ItemChange

STANDARD, FACTS, ATTRIBUTES = "standard", "facts", "attributes"
PARENT_FIELD = "parent_id"
_STANDARD_FIELDS = ("title", "description", "genres", "skus")


class ItemField(NamedTuple):
    """The latest posted value of one field of an item."""

    item_id: str
    section: str
    name: str
    value: str  # JSON
    sequence: int
    posted_at: int  # Unix time in microseconds

    def parse_value(self) -> Any:
        """Return the value as text or as a tuple of names."""
        value = json.loads(self.value)
        return tuple(value) if isinstance(value, list) else value


ITEM_FIELD_COLUMNS = ", ".join(ItemField._fields)


def upsert_items(connection: sqlite3.Connection, records: Sequence[ItemRecord], sequence: int) -> int:
    """Store the fields of `records`, from the number `sequence` on. Return the count of records that change a value."""
    final_values = {key: (index, value) for index, record in enumerate(records) for key, value in _iter_fields(record)}
    # Another id may be a SKU of the same item, so an attribute that was since posted for any id is applied again.
    latest_sequences = {
        name: connection.execute(
            "SELECT max(sequence) FROM item_fields WHERE section = ? AND name = ?", (ATTRIBUTES, name)
        ).fetchone()[0]
        for name in {name for _, section, name in final_values if section == ATTRIBUTES}
    }
    changed_indices, posted_at = set(), sequence + len(records) - 1
    for (item_id, section, name), (index, value) in final_values.items():
        old_row = connection.execute(
            "SELECT sequence, posted_at FROM item_fields "
            "WHERE item_id = ? AND section = ? AND name = ? AND value = ? AND superseded_by IS NULL",
            (item_id, section, name, value),
        ).fetchone()
        if old_row is None:
            changed_indices.add(index)
        is_current = old_row and (section != ATTRIBUTES or latest_sequences[name] <= old_row[1])
        connection.execute(
            "REPLACE INTO item_fields VALUES (?, ?, ?, ?, ?, ?, NULL)",
            (item_id, section, name, value, old_row[0] if is_current else sequence + index, posted_at),
        )
    return len(changed_indices)


def _iter_fields(record: ItemRecord) -> Iterator[tuple[tuple[str, str, str], str]]:
    """Yield the id, section and name of each field that `record` has, with its value as JSON.

    The attributes of a variant are stored under its SKU, so that they replace no other variant's.
    """
    item_id, variant_id = record.item_id, record.sku or record.item_id
    standard_values = {name: value for name in _STANDARD_FIELDS if (value := getattr(record, name)) is not None}
    sections: dict[tuple[str, str], dict[str, Any]] = {
        (item_id, STANDARD): standard_values,
        (item_id, FACTS): record.facts,
        (variant_id, ATTRIBUTES): record.attributes,
    }
    if variant_id != item_id:
        sections[variant_id, STANDARD] = {PARENT_FIELD: item_id}
    if not any(sections.values()):  # the record only states that the item exists
        standard_values["item_id"] = item_id
    for key, values in sections.items():
        for name, value in values.items():
            yield (*key, name), json.dumps(value, ensure_ascii=False)


def group_item_changes(fields: Sequence[ItemField]) -> list[ItemChange]:
    """Return one change for each id of each record among `fields`, oldest first, and an item before its variant."""
    variants = {(field.sequence, field.item_id) for field in fields if field[1:3] == (STANDARD, PARENT_FIELD)}
    fields = sorted(
        fields, key=lambda field: (field.sequence, (field.sequence, field.item_id) in variants, field.item_id)
    )
    changes = []
    for (sequence, item_id), record_fields in groupby(fields, lambda field: (field.sequence, field.item_id)):
        sections: dict[str, dict[str, Any]] = {STANDARD: {"item_id": item_id}, FACTS: {}, ATTRIBUTES: {}}
        for field in record_fields:
            sections[field.section][field.name] = field.parse_value()
        changes.append(
            ItemChange(sequence, **sections[STANDARD], facts=sections[FACTS], attributes=sections[ATTRIBUTES])
        )
    return changes

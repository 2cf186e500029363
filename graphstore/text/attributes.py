"""The text form of a catalogue's other columns, which the store, the snapshot and posted items share.

A cell has one line if it applies to the entire item, and otherwise one line per variant, in the same order in all of
the item's cells. Within a line, `|` separates the elements of a list. An empty line is a missing value.
"""

import json
import math
import re
import unicodedata
from collections.abc import Mapping, Sequence
from datetime import date, datetime, time
from decimal import Decimal

import numpy as np
import pandas as pd

VARIANT_SEPARATOR = "\n"
ELEMENT_SEPARATOR = "|"
_OWN_SKU_PATTERN = re.compile(r"(?:(?:varia|product|item)[a-z]*[._])?sku")  # unlike `supplier_sku`
VARIANT_ID_NAME = "variant_id"  # the attribute for the id of a row that has a `parent_id`
_MAX_EXACT_LENGTH = 15  # a float with more digits is the result of rounding
# ASCII punctuation other than the dot of a nested field, whitespace, and the word boundary in `inStock`
_WORD_BOUNDARY_PATTERN = re.compile(r"[\s!-\-/:-@\[-`{-~]+|(?<=[a-z])(?=[A-Z])")


def format_attribute_name(column_name: str) -> str:
    """Return `column_name` in snake case: `in_stock` for `In stock?` and `inStock`."""
    return _WORD_BOUNDARY_PATTERN.sub("_", unicodedata.normalize("NFC", column_name)).strip("_.").lower()


def format_attribute(value: object) -> str:
    """Return a JSON, Arrow or pandas value as one line: `true`, `50` for 50.0, `2024-01-31`, `a|b`, or "" for null."""
    if isinstance(value, str):
        return " ".join(unicodedata.normalize("NFC", value).split())
    if isinstance(value, bool | np.bool_):
        return "true" if value else "false"
    if isinstance(value, float | np.floating | Decimal):
        return _format_number(value) if math.isfinite(value) else ""
    if isinstance(value, list | tuple | np.ndarray):
        return ELEMENT_SEPARATOR.join(filter(None, map(format_attribute, value)))
    if isinstance(value, Mapping):  # an object in a list, such as one of a product's collections
        return format_attribute(value.get("name"))
    if value is None or value is pd.NA or value is pd.NaT or isinstance(value, bytes):
        return ""
    if isinstance(value, datetime) and value.tzinfo is None and value.time() == time.min:
        value = value.date()  # pandas represents a date as midnight
    return value.isoformat() if isinstance(value, date) else format_attribute(str(value))


def _format_number(value: float | np.floating | Decimal) -> str:
    text = str(value)
    if isinstance(value, float) and value % 1 and len(text) > _MAX_EXACT_LENGTH and float(np.float32(value)) == value:
        text = str(np.float32(value))  # Arrow widens the 32-bit 49.9 to 49.900001525878906
    return format(Decimal(text).normalize(), "f")


def compute_variant_cells(
    cell_by_name: Mapping[str, str], value_by_name: Mapping[str, str], posted_sku: str
) -> dict[str, str]:
    """Return the new cells of an item that has `cell_by_name`, after `value_by_name` was posted for `posted_sku`.

    If `posted_sku` is the SKU of one of several variants, only that variant's lines change.
    """
    sku_lists = (cell.split(VARIANT_SEPARATOR) for name, cell in sorted(cell_by_name.items()) if is_variant_key(name))
    if not (skus := next((skus for skus in sku_lists if len(skus) > 1 and posted_sku in skus), None)):
        return dict(value_by_name)
    new_cells = {}
    for name, value in value_by_name.items():
        lines = cell_by_name.get(name, "").split(VARIANT_SEPARATOR)
        lines = lines if len(lines) == len(skus) else [ELEMENT_SEPARATOR.join(lines)] * len(skus)
        new_cells[name] = join_variant_lines(
            [value if sku == posted_sku else line for sku, line in zip(skus, lines, strict=True)]
        )
    return new_cells


def add_variant(cell_by_name: Mapping[str, str], sku: str) -> dict[str, str]:
    """Return the cells that change if an item with `cell_by_name` gains the variant `sku`, unless it already has it.

    The variant inherits the values that apply to the entire item.
    """
    lines_by_name = {name: cell.split(VARIANT_SEPARATOR) for name, cell in sorted(cell_by_name.items()) if cell}
    if any(is_variant_key(name) and sku in lines for name, lines in lines_by_name.items()):
        return {}
    if not (key := next(filter(_OWN_SKU_PATTERN.fullmatch, lines_by_name), None)):
        return {"sku": sku}
    new_lines = {name: "" for name, lines in lines_by_name.items() if len(lines) > 1} | {key: sku}
    return {name: cell_by_name[name] + VARIANT_SEPARATOR + line for name, line in new_lines.items()}


def is_variant_key(name: str) -> bool:
    """Return whether the attribute `name` identifies variants, as `variant_sku` does."""
    return "sku" in name or name == VARIANT_ID_NAME


def join_variant_lines(lines: Sequence[str]) -> str:
    """Return the cell of an item whose variants have `lines`."""
    return lines[0] if len(set(lines)) == 1 else VARIANT_SEPARATOR.join(lines)


def encode_attributes(cell_by_name: Mapping[str, str]) -> str:
    """Return the `attributes` property of an Item node: a JSON object sorted by name, or "" if it has no cells."""
    return json.dumps(dict(cell_by_name), ensure_ascii=False, sort_keys=True) if cell_by_name else ""


def decode_attributes(text: str) -> dict[str, str]:
    """Return the cells of an `attributes` property by name."""
    cell_by_name: dict[str, str] = json.loads(text) if text else {}
    return cell_by_name

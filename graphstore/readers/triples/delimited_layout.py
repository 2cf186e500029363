"""Detect the separator and the order of the head, relation and tail columns in a table of facts."""

import re
import tomllib
from collections.abc import Sequence
from importlib.resources import files
from itertools import islice
from typing import NamedTuple

from graphstore.errors import InputError
from graphstore.filesystem.compression import get_extension, open_text
from graphstore.manifest.source import Source
from graphstore.readers.rows.columns import infer_columns, normalize_column_name
from graphstore.readers.rows.delimited import SEPARATORS, split_line
from graphstore.readers.rows.formats import FORMATS as TABLE_FORMATS
from graphstore.readers.rows.formats import find_table_candidates

FACT_COLUMNS = ("head", "relation", "tail")
TEXT_FORMATS = ("csv", "tsv", "txt", "dat", "kg")
_SAMPLE_LINE_COUNT = 100
_MAX_HEADER_LINE_NUMBER = 20
_MAX_SAMPLE_LINE_LENGTH = 2**16  # characters
_RULES = tomllib.loads((files("graphstore.readers.triples") / "delimited_layout.toml").read_text(encoding="utf-8"))
_VALUE_PATTERN = re.compile(r"\d|://")  # occurs in ids, and rarely in a column's name
_RELATION_PATTERN = re.compile(r"\D*[^\W\d]\D*|.*://.*|(?:wdt:)?P\d+")  # a phrase, an IRI or a Wikidata property


class FactLayout(NamedTuple):
    """How the lines of a delimited file give triples."""

    separator: str
    column_indices: tuple[int, ...] = (0, 1, 2)  # of the head, the relation and the tail
    column_count: int = 3
    header_line_number: int = 0  # 0 if the file has no header
    header_line: str = ""


def find_fact_columns(names: Sequence[str], source: Source) -> tuple[int, ...] | None:
    """Return the indices of the head, relation and tail in the header `names`, or None if it does not name them."""
    if unknown_columns := source.columns.keys() - set(FACT_COLUMNS):
        raise InputError(
            f"{source.path}: `columns` has the unknown key {min(unknown_columns)}. Use {', '.join(FACT_COLUMNS)}."
        )
    indices = _match_names(names, source, "names", "ambiguous_names")
    return tuple(indices[column] for column in FACT_COLUMNS) if len(set(indices.values())) == 3 else None


def _match_names(names: Sequence[str], source: Source, *table_names: str) -> dict[str, int]:
    """Return the index in `names` of each column that `source.columns` or the rules' `table_names` identify."""
    header = [normalize_column_name(name).strip("?#:") for name in names]  # as in `?s`, `#head` and `:START_ID`
    indices = {}
    for column in FACT_COLUMNS:
        aliases = [
            name + suffix for table in table_names for name in _RULES[table][column] for suffix in _RULES["suffixes"]
        ]
        aliases = [normalize_column_name(source.columns[column])] if column in source.columns else aliases
        if alias := next((alias for alias in aliases if alias in header), None):
            indices[column] = header.index(alias)
    return indices


def _complete_columns(rows: Sequence[Sequence[str]], source: Source) -> tuple[int, ...] | None:
    """Return the column indices if `rows[0]` is a header of three names that identifies at least the relation."""
    names, indices = rows[0], _match_names(rows[0], source, "names")
    if len(names) != 3 or not ("relation" in indices or len(indices) == 2):
        return None
    other_indices = [index for index in range(3) if index not in indices.values()]
    has_values = any(_VALUE_PATTERN.search(names[index]) for index in other_indices)
    if has_values or any(
        cell == name for row in rows[1:] if row != names for cell, name in zip(row, names, strict=False)
    ):
        return None  # it is a fact, such as `Alien, property, scary`
    if len(other_indices) == 2:  # the ambiguous names decide which is the head
        hints = _match_names(names, source, "ambiguous_names")
        is_reversed = hints.get("head") == other_indices[1] or hints.get("tail") == other_indices[0]
        other_indices = other_indices[::-1] if is_reversed else other_indices
    return tuple(indices[column] if column in indices else other_indices.pop(0) for column in FACT_COLUMNS)


def detect_fact_layout(source: Source) -> FactLayout:
    """Return the layout of a delimited file. Without a header, its columns are the head, relation and tail."""
    return _detect_layout(source, _read_sample(source))


def _read_sample(source: Source) -> list[str]:
    with open_text(source.path, encoding=source.encoding) as file:
        lines = islice(iter(lambda: file.readline(_MAX_SAMPLE_LINE_LENGTH), ""), _SAMPLE_LINE_COUNT)
        return [line.rstrip("\r\n") for line in lines]


def _split_rows(lines: Sequence[str], separator: str) -> list[list[str]]:
    return [[cell.strip() for cell in split_line(line.rstrip(), separator)] for line in lines]


def _detect_layout(source: Source, lines: list[str]) -> FactLayout:
    # On a tie the earlier separator wins, and names contain tabs less often than commas.
    separators = [source.separator] if source.separator else list(dict.fromkeys(["\t", *SEPARATORS, " "]))
    rows_by_separator = {separator: _split_rows(lines, separator) for separator in separators}

    def count_complete_rows(separator: str, column_count: int = 3) -> int:
        return sum(_count_fields(row) == column_count for row in rows_by_separator[separator])

    if source.header:
        if not (indices := find_fact_columns(source.header, source)):
            raise InputError(f"{source.path}: `header` has to name the columns {', '.join(FACT_COLUMNS)}.")
        width = len(source.header)
        return FactLayout(max(separators, key=lambda separator: count_complete_rows(separator, width)), indices, width)
    best_separator = max(separators, key=count_complete_rows)
    for index, line in enumerate(lines[:_MAX_HEADER_LINE_NUMBER]):
        for separator, rows in rows_by_separator.items():
            names = rows[index][: _count_fields(rows[index])]
            is_first_row = separator == best_separator and all(_count_fields(row) < 3 for row in rows[:index])
            if len(names) >= 3 and (separator != " " or is_first_row):
                indices = find_fact_columns(names, source)
                if indices := indices or (
                    _complete_columns([names, *rows[index + 1 :]], source) if is_first_row else None
                ):
                    return FactLayout(separator, indices, len(names), index + 1, line)
    if source.columns:
        raise InputError(f"{source.path}: no header has the columns {', '.join(source.columns.values())}.")
    # Any three words are a row at spaces, so only numbers count as evidence for that separator.
    has_numbered_rows = any(len(row) == 3 and "".join(row).isdigit() for row in rows_by_separator[best_separator])
    return FactLayout(best_separator if best_separator != " " or has_numbered_rows else separators[0])


def _count_fields(row: Sequence[str]) -> int:
    """Return the length of `row` without its trailing empty fields."""
    return next((count for count in range(len(row), 0, -1) if row[count - 1]), 0)


def has_fact_rows(source: Source) -> bool:
    """Return whether `source` is a table of facts, by its header or else by a middle column of a few repeated words."""
    file_format = source.format or get_extension(source.path)
    if file_format in TABLE_FORMATS and file_format not in TEXT_FORMATS:
        return any(find_fact_columns(table.column_names, source) for table in find_table_candidates(source))
    layout = _detect_layout(source, lines := _read_sample(source))
    if layout.header_line_number:
        return True
    rows = [row for row in _split_rows(lines, layout.separator) if any(row)]
    triples = [row for row in rows if _count_fields(row) == 3]
    relations = [row[1] for row in triples]
    if 2 * len(triples) <= len(rows) or len(set(relations)) > max(len(relations) // 2, 10):
        return False
    # A first row without an id, whose relation never recurs, is more likely the header of another kind of table.
    is_headerless = relations[0] in relations[1:] or any(map(_VALUE_PATTERN.search, triples[0]))
    if layout.separator == "\t":
        is_headerless |= not infer_columns(triples[0])
        return is_headerless and all(re.search(r"[^\W\d]", relation) for relation in relations)
    # Other separators also occur in prose and in headerless ratings, so they need more evidence.
    return (
        is_headerless
        and layout.separator != " "
        and len(set(relations)) < len(relations)
        and all(map(_RELATION_PATTERN.fullmatch, relations))
        and any(re.search(r"[^\W\d]", row[2]) for row in triples)
    )

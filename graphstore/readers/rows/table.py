"""Read a source in any table format into a DataFrame with tailgraph's standard column names."""

from collections.abc import Collection, Sequence

import numpy as np
import pandas as pd

from graphstore.errors import InputError
from graphstore.manifest.source import Source
from graphstore.readers.rows.attributes import read_with_attributes
from graphstore.readers.rows.cells import (
    ID_NULL_MARKERS,
    VALUE_NULL_MARKERS,
    join_flag_names,
    normalize_lists,
    normalize_text,
)
from graphstore.readers.rows.columns import infer_columns, is_recbole_header, is_token_sequence, normalize_column_name
from graphstore.readers.rows.formats import find_table_candidates
from graphstore.readers.rows.ids import normalize_id, remove_float_suffixes
from graphstore.readers.rows.invalid_rows import reject_rows
from graphstore.readers.rows.row_limit import check_file_length, check_row_count
from graphstore.readers.rows.table_candidate import TableCandidate

_LIST_COLUMNS = {"genres", "items"}
_ID_COLUMNS = {"user_id", "user_alias", "item_id", "sku", "order_id", "dialogue_id"}
_ATTRIBUTE_COLUMNS = {"genres", "year", "sku", "unmapped_sku"}  # these are also attributes, under their own names
_FREE_TEXT_COLUMNS = {"title", "text"}  # these have no null markers
_ROUNDED_ID_PATTERN = r"\d(?:[.,]\d+)?[Ee]\+\d+"
_FLAG_BY_TEXT = {"1": True, "1.0": True, "true": True, "0": False, "0.0": False, "false": False, "": False}


def read_table(
    source: Source, required: Sequence[str], optional: Sequence[str] = (), allow_empty: Collection[str] = ()
) -> pd.DataFrame:
    """Return the `required` and `optional` columns as stripped text, indexed by line or record number.

    A missing optional column is empty. A required column may have empty cells only if it is in `allow_empty`.
    List columns are returned as `a|b`. The columns that `source.attributes` selects follow, as `attribute:NAME`.
    """
    columns, candidates = [*required, *optional], find_table_candidates(source)
    if unknown_columns := source.columns.keys() - set(columns):
        raise InputError(
            f"{source.path}: `columns` has the unknown key {min(unknown_columns)}. Use {', '.join(columns)}."
        )
    header_names = {column: column for column in columns} | _infer_recbole_columns(candidates, columns) | source.columns
    required_names = {
        column: header_names[column] for column in columns if column in required or column in source.columns
    }
    flag_names = source.genre_columns if "genres" in columns else ()
    extra_names = list(dict.fromkeys((*source.skip, *flag_names)))
    candidate = _select_candidate(source, candidates, required_names, extra_names)
    check_file_length(source)
    read_names = [normalize_column_name(name) for name in (*header_names.values(), *extra_names)]
    if source.attributes:
        omitted_names = [header_names[column] for column in columns if column not in _ATTRIBUTE_COLUMNS]
        omitted_keys = {*map(normalize_column_name, (*omitted_names, *flag_names))}
        omitted_keys |= {normalize_column_name(header_names.get("genres", ""))} & {"genre", "genres"}
        cells, attributes = read_with_attributes(source, candidate, read_names, omitted_keys)
    else:
        cells, attributes = candidate.read_columns(read_names), pd.DataFrame()
    check_row_count(source.path, len(cells))
    table = cells.iloc[:, : len(columns)].set_axis(columns, axis=1)
    extra_cells = cells.iloc[:, len(columns) :].set_axis(extra_names, axis=1)
    for name in extra_names:
        extra_cells[name] = normalize_text(extra_cells[name], " ")
    space_separated_names = set(map(normalize_column_name, filter(is_token_sequence, candidate.column_names)))
    for column in columns:
        is_space_separated = normalize_column_name(header_names[column]) in space_separated_names
        table[column] = _normalize_column(table[column], column, is_space_separated)
    if "uri" in source.columns and source.columns["uri"] == source.columns.get("title"):
        table["title"] = table["uri"]  # applies the null markers
    if flag_names:
        flagged_genres = join_flag_names(_parse_flags(source, extra_cells[list(flag_names)]))
        table["genres"] = (table["genres"] + "|" + flagged_genres).str.strip("|")
    table = table.assign(**{str(name): column.array for name, column in attributes.items()})
    table = _drop_skipped_rows(source, table, extra_cells[list(source.skip)])
    for column in (column for column in columns if column in _ID_COLUMNS):
        if table[column].str.contains("+", regex=False).any():
            message = f"`{header_names[column]}` is {{}}, a rounded number. Export the ids as text"
            table = table[reject_rows(source, table[column], table[column].str.fullmatch(_ROUNDED_ID_PATTERN), message)]
    for column in (column for column in required if column not in allow_empty):
        table = table[reject_rows(source, table[column], table[column] == "", f"`{header_names[column]}` is empty")]
    return table


def _normalize_column(cells: pd.Series[str], column: str, is_space_separated: bool) -> pd.Series[str]:
    """Normalize `cells` according to the type of the standard column `column`."""
    cells = normalize_text(cells, "|" if column in _LIST_COLUMNS else " ")
    if column in _FREE_TEXT_COLUMNS:
        return cells
    cells = cells.mask(cells.isin(ID_NULL_MARKERS if column in {*_ID_COLUMNS, "items"} else VALUE_NULL_MARKERS), "")
    if column in _ID_COLUMNS:
        return remove_float_suffixes(cells)
    if column == "items":
        return normalize_lists(cells, is_space_separated, normalize_id)
    return normalize_lists(cells, is_space_separated) if column in _LIST_COLUMNS else cells


def _parse_flags(source: Source, cells: pd.DataFrame) -> pd.DataFrame:
    """Convert the cells of `source.genre_columns` to booleans."""
    flags = {}
    for name, column in cells.items():
        values = column.str.lower().map(_FLAG_BY_TEXT)
        reject_rows(source, column, values.isna(), f"`{name}` is {{}}, but `genre_columns` must contain 0 or 1")
        flags[name] = values.eq(True)
    return pd.DataFrame(flags)


def _drop_skipped_rows(source: Source, table: pd.DataFrame, skip_columns: pd.DataFrame) -> pd.DataFrame:
    """Drop the rows whose value in `skip_columns` is listed in `source.skip`, ignoring case.

    An empty cell takes the value of its order's first line, as some exports give the order status only there.
    """
    is_skipped = np.zeros(len(table), bool)
    for (_, cells), skip_values in zip(skip_columns.items(), source.skip.values(), strict=True):
        if "order_id" in table:
            order_ids = table["order_id"].to_numpy()
            cells = cells.mask(
                (cells == "") & (order_ids != ""), cells.groupby(order_ids).transform("first").to_numpy()
            )
        is_skipped |= cells.str.lower().isin([value.lower() for value in skip_values]).to_numpy()
    return table[~is_skipped]


def _infer_recbole_columns(candidates: Sequence[TableCandidate], columns: Collection[str]) -> dict[str, str]:
    """Infer the header names of `columns` in a RecBole file, which has no fixed names and may have no titles."""
    if not (recbole_table := next((table for table in candidates if is_recbole_header(table.column_names)), None)):
        return {}
    header_names = infer_columns(recbole_table.column_names)
    header_names.setdefault("title", header_names.get("item_id", "title"))
    return {column: name for column, name in header_names.items() if column in columns}


def _select_candidate(
    source: Source, candidates: Sequence[TableCandidate], required_names: dict[str, str], extra_names: Collection[str]
) -> TableCandidate:
    """Return the first candidate that has `required_names` (standard name -> header name) and `extra_names`."""

    def list_missing_names(candidate: TableCandidate | None) -> list[str]:
        header = set(map(normalize_column_name, candidate.column_names if candidate else ()))
        return [name for name in (*required_names.values(), *extra_names) if normalize_column_name(name) not in header]

    if len(candidates) == 1 and not candidates[0].column_names:  # a record file without records has no column names
        return candidates[0]
    best = min(candidates, key=lambda candidate: len(list_missing_names(candidate)), default=None)
    if best is not None and not list_missing_names(best):
        return best
    name, header_text = list_missing_names(best)[0], ", ".join(best.column_names if best else ())[:200]
    if column := next((column for column in required_names if required_names[column] == name), None):
        hint = (
            f'Rename the column, or map it in the manifest: columns = {{ {column} = "its name" }}. '
            "If the file has no header line, list its columns in `header`."
        )
    else:
        hint = f"Use an existing column in `{'skip' if name in source.skip else 'genre_columns'}`."
    raise InputError(f"{source.path}: no column `{name}`; the header has {header_text or 'nothing'}. {hint}")

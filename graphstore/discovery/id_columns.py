"""Identify the user and item columns of a table by their values, where no header names them."""

from collections.abc import Collection, Iterable, Sequence
from itertools import islice

from graphstore.discovery.dialects import find_delimited_table
from graphstore.discovery.file_types import DetectedSource
from graphstore.discovery.name_hints import are_user_ids
from graphstore.manifest.source import Source
from graphstore.readers.diagnostics import Diagnostics, SourceLocation, capture_file_errors, collect_diagnostics
from graphstore.readers.rows.ids import normalize_id
from graphstore.readers.rows.table import read_table

_SAMPLE_ROW_COUNT = 10_000
_MIN_KNOWN_SHARE = 0.5  # of a column's distinct values, for it to be a column of known ids


def sample_columns(source: Source, header: list[str]) -> list[list[str]]:
    """Return the non-empty values of each column in the first rows of a delimited file. Other formats give none."""
    if not (table := find_delimited_table(source, header)):
        return []
    rows: list[list[object]] = []
    with collect_diagnostics(Diagnostics(continue_on_error=True)), capture_file_errors():
        rows += islice(table.iter_rows(), _SAMPLE_ROW_COUNT)  # keeps the rows that precede undecodable text
    return [list(filter(None, (normalize_id(str(row[index])) for row in rows))) for index in range(len(header))]


def read_ids(sources: Iterable[DetectedSource], *columns: str) -> set[str]:
    """Return the distinct values of the standard `columns` in all of `sources`, ignoring invalid rows."""
    ids = set[str]()
    for source in sources:
        if mapping := {column: source.columns[column] for column in columns if column in source.columns}:
            with collect_diagnostics(Diagnostics(continue_on_error=True)), capture_file_errors():
                table = read_table(source.build_source().model_copy(update={"columns": mapping}), [], list(mapping))
                ids.update(*(cells.unique().tolist() for _, cells in table.items()))
    return ids - {""}


def has_known_ids(values: Collection[str], known_ids: set[str]) -> bool:
    """Return whether most distinct `values` are in `known_ids`."""
    distinct_values = set(values)
    return len(distinct_values & known_ids) > _MIN_KNOWN_SHARE * len(distinct_values)


def resolve_id_orders(sources: Sequence[DetectedSource]) -> list[DetectedSource]:
    """Decide which column is the user in each headerless file of no known layout. Return the undecidable files."""
    headerless_sources = [source for source in sources if source.layout and source.layout.id_order != "fixed"]
    catalogues = [source for source in sources if source.role == "items" and "user_id" not in source.columns]
    item_ids = read_ids(catalogues, "item_id", "id", "sku") if headerless_sources else set()
    return [source for source in headerless_sources if not _resolve_id_order(source, item_ids)]


def _resolve_id_order(source: DetectedSource, item_ids: set[str]) -> bool:
    """Swap the first two names of the header if the user is the second column. Return whether the order is known."""
    first, second, *_ = sample_columns(source.build_source(), source.header)
    is_second_closer = len(item_ids.intersection(second)) > len(item_ids.intersection(first))  # to the catalogue
    if are_user_ids(first) != are_user_ids(second):
        is_swapped = are_user_ids(second)
    elif has_known_ids(first, item_ids) != has_known_ids(second, item_ids):
        is_swapped = has_known_ids(first, item_ids)
    elif (set(first) <= item_ids) != (set(second) <= item_ids):
        is_swapped = set(first) <= item_ids
    elif (source.layout and source.layout.id_order == "conventional") or is_second_closer:
        is_swapped = False
        SourceLocation(source.path).report_note(
            f"has no header line, and is read as {', '.join(source.header)}. If its order differs, edit `header`."
        )
    else:
        return False
    if is_swapped:
        source.header = source.options["header"] = ["item_id", "user_id", *source.header[2:]]
    return True

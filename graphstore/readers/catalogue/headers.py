"""Find the header of a table before it is read, as the header decides which columns to read."""

from graphstore.manifest.source import Source
from graphstore.readers.rows.columns import infer_columns, normalize_column_name
from graphstore.readers.rows.formats import find_table_candidates


def read_header(source: Source) -> list[str]:
    """Return the column names of the table candidate that has the most mapped or recognized columns."""
    mapped_names = set(map(normalize_column_name, source.columns.values()))

    def count_known_columns(header: list[str]) -> int:
        known_names = mapped_names.union(map(normalize_column_name, infer_columns(header).values()))
        return len(known_names.intersection(map(normalize_column_name, header)))

    headers = (candidate.column_names for candidate in find_table_candidates(source))
    return max(headers, key=count_known_columns, default=[])

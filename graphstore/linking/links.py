"""Read a knowledge source's `links` file, which maps item ids to the source's nodes."""

from graphstore.filesystem.compression import read_numbered_lines
from graphstore.manifest.source import Source
from graphstore.readers.diagnostics import SourceLocation
from graphstore.readers.rows.columns import normalize_column_name
from graphstore.readers.rows.delimited import SEPARATORS, split_line
from graphstore.readers.rows.ids import normalize_id
from graphstore.readers.triples.terms import canonicalize_iri

_SAMPLE_LINE_COUNT = 20  # in which the separator and the header are searched


def read_links(source: Source) -> list[tuple[str, str]]:
    """Return the `(item, node)` pairs of a delimited file.

    They come from the columns `item_id` and `entity_id` or, without such a header, from the first and last columns.
    """
    lines = list(read_numbered_lines(source.path, encoding=source.encoding))
    candidates = [source.separator] if source.separator else ["\t", *SEPARATORS]
    sample = [line for _, line in lines[:_SAMPLE_LINE_COUNT]]
    separator = max(candidates, key=lambda candidate: sum(candidate in line for line in sample))
    rows = [(line_number, _split_cells(line, separator)) for line_number, line in lines]
    headers = (list(map(normalize_column_name, cells)) for _, cells in rows[:_SAMPLE_LINE_COUNT])
    item_column, node_column, column_count = 0, -1, 2
    for index, header in enumerate(headers):
        if {"itemid", "entityid"} <= set(header):
            item_column, node_column, column_count = header.index("itemid"), header.index("entityid"), len(header)
            rows = rows[index + 1 :]
            break
    pairs = []
    for line_number, cells in rows:
        if len(cells) >= column_count:
            pairs.append((normalize_id(cells[item_column]), canonicalize_iri(cells[node_column])))
        elif cells:
            SourceLocation(source.path, line_number).report_error(
                "expected an item's id and its entity, with a tab or another separator between them."
            )
    if not pairs:
        SourceLocation(source.path).report_error("links no item to an entity.")
    return pairs


def _split_cells(line: str, separator: str) -> list[str]:
    """Split `line`, without empty cells at its end. A line with an odd number of quotes has literal quotes."""
    line = line.strip().rstrip(separator)
    cells = line.split(separator) if line.count('"') % 2 else split_line(line, separator)
    return [cell.strip() for cell in cells]

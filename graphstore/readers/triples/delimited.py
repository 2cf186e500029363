"""Read triples from delimited text, such as TSV, CSV and RecBole's .kg files, and from other table formats.

Lines are split with vectorized operations. Only those with a separator or a line break inside quotes go to the table
reader's parser.
"""

import csv
import re
from collections.abc import Iterator
from functools import reduce

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from graphstore.errors import InputError
from graphstore.readers.rows.cells import ID_NULL_MARKERS, normalize_text
from graphstore.readers.rows.columns import normalize_column_name
from graphstore.readers.rows.delimited import create_reader
from graphstore.readers.rows.formats import find_table_candidates
from graphstore.readers.triples.blocks import BlockReader, LineBlock, to_numpy_mask
from graphstore.readers.triples.delimited_layout import FactLayout, detect_fact_layout, find_fact_columns
from graphstore.readers.triples.terms import build_triple_table, to_string_array


def read_delimited_triples(block_reader: BlockReader) -> Iterator[pa.Table]:
    """Yield tables of the triples in a delimited file, skipping invalid lines."""
    source = block_reader.source
    return _LineParser(block_reader, detect_fact_layout(source), source.quotes is not False).iter_tables()


def read_recbole_triples(block_reader: BlockReader) -> Iterator[pa.Table]:
    """Yield tables of the triples in a RecBole .kg file, which must have a header."""
    source = block_reader.source
    if not ((layout := detect_fact_layout(source)).header_line_number or source.header):
        raise InputError(
            f"{source.path}, line 1: no column `head_id`. "
            "The header of a .kg file is head_id:token, relation_id:token and tail_id:token."
        )
    has_quotes = layout.separator != "\t" if source.quotes is None else source.quotes
    return _LineParser(block_reader, layout, has_quotes).iter_tables()


def read_table_triples(block_reader: BlockReader) -> Iterator[pa.Table]:
    """Yield the triples of a table of records, such as JSON or Parquet. A record with an empty value is omitted."""
    source = block_reader.source
    for table in find_table_candidates(source):
        if indices := find_fact_columns(table.column_names, source):
            frame = table.read_columns([normalize_column_name(table.column_names[index]) for index in indices])
            head, relation, tail = (normalize_text(cells, "|") for _, cells in frame.items())
            triples = build_triple_table(*(to_string_array(cells.tolist()) for cells in (head, relation, tail)))
            yield _drop_null_tails(triples.filter(_match_complete_triples(triples)))
            return
    raise InputError(f"{source.path}: no columns named head, relation and tail. Map them in this source's `columns`.")


def _match_complete_triples(triples: pa.Table) -> NDArray[np.bool_]:
    return to_numpy_mask(reduce(pc.and_, (pc.not_equal(column, "") for column in triples.columns[:3])))


def _drop_null_tails(triples: pa.Table) -> pa.Table:
    """Drop the triples whose tail is a null marker, which would otherwise connect all items that lack the value."""
    is_null = pc.is_in(triples["tail"], to_string_array(ID_NULL_MARKERS))
    return triples.filter(pc.invert(is_null)) if pc.any(is_null).as_py() else triples


class _LineParser:
    """A parser of the lines of one delimited file."""

    def __init__(self, block_reader: BlockReader, layout: FactLayout, has_quotes: bool) -> None:
        self._block_reader, self._layout, self._has_quotes = block_reader, layout, has_quotes
        self._source = block_reader.source
        separator = re.escape(layout.separator) if layout.separator != "\t" else r"\t"
        # Matches a quoted field that is still open at a separator or at the end of the line.
        self._open_quote_pattern = rf'(?:^|{separator}) *"(?:[^"]|"")*?(?:{separator}|$)'
        if self._source.escape:
            self._open_quote_pattern += f"|{re.escape(self._source.escape)}"

    def iter_tables(self) -> Iterator[pa.Table]:
        """Yield the triples of each block, without blank lines, and without the header wherever it is repeated."""
        separator, header = self._layout.separator, self._layout.header_line.strip()
        for block in self._block_reader:
            is_blank = pc.equal(pc.utf8_ltrim(block.lines, f" \t\r{separator}"), "")
            is_header = pc.equal(pc.utf8_trim_whitespace(block.lines), header) if header else is_blank
            block = block.filter_lines(~to_numpy_mask(pc.or_(is_blank, is_header)))
            has_quotes = self._has_quotes and block.contains_text('"')
            if has_quotes:
                block, triples = self._parse_open_quotes(block)
                yield triples
            yield self._split_lines(block, has_quotes)

    def _split_lines(self, block: LineBlock, has_quotes: bool) -> pa.Table:
        """Parse the lines of `block`, in which every separator ends a field."""
        separator, column_count = self._layout.separator, self._layout.column_count
        if separator == " ":
            fields = pc.utf8_split_whitespace(pc.utf8_trim_whitespace(block.lines))
        else:
            fields = pc.split_pattern(block.lines, separator)
        field_counts = pc.list_value_length(fields).to_numpy()
        if (field_counts > column_count).any():  # empty fields at the end, or indentation in a file without a header
            trim = pc.utf8_rtrim if self._layout.header_line_number else pc.utf8_trim
            trimmed_lines = pc.if_else(field_counts > column_count, trim(block.lines, f" \t\r{separator}"), block.lines)
            fields = pc.split_pattern(trimmed_lines, separator)
            field_counts = pc.list_value_length(fields).to_numpy()
        has_all_fields = (field_counts > max(self._layout.column_indices)) & (field_counts <= column_count)
        fields = fields if has_all_fields.all() else fields.filter(has_all_fields)
        columns = [pc.utf8_trim_whitespace(pc.list_element(fields, index)) for index in self._layout.column_indices]
        self._skip_lines(block.line_numbers[~has_all_fields].tolist())
        return self._build_table(
            [_unquote_fields(column) for column in columns] if has_quotes else columns,
            block.line_numbers[has_all_fields],
        )

    def _parse_open_quotes(self, block: LineBlock) -> tuple[LineBlock, pa.Table]:
        """Parse the rows that have a separator or a line break inside quotes. Return the other lines, and the triples.

        A line whose quotes do not give a complete row stays in the block, as its quotes may be text: `"7 inch`.
        """
        layout = self._layout
        is_parsed, rows, line_numbers = np.zeros(len(block.lines), bool), [], []
        has_quote = block.match_lines('"')  # much faster than the full pattern
        is_open = block.filter_lines(has_quote).match_lines(self._open_quote_pattern)
        for index in np.flatnonzero(has_quote)[is_open].tolist():
            if is_parsed[index]:
                continue
            lines = self._iter_row_lines(block, index)
            reader = create_reader(lines, layout.separator, escape=self._source.escape)
            try:
                row = next(reader)
            except csv.Error:
                continue
            if len(row) > max(layout.column_indices) and not "".join(row[layout.column_count :]).strip():
                rows.append([" ".join(row[column].split("\n")).strip() for column in layout.column_indices])
                line_numbers.append(block.line_numbers[index])
            elif layout.separator == "\t":
                continue
            else:
                self._skip_lines([int(block.line_numbers[index])])
            is_parsed[index : index + reader.line_num] = True
        columns = [to_string_array([row[column] for row in rows]) for column in range(3)]
        return block.filter_lines(~is_parsed), self._build_table(columns, np.array(line_numbers, np.int64))

    def _iter_row_lines(self, block: LineBlock, start_index: int) -> Iterator[str]:
        """Yield the line at `start_index`, and the following lines up to the next one that is a row by itself."""
        for index in range(start_index, len(block.lines)):
            line = block.lines[index].as_py()
            if index > start_index and line.count(self._layout.separator) >= self._layout.column_count - 1:
                return
            yield f"{line}\n"

    def _build_table(self, columns: list[pa.Array], line_numbers: NDArray[np.int64]) -> pa.Table:
        triples = build_triple_table(*columns)
        is_complete = _match_complete_triples(triples)
        is_valid = is_complete
        if self._layout.header_line_number:  # the columns are then certain, so an empty tail is a missing value
            is_valid = is_complete | to_numpy_mask(pc.equal(columns[2], ""))
        self._skip_lines(line_numbers[~is_valid].tolist())
        return _drop_null_tails(triples if is_complete.all() else triples.filter(is_complete))

    def _skip_lines(self, line_numbers: list[int]) -> None:
        separator = "tabs" if self._layout.separator == "\t" else repr(self._layout.separator)
        reason = f"expected head, relation and tail, separated by {separator}"
        if not (self._layout.header_line_number or self._source.header):
            reason += ". Other columns need a header line, or this source's `header`"
        for line_number in line_numbers:
            if line_number > self._layout.header_line_number:  # otherwise it is a title above the header
                self._block_reader.skip_line(line_number, reason)


def _unquote_fields(fields: pa.Array) -> pa.Array:
    """Remove the quotes around each field that has them. A field such as `"Weird Al" Yankovic` is unchanged."""
    if not pc.starts_with(fields, '"').true_count:
        return fields
    is_quoted = pc.match_substring_regex(fields, '^"(?:[^"]|"")*"$')
    contents = pc.replace_substring(pc.utf8_slice_codeunits(fields.filter(is_quoted), 1, -1), '""', '"')
    return pc.replace_with_mask(fields, is_quoted, pc.utf8_trim_whitespace(contents))

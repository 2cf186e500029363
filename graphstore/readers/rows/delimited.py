"""Read delimited text with any common separator and a header that need not be the first line, or may be absent."""

import csv
import re
from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, islice
from operator import itemgetter
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa

from graphstore.errors import InputError
from graphstore.filesystem.compression import open_text
from graphstore.manifest.source import Source
from graphstore.readers.diagnostics import SourceLocation
from graphstore.readers.rows.columns import is_recbole_header, normalize_column_name
from graphstore.readers.rows.label_rows import is_footer_row, is_unit_row
from graphstore.readers.rows.plain_lines import get_row, parse_plain_lines
from graphstore.readers.rows.table_candidate import TableCandidate, build_text_frame

if TYPE_CHECKING:
    from _csv import Reader

SEPARATORS = (",", ";", "\t", "|", "::")
_LONG_SEPARATOR_SUBSTITUTE = "\x1e"  # the csv module accepts only one character
_MAX_HEADER_LINE_NUMBER = 20
_MAX_FIELD_LENGTH = 2**24
_BLOCK_CHARACTERS = 2**21
_UTF16_PATTERN = re.compile(r"\x00?(?:[ -~]\x00){3}")  # valid UTF-8, so decoding reports no error


def find_delimited_tables(source: Source) -> list[TableCandidate]:
    """Return one candidate per possible header line and separator: earlier lines first, then wider headers first."""
    return [TableCandidate(table.names, table.read_columns) for table in list_delimited_tables(source)]


def list_delimited_tables(source: Source) -> list[DelimitedTable]:
    """Return the interpretations of `source` that its `separator` and `header` allow, most likely first."""
    csv.field_size_limit(_MAX_FIELD_LENGTH)
    with open_text(source.path, encoding=source.encoding) as file:
        first_lines = list(islice(file, _MAX_HEADER_LINE_NUMBER))
    if first_lines and _UTF16_PATTERN.match(first_lines[0]):
        raise InputError(f'{source.path}: has NUL characters. Set this source\'s `encoding`, such as "utf-16-le".')
    separators = [source.separator] if source.separator else SEPARATORS
    if source.header:
        line_counts = {separator: sum(separator in line for line in first_lines) for separator in separators}
        is_space_separated = len(source.header) > 1 and not (source.separator or any(line_counts.values()))
        separator = " " if is_space_separated else max(separators, key=line_counts.__getitem__)
        return [DelimitedTable(source, 0, separator, list(source.header))]
    tables = [
        DelimitedTable(source, number, separator, split_line(line, separator))
        for number, line in enumerate(first_lines, 1)
        for separator in separators
    ]
    return sorted(tables, key=lambda table: (table.header_line_number, -len(table.names)))


def split_line(line: str, separator: str) -> list[str]:
    """Return the fields of one line, tolerating unbalanced quotes."""
    return next(create_reader([line], separator, strict=False), [])


def create_reader(
    lines: Iterable[str], separator: str, *, has_quotes: bool = True, escape: str | None = None, strict: bool = True
) -> Reader:
    """Return a `csv.reader` of `lines`. `separator` may have several characters."""
    if len(delimiter := separator) > 1:
        delimiter = _LONG_SEPARATOR_SUBSTITUTE
        lines = (line.replace(separator, delimiter) for line in lines)
    if escape:
        # Before any other character, as in `AC\DC` and `\N`, the escape character is text. The csv module drops it.
        pattern = re.compile(rf'({re.escape(escape)}["\r\n{re.escape(escape + delimiter)}])|{re.escape(escape)}')
        lines = (pattern.sub(lambda match: match[1] or 2 * match[0], line) for line in lines)
    quote = '"' if has_quotes else None
    return csv.reader(
        lines, delimiter=delimiter, quotechar=quote, escapechar=escape, strict=strict, skipinitialspace=True
    )


class DelimitedTable(NamedTuple):
    """One interpretation of a delimited file: a header and a separator."""

    source: Source
    header_line_number: int  # 0 if `source.header` gives the names
    separator: str
    names: list[str]

    def read_columns(self, columns: Sequence[str]) -> pd.DataFrame:
        """Read `columns`, given by normalized name, from the rows below the header."""
        header, width = list(map(normalize_column_name, self.names)), len(self.names)
        if duplicate_names := [self.names[header.index(name)] for name in columns if header.count(name) > 1]:
            location = SourceLocation(self.source.path, self.header_line_number)
            location.report_error(f"the column `{duplicate_names[0]}` occurs twice.")
        indices = [header.index(name) if name in header else width for name in columns]
        if (frame := self._read_plain_columns(indices)) is not None:
            return frame
        return build_text_frame(map(itemgetter(*indices, -1), self.iter_rows()), len(columns), "line")

    def _read_plain_columns(self, indices: list[int]) -> pd.DataFrame | None:
        """Return the result of `read_columns` for the fields at `indices`, or None unless each line is one record."""
        if self.source.escape:
            return None
        tables: list[pa.Table] = []
        with open_text(self.source.path, encoding=self.source.encoding) as file:
            deque(islice(file, self.header_line_number), 0)
            while text := file.read(_BLOCK_CHARACTERS) + file.readline():
                table = parse_plain_lines(text, self.separator, self.names, has_quotes=self.has_quotes())
                if table is None:
                    return None
                if not tables and (len(table) < 2 or is_unit_row(get_row(table, 0), get_row(table, 1))):
                    return None
                last_row = get_row(table, len(table) - 1)
                table = table.append_column("", pa.repeat(pa.scalar("", pa.large_string()), len(table)))
                tables.append(table.select(indices).rename_columns(list(map(str, range(len(indices))))))
        if not tables or is_footer_row(last_row):
            return None
        frame: pd.DataFrame = pa.concat_tables(tables).combine_chunks().to_pandas()
        return frame.set_axis(pd.Index(np.arange(len(frame)) + self.header_line_number + 1, name="line"))

    def iter_rows(self) -> Iterator[list[Any]]:
        """Iterate over each row's fields, followed by an empty string for missing columns and its first line number.

        A first row of units and a last row of totals are omitted.
        """
        first_rows = list(islice(rows := self._parse_rows(), 2))
        if len(first_rows) == 2 and is_unit_row(first_rows[0][:-2], first_rows[1][:-2]):
            SourceLocation(self.source.path, first_rows.pop(0)[-1]).report_note("skipped a row of units.")
        return chain(first_rows, rows)

    def _parse_rows(self) -> Iterator[list[Any]]:
        path, width, first_line_number = self.source.path, len(self.names), self.header_line_number + 1
        with open_text(path, encoding=self.source.encoding) as file:
            lines = islice(file, self.header_line_number, None)
            reader = create_reader(lines, self.separator, has_quotes=self.has_quotes(), escape=self.source.escape)
            line_number, is_done = first_line_number, False
            pending_row: list[Any] = []  # yielded late, as the last row may be a footer
            while not is_done:  # resumes after a malformed row if `continue_on_error` is set
                try:
                    for row in reader:
                        next_line_number = first_line_number + reader.line_num
                        if len(row) != width:
                            if "".join(row[width:]).strip():
                                raise csv.Error(f"{len(row)} fields, but the header has {width}")
                            row = [*row[:width], *[""] * (width - len(row))]
                        if next_line_number > line_number + 1 and self._has_merged_rows(row):
                            raise csv.Error(f"a quote is closed only on line {next_line_number - 1}")
                        if "".join(row).strip() and row != self.names:  # concatenated exports repeat the header
                            if pending_row:
                                yield pending_row
                            pending_row = [*row, "", line_number]
                        line_number = next_line_number
                    is_done = True
                except csv.Error as error:
                    SourceLocation(path, line_number).report_error(
                        f"{error}. Put quotes around a field that contains {self.separator!r} or a quote, and double "
                        "the quotes inside it; or set quotes = false or escape = '\\' on this source."
                    )
                    line_number = first_line_number + reader.line_num
        if is_footer_row(pending_row[:width]):
            SourceLocation(path, pending_row[-1]).report_note("skipped a footer, such as a row of totals.")
        elif pending_row:
            yield pending_row

    def has_quotes(self) -> bool:
        """Return whether quotes enclose fields. By default, they do not in RecBole's tab-separated files."""
        if self.source.quotes is None:
            return not (self.separator == "\t" and is_recbole_header(self.names))
        return self.source.quotes

    def _has_merged_rows(self, row: list[str]) -> bool:
        """Return whether a multi-line `row` is complete tab-separated rows, two of which have a literal quote."""
        if self.separator != "\t" or self.source.quotes:
            return False
        lines = re.split(r"[\r\n]+", "\t".join(row))
        return len(self.names) > 1 and all(line.count("\t") == len(self.names) - 1 for line in lines)

"""An append-only table that spills to a temporary file when it grows large."""

import math
import tempfile
import weakref
from collections.abc import Iterator
from contextlib import ExitStack
from pathlib import Path
from typing import IO, ClassVar

import pyarrow as pa
import pyarrow.compute as pc

from graphstore.errors import InputError
from graphstore.filesystem.disk_space import translate_disk_errors

PAGE_ROWS = 500_000  # large, because a scan rebuilds the hash table of its lookup values for every page
_WRITE_OPTIONS = pa.ipc.IpcWriteOptions(compression="lz4")


class SpillTable:
    """An Arrow table that is written once and scanned many times. Iteration yields its pages."""

    max_page_bytes: ClassVar[float] = math.inf

    def __init__(self, **columns: pa.DataType) -> None:
        self.schema = pa.schema(columns)
        self.row_count = 0
        self._buffer = self.schema.empty_table()
        self._file: IO[bytes] | None = None  # unlinked, so a killed process leaves no file behind
        self._pages: list[tuple[int, int]] = []  # (offset, size) in bytes

    def append(self, table: pa.Table) -> None:
        """Append the schema's columns of `table`, and write a page at `PAGE_ROWS` rows or `max_page_bytes`."""
        self.row_count += len(table)
        self._buffer = pa.concat_tables([self._buffer, table.select(self.schema.names)])
        if len(self._buffer) >= PAGE_ROWS or self._buffer.nbytes >= self.max_page_bytes:
            try:
                with translate_disk_errors(Path(tempfile.gettempdir())):
                    self._write_page()
            except OSError as error:
                raise InputError(
                    f"{tempfile.gettempdir()}: {error.strerror}. Set TMPDIR to a directory with space for the triples."
                ) from None

    def _write_page(self) -> None:
        if self._file is None:
            self._file = tempfile.TemporaryFile(prefix="tailgraph-")  # noqa: SIM115
            weakref.finalize(self, self._file.close)
        offset = self._file.seek(0, 2)
        with ExitStack() as on_failure:
            on_failure.callback(self._file.close)  # frees the space, and drops the bytes that could not be written
            with pa.ipc.new_stream(self._file, self.schema, options=_WRITE_OPTIONS) as stream:
                stream.write_table(self._buffer)
            self._file.flush()
            on_failure.pop_all()
        self._pages.append((offset, self._file.tell() - offset))
        self._buffer = self.schema.empty_table()

    def __iter__(self) -> Iterator[pa.Table]:
        for offset, size in self._pages:
            assert self._file
            self._file.seek(offset)
            yield pa.ipc.open_stream(self._file.read(size)).read_all()
        yield self._buffer

    def select_rows(self, column: str, values: pa.Array) -> pa.Table:
        """Return the rows whose `column` is in `values`."""
        return pa.concat_tables(page.filter(pc.is_in(page[column], values)) for page in self)


def deduplicate_table(table: pa.Table) -> pa.Table:
    """Return the distinct rows of `table`."""
    return table.group_by(table.column_names, use_threads=False).aggregate([])

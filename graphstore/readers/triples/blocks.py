"""Read a file in blocks of lines, and track the invalid lines that are skipped."""

import heapq
import logging
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import IO, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from graphstore.errors import InputError
from graphstore.filesystem.compression import open_text
from graphstore.manifest.source import Source
from graphstore.readers.diagnostics import SourceLocation, get_diagnostics
from graphstore.readers.triples.terms import slice_strings

log = logging.getLogger(__name__)

BLOCK_CHARACTERS = 2**23
MAX_LINE_LENGTH = 2**27  # characters
MAX_REPORTED_LINES = 1000  # invalid lines per file
_ABORT_INVALID_COUNT = 10_000  # reading stops above this count, if most of the lines read so far are invalid
_PROGRESS_INTERVAL_LINES = 5_000_000


def to_numpy_mask(array: pa.Array) -> NDArray[np.bool_]:
    """Convert a boolean Arrow array to a NumPy array."""
    return np.asarray(array.to_numpy(zero_copy_only=False), bool)


def _split_lines(text: str) -> pa.Array:
    """Return the lines of `text`, without their line feeds."""
    data = np.frombuffer(text.encode(), np.uint8)
    data = data[: len(data) - text.endswith("\n")]
    line_feeds = np.flatnonzero(data == ord("\n"))
    return slice_strings(data, np.append(0, line_feeds + 1), np.append(line_feeds, len(data)))


@dataclass
class LineBlock:
    """Lines of a file with their line numbers. Iteration yields (line number, line) pairs."""

    line_numbers: NDArray[np.int64]  # [line_count], starting at 1
    lines: pa.Array  # [line_count]

    def filter_lines(self, mask: NDArray[np.bool_]) -> Self:
        """Return the lines for which `mask`, of shape [line_count], is true."""
        return self if mask.all() else type(self)(self.line_numbers[mask], self.lines.filter(mask))

    def match_lines(self, pattern: str) -> NDArray[np.bool_]:
        """Return a [line_count] mask of the lines that contain a match of the RE2 regular expression `pattern`."""
        return to_numpy_mask(pc.match_substring_regex(self.lines, pattern))

    def contains_text(self, text: str) -> bool:
        """Return False if no line contains `text`. One search of the whole buffer is faster than one per line."""
        return bool(self.lines.nbytes) and text.encode() in self.lines.buffers()[2].to_pybytes()

    def get_bytes(self) -> tuple[NDArray[np.uint8], NDArray[np.int32]]:
        """Return the UTF-8 of the lines and its [line_count + 1] offsets, without copying them."""
        _, offset_buffer, data_buffer = self.lines.buffers()
        offsets = np.frombuffer(offset_buffer, np.int32)[self.lines.offset :]
        return np.frombuffer(data_buffer, np.uint8), offsets[: len(self.lines) + 1]

    def __iter__(self) -> Iterator[tuple[int, str]]:
        return zip(self.line_numbers.tolist(), self.lines.to_pylist(), strict=True)


class BlockReader:
    """An iterable over the `LineBlock`s of a source. A format's reader calls `skip_line` for each invalid line."""

    def __init__(self, source: Source) -> None:
        self.source = source
        self._line_count = self._invalid_count = 0
        # A heap of (-line number, reason) that retains the earliest lines, as they may be reported out of order.
        self._invalid_lines: list[tuple[int, str]] = []

    def __iter__(self) -> Iterator[LineBlock]:
        start_line = 1
        with open_text(self.source.path, encoding=self.source.encoding) as file, ThreadPoolExecutor(1) as executor:
            # Prefetch the next block, because decompression takes about as long as parsing.
            next_block = executor.submit(self._read_block, file)
            while text := next_block.result():
                next_block = executor.submit(self._read_block, file)
                lines = _split_lines(text)
                self._line_count += pc.not_equal(lines, "").true_count
                yield LineBlock(np.arange(start_line, start_line + len(lines)), lines)
                if self._invalid_count > max(_ABORT_INVALID_COUNT, max(self.source.bad_share, 0.5) * self._line_count):
                    return  # `report_skipped_lines` rejects the file
                start_line += len(lines)
                if start_line % _PROGRESS_INTERVAL_LINES < len(lines) < start_line - 1:
                    log.info("%s: %s lines read", self.source.path.name, f"{start_line - 1:,}")

    def _read_block(self, file: IO[str]) -> str:
        """Read `BLOCK_CHARACTERS` characters and the remainder of the last line, and normalize line endings."""
        text, line_remainder = file.read(BLOCK_CHARACTERS), file.readline(MAX_LINE_LENGTH)
        if len(line_remainder) == MAX_LINE_LENGTH:
            raise InputError(f"{self.source.path}: a line is longer than {MAX_LINE_LENGTH:,} characters. Split it.")
        text += line_remainder
        if "\r" not in text:
            return text
        return text.replace("\r\n" if "\n" in text else "\r", "\n")  # in a block that contains LF, a bare CR is data

    def skip_line(self, line_number: int, reason: str) -> None:
        """Record that the line `line_number` is invalid because of `reason`."""
        self._invalid_count += 1
        push = heapq.heappush if len(self._invalid_lines) < MAX_REPORTED_LINES else heapq.heappushpop
        push(self._invalid_lines, (-line_number, " ".join(reason[:300].split())))

    def report_skipped_lines(self) -> None:
        """Report each skipped line as a note, and log the first ten line numbers. Call this after the last block.

        Report an error instead of logging if the fraction of invalid lines exceeds `source.bad_share`.
        """
        get_diagnostics().counts["bad lines"] = get_diagnostics().counts.get("bad lines", 0) + self._invalid_count
        if not self._invalid_count:
            return
        path = self.source.path
        invalid_lines = sorted((-negated_number, reason) for negated_number, reason in self._invalid_lines)
        for line_number, reason in invalid_lines:
            SourceLocation(path, line_number).report_note(f"skipped: {reason}")
        if self._invalid_count > MAX_REPORTED_LINES:
            SourceLocation(path).report_note(f"skipped {self._invalid_count - MAX_REPORTED_LINES:,} more invalid lines")
        first_line_number, first_reason = invalid_lines[0]
        if self._invalid_count > self.source.bad_share * self._line_count:
            SourceLocation(path, first_line_number).report_error(
                f"{first_reason}. Of {self._line_count:,} lines read, {self._invalid_count:,} are invalid, which is "
                f"over {100 * self.source.bad_share:g}%. Fix the file, or set this source's `format` or `bad_share`."
            )
            return
        line_list = ", ".join(str(number) for number, _ in invalid_lines[:10]) + (
            ", …" if self._invalid_count > 10 else ""
        )
        log.warning(
            "%s: skipped %s invalid lines (line %s). First error: %s",
            path,
            self._invalid_count,
            line_list,
            first_reason,
        )

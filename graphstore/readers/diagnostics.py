"""Collect the counts, notes and errors that arise while a dataset's files are read.

`ingest` raises at the first error. `check` runs the same readers with `continue_on_error`, so each error is recorded
and the reader continues without the invalid record or file.
"""

from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal, NamedTuple

from graphstore.errors import DiskFullError, InputError


@dataclass(frozen=True)
class Diagnostic:
    """A note or an error, with its file and line number where known."""

    file: Path | str
    line: int | None
    message: str

    def __str__(self) -> str:
        location = f"{self.file}, line {self.line}" if self.line else str(self.file)
        return f"{location}: {self.message}" if location else self.message


@dataclass
class Diagnostics:
    """The counts, notes and errors from reading one dataset."""

    continue_on_error: bool = False  # record errors instead of raising them
    counts: dict[str, int] = field(default_factory=dict)  # by display name, such as "items linked"
    record_counts: Counter[str] = field(default_factory=Counter)  # records read per source role, before filtering
    notes: list[Diagnostic] = field(default_factory=list)  # skipped or unresolved input; does not stop an ingest
    errors: list[Diagnostic] = field(default_factory=list)  # each would stop an ingest
    # The `rating_scale` and `unrated` of each file that has ratings
    rating_scales: list[tuple[tuple[float, float] | Literal["count"], float | None]] = field(default_factory=list)

    def merge(self, other: Diagnostics) -> None:
        """Add everything that `other` has recorded."""
        self.counts |= other.counts
        self.record_counts.update(other.record_counts)
        self.notes += other.notes
        self.errors += other.errors
        self.rating_scales += other.rating_scales


_current_diagnostics: ContextVar[Diagnostics] = ContextVar("diagnostics")


def get_diagnostics() -> Diagnostics:
    """Return the current diagnostics, or a throwaway instance outside `collect_diagnostics`."""
    return _current_diagnostics.get(None) or Diagnostics()


@contextmanager
def collect_diagnostics(diagnostics: Diagnostics) -> Iterator[Diagnostics]:
    """Make the readers report to `diagnostics` within the `with` block."""
    token = _current_diagnostics.set(diagnostics)
    try:
        yield diagnostics
    finally:
        _current_diagnostics.reset(token)


class SourceLocation(NamedTuple):
    """A file, or one line or record of a file."""

    file: Path | str = ""
    number: int | None = None  # starts at 1
    unit: str = "line"  # what `number` counts

    def __str__(self) -> str:
        return f"{self.file}, {self.unit} {self.number}"

    def report_note(self, message: str) -> None:
        """Record `message` as a note at this location."""
        get_diagnostics().notes.append(self._build_diagnostic(message))

    def report_error(self, message: str) -> None:
        """Raise `InputError` for this location, or record the error and return if `continue_on_error` is set."""
        if not get_diagnostics().continue_on_error:
            raise InputError(str(self._build_diagnostic(message))) from None
        get_diagnostics().errors.append(self._build_diagnostic(message))

    def _build_diagnostic(self, message: str) -> Diagnostic:
        if self.unit == "line":
            return Diagnostic(self.file, self.number, message)
        return Diagnostic(self.file, None, f"{self.unit} {self.number}: {message}")


@contextmanager
def capture_file_errors(file: Path | str = "") -> Iterator[None]:
    """Record an `InputError` from reading `file` if `continue_on_error` is set, so that the next file is still read."""
    try:
        yield
    except InputError as error:
        if isinstance(error, DiskFullError) or not get_diagnostics().continue_on_error:
            raise
        has_file_prefix = str(error).startswith(f"{file}: ")
        SourceLocation(file if has_file_prefix else "").report_error(str(error).removeprefix(f"{file}: "))

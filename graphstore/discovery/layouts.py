"""Match a file against the layouts of public datasets, which are listed in layouts.toml."""

import re
import tomllib
from collections.abc import Iterable, Sequence
from functools import cache, cached_property
from importlib.resources import files
from itertools import islice
from pathlib import Path
from typing import Any, Literal, NamedTuple

from pydantic import Field

from graphstore.discovery.name_hints import infer_role_from_name
from graphstore.filesystem.compression import get_decompressed_name, read_numbered_lines
from graphstore.filesystem.settings import Settings
from graphstore.manifest.source import NameList, Source
from graphstore.readers.rows.columns import normalize_column_name
from graphstore.readers.rows.delimited import SEPARATORS, split_line
from graphstore.readers.rows.formats import find_table_candidates, is_delimited

_SAMPLE_LINE_COUNT = 200
_MIN_MATCHING_SHARE = 0.8  # of the sampled lines; ingest then reports a damaged line by its number


class Layout(Settings):
    """The conditions under which a file belongs to a public dataset, and how to read it."""

    # Conditions. File names are lowercase, without a compression suffix.
    file: str = ".*"  # pattern of the file name
    named_role: str = ""  # the role that the words of the file name must suggest, according to name_hints.toml
    sibling: str = ""  # pattern of a file that must be in the same directory
    absent_sibling: str = ""  # pattern of a file that must not be there
    first_line: str = ""  # pattern of the header line
    line: str = ""  # pattern of the other lines
    has_unique_first_field: bool = False  # among the lines of over two fields, in each file that matches `file`
    fields: dict[str, str] = Field(default_factory=dict)  # column name -> pattern, in order, for a file with no header
    separators: tuple[str, ...] = ()  # the separators to try; by default, the common ones and a space
    has_columns: NameList = ()
    lacks_columns: NameList = ()

    # Results. In `columns` and `aliases`, a standard column maps to the first of its names that the header has.
    skip: str = ""  # the reason why the file is not used
    roles: NameList = ()  # inferred from the columns if empty
    columns: dict[str, NameList] = Field(default_factory=dict)  # replaces the inferred columns
    aliases: dict[str, NameList] = Field(default_factory=dict)  # overrides some of the inferred columns
    options: dict[str, Any] = Field(default_factory=dict)  # keys of the manifest entry
    published_encoding: str = ""  # applies unless the file is UTF-8, as later editions and converted copies are
    id_order: Literal["fixed", "conventional", "unknown"] = "fixed"  # whether the user may be the second column
    links_titles: bool = True  # False if the titles are ids, which must not be matched with entity names


class LayoutMatch(NamedTuple):
    """A layout, with the header and the options of the file that it matched."""

    layout: Layout
    header: list[str]  # empty if the layout has no condition on it
    options: dict[str, Any]


class FileSample:
    """The beginning of a file. It is read on first use, as a layout may match by name alone."""

    def __init__(self, source: Source) -> None:
        self.source = source

    @cached_property
    def lines(self) -> list[str]:
        """Return the first non-blank lines, without trailing spaces. A file of records, such as JSON, gives none."""
        if not is_delimited(self.source):
            return []
        lines = read_numbered_lines(self.source.path, encoding=self.source.encoding)
        return [line.rstrip(" ") for _, line in islice(lines, _SAMPLE_LINE_COUNT)]

    @cached_property
    def headers(self) -> list[list[str]]:
        """Return the file's possible headers, most likely first."""
        return [candidate.column_names for candidate in find_table_candidates(self.source)]


@cache
def load_layouts() -> list[Layout]:
    """Load the layouts in order of priority."""
    text = (files("graphstore.discovery") / "layouts.toml").read_text(encoding="utf-8")
    return [Layout.model_validate(values) for values in tomllib.loads(text)["layouts"]]


def list_named_layouts(path: Path) -> list[Layout]:
    """Return the layouts whose conditions on file names hold for `path`."""
    roles = ("", infer_role_from_name(path))
    return [layout for layout in load_layouts() if layout.named_role in roles and _matches_file_names(layout, path)]


def find_layout(sample: FileSample, layouts: Iterable[Layout]) -> LayoutMatch | None:
    """Return the first of `layouts` whose conditions on the content hold for `sample`."""
    return next(filter(None, (_match_content(layout, sample) for layout in layouts)), None)


def select_columns(names_by_column: dict[str, NameList], header: Sequence[str]) -> dict[str, str]:
    """Map each standard column to the first of its names that `header` has, if any."""
    matches = {
        column: next(filter(None, (_find_column(name, header) for name in names)), None)
        for column, names in names_by_column.items()
    }
    return {column: name for column, name in matches.items() if name}


def _find_column(name: str, header: Sequence[str]) -> str | None:
    """Return the entry of `header` that equals `name`. A RecBole type is compared only if `name` has one."""
    normalize = str.lower if ":" in name else normalize_column_name
    return next((entry.strip() for entry in header if normalize(entry.strip()) == normalize(name)), None)


def _select_paths(paths: Iterable[Path], name_pattern: str) -> list[Path]:
    return [path for path in paths if re.fullmatch(name_pattern, get_decompressed_name(path).lower())]


def _matches_file_names(layout: Layout, path: Path) -> bool:
    return bool(
        _select_paths([path], layout.file)
        and (not layout.sibling or _select_paths(path.parent.iterdir(), layout.sibling))
        and not (layout.absent_sibling and _select_paths(path.parent.iterdir(), layout.absent_sibling))
    )


def _has_unique_first_fields(layout: Layout, source: Source) -> bool:
    """Check the sibling files too, as a test file with one rating per user resembles an adjacency list."""
    paths = _select_paths(source.path.parent.iterdir(), layout.file)
    samples = (FileSample(source.model_copy(update={"path": path})) for path in paths)
    columns = ([row[0] for row in map(str.split, sample.lines) if len(row) > 2] for sample in samples)
    return all(len(set(column)) == len(column) for column in columns)


def _match_content(layout: Layout, sample: FileSample) -> LayoutMatch | None:
    if (layout.first_line or layout.line) and not _matches_lines(layout, sample.lines):
        return None
    if layout.has_unique_first_field and not _has_unique_first_fields(layout, sample.source):
        return None
    if layout.fields:
        for separator in layout.separators or (*SEPARATORS, " "):
            if _match_most(_matches_fields(layout, line, separator) for line in sample.lines):
                header = list(layout.fields)
                return LayoutMatch(layout, header, {"separator": separator, "header": header} | layout.options)
        return None
    if layout.has_columns:
        for header in sample.headers:
            if all(_find_column(name, header) for name in layout.has_columns):
                is_excluded = any(_find_column(name, header) for name in layout.lacks_columns)
                return None if is_excluded else LayoutMatch(layout, header, layout.options)
        return None
    if layout.separators:
        separator = layout.separators[0]
        return LayoutMatch(layout, split_line(sample.lines[0], separator), {"separator": separator} | layout.options)
    return LayoutMatch(layout, sample.headers[0] if layout.first_line else [], layout.options)


def _matches_lines(layout: Layout, lines: list[str]) -> bool:
    if layout.first_line:
        if not (lines and re.fullmatch(layout.first_line, lines[0])):
            return False
        lines = lines[1:]
    return not layout.line or _match_most(bool(re.fullmatch(layout.line, line)) for line in lines)


def _matches_fields(layout: Layout, line: str, separator: str) -> bool:
    cells = line.split(separator) if layout.options.get("quotes") is False else split_line(line, separator)
    patterns = layout.fields.values()
    cells = cells if "".join(cells[len(patterns) :]).strip() else cells[: len(patterns)]  # trailing separators
    return len(cells) == len(patterns) and all(map(re.fullmatch, patterns, map(str.strip, cells), strict=True))


def _match_most(line_matches: Iterable[bool]) -> bool:
    """Return whether the first line matches, so that it is not a header, and so do most lines."""
    iterator = iter(line_matches)
    if not next(iterator, False):
        return False
    matches = [True, *iterator]
    return sum(matches) >= _MIN_MATCHING_SHARE * len(matches)

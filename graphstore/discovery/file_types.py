"""Detect the roles that a file can fill, from its name and its first lines."""

import re
from collections import deque
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from graphstore.discovery.dialects import find_delimited_table, infer_quoting
from graphstore.discovery.layouts import (
    FileSample,
    Layout,
    LayoutMatch,
    find_layout,
    list_named_layouts,
    select_columns,
)
from graphstore.discovery.name_hints import TEXT_EXTENSIONS, get_base_name, has_foreign_extension, infer_role_from_name
from graphstore.errors import InputError
from graphstore.filesystem.compression import EncodingError, get_decompressed_name, get_extension, iter_text_blocks
from graphstore.manifest.source import Source
from graphstore.readers.catalogue.items import DETAIL_COLUMNS
from graphstore.readers.dialogues.formats import FORMATS as DIALOGUE_FORMATS
from graphstore.readers.dialogues.records import has_dialogue_records
from graphstore.readers.rows.columns import infer_columns, is_recbole_header
from graphstore.readers.rows.formats import FORMATS as TABLE_FORMATS
from graphstore.readers.rows.formats import WORKBOOK_EXTENSIONS, find_table_candidates
from graphstore.readers.rows.json_records import JSON_EXTENSIONS, read_json_records
from graphstore.readers.triples.delimited_layout import has_fact_rows
from graphstore.readers.triples.formats import FORMATS as TRIPLE_FORMATS

_PROBE_ENCODING = "latin-1"  # decodes any bytes, so that ASCII column names reveal the role of an undecodable file
# `order_lines`, `orders`, `order_details` and `customers` are the tables that are joined into a shop's interactions.
_REQUIRED_COLUMNS_BY_ROLE = {
    "dialogues": {"dialogue_id", "role", "text"},
    "reviews": {"item_id", "text"},
    "interactions": {"user_id", "item_id"},
    "items": {"item_id", "title"},
    "order_lines": {"order_id", "item_id"},
    "orders": {"order_id", "user_id"},
    "order_details": {"order_id"},
    "customers": {"user_id", "user_alias"},
}
_AUXILIARY_ROLES = {"order_details", "customers"}


@dataclass
class DetectedSource:
    """A file and one role that it can fill."""

    path: Path
    role: str
    columns: dict[str, str] = field(default_factory=dict)  # standard name -> header name, for every inferred column
    options: dict[str, Any] = field(default_factory=dict)  # further keys of its manifest entry
    skip_reason: str = ""  # why the file was not selected for this role
    header: list[str] = field(default_factory=list)  # the names of all columns, if the file is a table
    layout: Layout | None = None

    def build_source(self) -> Source:
        """Return a `Source` that reads the file with `options`."""
        return Source.model_validate({"path": self.path} | self.options)


@dataclass
class InspectedFile:
    """The roles that a file can fill, or the reason why it fills none."""

    source: Source  # reads the file, with a placeholder encoding if there is an `encoding_error`
    sources: list[DetectedSource] = field(default_factory=list)
    header: list[str] = field(default_factory=list)  # the most likely header, if the file is a table
    skip_reason: str = "other files were selected for its role."
    is_recognized: bool = False  # whether it belongs to a known layout, which says if it is needed
    is_damaged: bool = False  # whether reading failed, so that its content is unknown
    has_invalid_content: bool = False  # whether it is readable, but has no valid record
    encoding_error: str = ""

    @property
    def path(self) -> Path:
        """Return the path of the file."""
        return self.source.path

    def get_skip_reason(self) -> str:
        """Return why the file is not used, given that none of its sources was selected."""
        return next((source.skip_reason for source in self.sources if source.skip_reason), self.skip_reason)

    def discard_sources(self, reason: str) -> None:
        """Treat the file as a table of unknown columns, although it matched a headerless layout."""
        self.header = _find_first_header(FileSample(self.source))
        self.sources, self.skip_reason, self.is_recognized = [], reason, False


def inspect_file(path: Path) -> InspectedFile:
    """Detect the roles that `path` can fill, with the options that reading it needs."""
    source = Source(path=path)
    try:
        extension = get_extension(path)
    except InputError as error:  # such as an archive of several files, which may lie beside its extracted files
        return InspectedFile(source, skip_reason=_format_reason(error, path))
    if extension == "link":  # it becomes the `links` option of a .kg file
        return InspectedFile(source, skip_reason="there is no .kg file for it.", is_recognized=True)
    if extension == "kg":
        return InspectedFile(source, [DetectedSource(path, "knowledge", options=_find_links_option(path))])
    if extension in WORKBOOK_EXTENSIONS:
        return InspectedFile(source, skip_reason="spreadsheet workbooks are not supported. Save it as CSV.")
    layouts = list_named_layouts(path)
    is_layout_file = any(layout.file != ".*" for layout in layouts)
    if extension in (*TABLE_FORMATS, *TEXT_EXTENSIONS) or is_layout_file:
        try:
            return _inspect_text(source, layouts)
        except InputError as error:
            return InspectedFile(source, skip_reason=_format_reason(error, path), is_damaged=True)
    for role, formats in (("knowledge", TRIPLE_FORMATS), ("dialogues", DIALOGUE_FORMATS)):
        if extension in formats:
            return InspectedFile(source, [DetectedSource(path, role)])
    hint = " Export its tables as CSV or JSON." if has_foreign_extension(path) else ""
    return InspectedFile(source, skip_reason=f"unsupported file extension.{hint}")


def _format_reason(error: InputError, path: Path) -> str:
    return str(error).removeprefix(str(path)).lstrip(":, ")


def _find_links_option(path: Path) -> dict[str, Path]:
    """Return the `links` option of a .kg file: the .link file of the same base name, or else any."""
    link_paths = [other for other in path.parent.iterdir() if get_decompressed_name(other).lower().endswith(".link")]
    link_paths.sort(key=lambda link_path: (get_base_name(link_path) != get_base_name(path), link_path))
    return {"links": link_paths[0]} if link_paths else {}


def _inspect_text(source: Source, layouts: list[Layout]) -> InspectedFile:
    """Inspect `source`. If it is not UTF-8, use its layout's published encoding or else record the error."""
    try:
        return _inspect_content(source, layouts)
    except EncodingError as error:
        encoding_error = _format_reason(error, source.path)
    inspected_file = _inspect_content(source.model_copy(update={"encoding": _PROBE_ENCODING}), layouts)
    for detected_source in inspected_file.sources:
        published_encoding = detected_source.layout and detected_source.layout.published_encoding
        detected_source.options["encoding"] = published_encoding or _PROBE_ENCODING
        encoding_error = "" if published_encoding else encoding_error
    inspected_file.encoding_error = encoding_error
    return inspected_file


def _inspect_content(source: Source, layouts: list[Layout]) -> InspectedFile:
    sample = FileSample(source)
    match = find_layout(sample, layouts)
    if match and match.layout.skip:
        return InspectedFile(source, skip_reason=match.layout.skip, is_recognized=True)
    sources = (match and _apply_layout(source.path, match)) or _detect_roles(sample)
    if not sources:
        return _inspect_unknown_table(sample)
    if sources[0].role != "conceptnet" and get_extension(source.path) != "parquet":
        deque(iter_text_blocks(source.path, encoding=source.encoding), maxlen=0)  # raises for undecodable text
        reading_source = sources[0].build_source().model_copy(update={"encoding": source.encoding})
        quoting = infer_quoting(table) if (table := find_delimited_table(reading_source, sources[0].header)) else {}
        for detected_source in sources:
            detected_source.options |= quoting
    return InspectedFile(source, sources, sources[0].header, is_recognized=match is not None)


def _apply_layout(path: Path, match: LayoutMatch) -> list[DetectedSource]:
    layout, header = match.layout, match.header
    if not header and "interactions" in layout.roles:  # the format defines the columns
        header = find_table_candidates(Source(path=path, **match.options))[0].column_names
    columns = select_columns(layout.columns, header) or infer_columns(header) | select_columns(layout.aliases, header)
    return [
        DetectedSource(path, role, dict(columns), dict(match.options), header=header, layout=layout)
        for role in layout.roles or _list_table_roles(header, columns)
    ]


def _detect_roles(sample: FileSample) -> list[DetectedSource]:
    path = sample.source.path
    if any({"conversationId", "messages.senderWorkerId"} <= set(header) for header in sample.headers):
        return [DetectedSource(path, "dialogues", options={"format": "redial"})]
    if has_dialogue_records(sample.source):
        return [DetectedSource(path, "dialogues")]
    # The header `item_id,name,value` fits both a catalogue and a table of facts.
    if infer_role_from_name(path) != "knowledge" or not has_fact_rows(sample.source):
        for header in sample.headers:
            if sources := _detect_table_roles(path, header):
                return sources
    if get_extension(path) in TEXT_EXTENSIONS and sample.lines:
        fields = sample.lines[0].split("\t")
        if len(fields) == 5 and fields[1].startswith("/r/"):
            return [DetectedSource(path, "conceptnet")]
    if has_fact_rows(sample.source):
        options = {} if get_extension(path) in TRIPLE_FORMATS else {"format": "tsv"}
        return [DetectedSource(path, "knowledge", options=options)]
    return []


def _detect_table_roles(path: Path, header: list[str]) -> list[DetectedSource]:
    """Return every role of a table. Reviews with ratings, or interactions with titles, fill more than one."""
    columns = infer_columns(header)
    if "id" in columns and "item_id" not in columns and re.search("order|invoice", path.name, re.IGNORECASE):
        columns["order_id"] = columns["id"]
    roles = _list_table_roles(header, columns)
    if "dialogues" in roles:
        message_prefix = columns["text"].rpartition(".")[0]  # prefer the message's timestamp to the dialogue's
        if time_column := infer_columns(name for name in header if name.startswith(message_prefix)).get("timestamp"):
            columns["timestamp"] = time_column
        roles = ["dialogues"]
    return [DetectedSource(path, role, dict(columns), header=header) for role in roles]


def _list_table_roles(header: list[str], columns: dict[str, str]) -> list[str]:
    roles = [role for role, required in _REQUIRED_COLUMNS_BY_ROLE.items() if columns.keys() >= required]
    has_details = is_recbole_header(header) or not columns.keys().isdisjoint(DETAIL_COLUMNS)
    return ["items"] if "item_id" in columns and has_details and set(roles) <= _AUXILIARY_ROLES else roles


def is_data_row(cells: list[str]) -> bool:
    """Return whether `cells`, the first line of a table, are values rather than column names: one is a number."""
    return any(re.fullmatch(r"-?\d+(?:[.,]\d+)?", cell.strip()) for cell in cells)


def _find_first_header(sample: FileSample) -> list[str]:
    """Return the earliest header that has several columns, which skips a title line, or else the first line."""
    headers = [header for header in sample.headers if "".join(header).strip()]
    header = max(headers, key=lambda header: sum(map(bool, header)) > 1, default=[])
    return header[0].split() if len(header) == 1 and re.fullmatch(r"[\d. ]+", header[0]) else header


def _inspect_unknown_table(sample: FileSample) -> InspectedFile:
    source, header = sample.source, _find_first_header(sample)
    if not header and get_extension(source.path) in JSON_EXTENSIONS:
        try:
            next(read_json_records(source.path, encoding=source.encoding), None)
        except InputError as error:
            return InspectedFile(source, skip_reason=_format_reason(error, source.path), has_invalid_content=True)
    if "\0" in (header_text := ", ".join(header)[:120].strip()):
        return InspectedFile(source, skip_reason="it is not a text file.", has_invalid_content=True)
    if not header:
        return InspectedFile(source, skip_reason="the file is empty.")
    cause = "it has no header line and no known layout" if is_data_row(header) else "the columns match no source role"
    return InspectedFile(source, header=header, skip_reason=f"{cause}: {header_text}.")

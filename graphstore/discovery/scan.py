"""Scan a directory for source files and render them as a manifest."""

import os
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import islice
from pathlib import Path
from typing import Any

import tomlkit
from tomlkit.items import Table

from graphstore.discovery.dataset_name import derive_dataset_name
from graphstore.discovery.file_types import DetectedSource, InspectedFile, inspect_file
from graphstore.discovery.id_columns import resolve_id_orders
from graphstore.discovery.manifest_writer import (
    INTERACTION_ROLES,
    build_manifest_entry,
    format_entries,
    select_used_columns,
)
from graphstore.discovery.roles import assign_source_roles
from graphstore.discovery.unused_files import UnusedFileClassifier, suggest_entry
from graphstore.errors import InputError
from graphstore.filesystem.dataset_references import MANIFEST_FILE_NAME
from graphstore.manifest import SOURCE_ROLES
from graphstore.readers.diagnostics import Diagnostics, collect_diagnostics
from graphstore.readers.rows.columns import infer_event_columns
from graphstore.readers.rows.formats import is_delimited

DRAFT_FILE_NAME = "dataset.draft.toml"
_MAX_FILE_COUNT = 1000
_MAX_REPORTED_FILE_COUNT = 5


@dataclass
class DirectoryScan:
    """The sources that were detected in a directory, and the files and columns that they do not use."""

    directory: Path
    sources: dict[str, list[dict[str, Any]]]  # role -> manifest entries
    skipped_files: dict[str, str]  # relative path -> reason
    has_orders: bool  # most customers then have one or two items, so fold 0 would hold out half of all interactions
    has_timestamps: bool = False
    links_titles: bool = True
    unused_columns: dict[str, list[str]] = field(default_factory=dict)  # by relative path
    notes: list[str] = field(default_factory=list)  # the assumptions that were made
    problems: list[str] = field(default_factory=list)  # what the user has to set before the manifest is complete

    def render_manifest(self, dataset_name: str | None = None) -> str:
        """Return the text of a dataset.toml for these sources. The default name is derived from the directory's."""
        document = tomlkit.document()
        for problem in self.problems:
            document.add(tomlkit.comment("TODO " + re.sub(r"[\x00-\x1f\x7f]", " ", problem)))
        document.add("name", dataset_name or derive_dataset_name(self.directory)).add("language", "en")
        for role, entries in self.sources.items():
            document[role] = format_entries(entries)
        if not self.links_titles:
            document["link"] = {"titles": False}
        if "interactions" in self.sources:
            document["split"] = self._build_split_table()
        return tomlkit.dumps(document)

    def _build_split_table(self) -> Table:
        """Return the `[split]` table, with a comment on the method that applies."""
        table = tomlkit.table()
        if any("split" in entry or "split" in entry.get("columns", ()) for entry in self.sources["interactions"]):
            table.add(tomlkit.comment("The files give the splits."))
        elif self.has_timestamps:
            table.add(tomlkit.comment("By default, the last fifth of each user's items is the test split."))
        elif self.has_orders:
            table["method"] = tomlkit.item("last").comment("no column has the time, so a hash orders each user's items")
        else:
            table.add(tomlkit.comment("No column has the time, so the test split is one of five folds."))
        table.add(tomlkit.comment("`method` may be folds, last, time, leave-one-out, cold-items"))
        table.add(tomlkit.comment("min_rating = 4  # drop interactions with a lower rating"))
        table.add(tomlkit.comment("core = 5        # then drop users and items with fewer interactions"))
        return table


class IncompleteScanError(InputError):
    """A scan whose manifest needs keys that only the user can set."""

    def __init__(self, scan: DirectoryScan) -> None:
        super().__init__(f"{scan.directory}: {' '.join(scan.problems[:_MAX_REPORTED_FILE_COUNT])}")
        self.scan = scan


def scan_directory(directory: Path) -> DirectoryScan:
    """Detect the sources under `directory`.

    Raise `IncompleteScanError` if a required role has no file, or if a file that would change the model is unreadable.
    """
    files = {path.relative_to(directory).as_posix(): inspect_file(path) for path in _list_files(directory)}
    with collect_diagnostics(Diagnostics(continue_on_error=True)) as diagnostics:
        ambiguous_paths = {source.path for source in resolve_id_orders(_list_sources(files))}
        for file in (file for file in files.values() if file.path in ambiguous_paths):
            file.discard_sources("it has no header line, and its ids do not show which column is the user.")
        assigned_sources = assign_source_roles(_list_sources(files))
    sources_by_role = {role: assigned_sources[role] for role in SOURCE_ROLES}
    selected_sources = [source for sources in sources_by_role.values() for source in sources]
    used_paths = {path for source in selected_sources for path in (source.path, source.options.get("links"))}
    used_files = {name: file for name, file in files.items() if file.path in used_paths}
    unused_files = {name: file for name, file in files.items() if name not in used_files}

    problems = [f"{name}: {file.encoding_error}" for name, file in used_files.items() if file.encoding_error]
    problems += [str(error).removeprefix(f"{directory}{os.sep}") for error in diagnostics.errors]
    problems += _list_missing_sources(unused_files, sources_by_role)
    for source in selected_sources:
        if files[source.path.relative_to(directory).as_posix()].encoding_error:
            source.options["encoding"] = "utf-8"  # replaces the placeholder, which might misread the text
    scan = DirectoryScan(
        directory,
        {
            role: [build_manifest_entry(source, directory) for source in sources]
            for role, sources in sources_by_role.items()
            if sources
        },
        {name: file.get_skip_reason() for name, file in unused_files.items()},
        has_orders=any("order_id" in source.columns for source in sources_by_role["interactions"]),
        has_timestamps=any("timestamp" in source.columns for source in sources_by_role["interactions"]),
        links_titles=all(source.layout.links_titles for source in _list_sources(used_files) if source.layout),
        unused_columns={
            name: columns
            for name, file in used_files.items()
            if (columns := _list_unused_columns(file, selected_sources))
        },
        notes=[str(note).removeprefix(f"{directory}{os.sep}") for note in diagnostics.notes],
        problems=problems,
    )
    if problems:
        raise IncompleteScanError(scan)
    return scan


def _list_files(directory: Path) -> list[Path]:
    if not directory.is_dir():
        raise InputError(f"{directory}: no such directory.")
    paths = sorted(islice(_iter_files(directory), _MAX_FILE_COUNT + 1))
    if len(paths) > _MAX_FILE_COUNT:
        raise InputError(
            f"{directory}: contains more than {_MAX_FILE_COUNT:,} files. Pass a directory with only the dataset."
        )
    return paths


def _iter_files(directory: Path) -> Iterator[Path]:
    """Yield the files under `directory`, except hidden files, Office lock files (`~$`) and manifests."""
    for parent, subdirectories, file_names in os.walk(directory):
        subdirectories[:] = [name for name in subdirectories if not name.startswith((".", "__"))]
        paths = (
            Path(parent, name)
            for name in file_names
            if not name.startswith((".", "~$")) and name not in (MANIFEST_FILE_NAME, DRAFT_FILE_NAME)
        )
        yield from filter(Path.is_file, paths)


def _list_sources(files: Mapping[str, InspectedFile]) -> list[DetectedSource]:
    return [source for file in files.values() for source in file.sources]


def _list_missing_sources(
    unused_files: Mapping[str, InspectedFile], sources_by_role: Mapping[str, Sequence[DetectedSource]]
) -> list[str]:
    """Return a message for a required role that has no source, and for each unused file that should be a source."""
    missing_role, problems = None, []
    if not (sources_by_role["interactions"] or sources_by_role["dialogues"]):
        missing_role, problems = "interactions", ["found no file of interactions (user_id, item_id) or dialogues."]
    elif not sources_by_role["items"]:
        missing_role, problems = "items", ["found no file of items (item_id, title)."]
    classifier = UnusedFileClassifier(sources_by_role)
    roles = {name: classifier.infer_intended_role(file) for name, file in unused_files.items()}
    is_explained = missing_role is None or missing_role in roles.values()
    for name, file in unused_files.items():
        if roles[name] or file.is_damaged or not is_explained:
            role = roles[name] or (None if file.is_recognized else missing_role)
            suggestion = f"{suggest_entry(file, name, role)}." if file.header and role else ""
            problems.append(
                f"{name}: {' '.join(filter(None, [file.get_skip_reason(), suggestion, file.encoding_error]))}"
            )
    return problems


def _list_unused_columns(file: InspectedFile, selected_sources: Sequence[DetectedSource]) -> list[str]:
    """Return the columns of `file` that no source reads. Nested fields are represented by their top-level key."""
    used_names = set[str]()
    for source in (source for source in selected_sources if source.path == file.path):
        used_names.update(select_used_columns(source).values(), source.options.get("columns", {}).values())
        used_names.update(source.options.get("genre_columns", ()))
        if source.role in INTERACTION_ROLES:
            used_names.update(infer_event_columns(file.header, source.columns.get("item_id", "")).values())
    used_keys = {name.partition(".")[0] for name in used_names}
    is_nested = not is_delimited(file.source)
    names = (name.strip().partition(".")[0] if is_nested else name.strip() for name in file.header)
    return [name for name in dict.fromkeys(names) if name and name not in (used_keys if is_nested else used_names)]

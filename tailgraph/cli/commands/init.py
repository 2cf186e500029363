"""`tailgraph init`: infer a manifest from the files in a directory."""

import os
import shlex
import textwrap
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from graphstore.errors import InputError
from tailgraph.cli.options import JsonOption
from tailgraph.cli.output import print_json, print_text
lazy from graphstore.discovery import DRAFT_FILE_NAME, DirectoryScan, IncompleteScanError, scan_directory
lazy from graphstore.discovery.dataset_name import reserve_dataset_name
lazy from graphstore.filesystem.atomic import write_atomically
lazy from graphstore.filesystem.dataset_references import MANIFEST_FILE_NAME
lazy from graphstore.workspace import Workspace

_MAX_COLUMN_LIST_LENGTH = 400  # characters; --json lists every column


def init(
    directory: Annotated[Path, Argument(metavar="DIRECTORY", help="The directory that contains your files.")],
    force: Annotated[bool, Option("--force", help="Overwrite an existing dataset.toml.")] = False,
    as_json: JsonOption = False,
) -> None:
    """Write a manifest, dataset.toml, for the files in a directory."""
    manifest_path = directory.expanduser().resolve() / MANIFEST_FILE_NAME
    if os.path.lexists(manifest_path) and not force:
        raise InputError(f"{manifest_path} already exists. Pass --force to overwrite it.")
    try:
        scan = scan_directory(manifest_path.parent)
    except IncompleteScanError as error:
        if not (error.scan.sources or error.scan.skipped_files):
            raise
        _write_manifest(error.scan, draft_path := manifest_path.with_name(DRAFT_FILE_NAME))
        raise InputError(
            f"{error} Complete {draft_path} and rename it to {MANIFEST_FILE_NAME}, or fix the files and run init again."
        ) from None
    manifest_text = _write_manifest(scan, manifest_path)
    if as_json:
        report = {"left_out": scan.skipped_files, "unused_columns": scan.unused_columns, "notes": scan.notes}
        print_json({"manifest": str(manifest_path), "sources": scan.sources} | report)
        return
    print_text(f"Wrote {manifest_path}:\n\n{manifest_text}")
    for file_name, reason in scan.skipped_files.items():
        print_text(f"Skipped {file_name}: {reason}")
    for file_name, columns in scan.unused_columns.items():
        print_text(f"Unused columns of {file_name}: {textwrap.shorten(', '.join(columns), _MAX_COLUMN_LIST_LENGTH)}")
    for note in scan.notes:
        print_text(f"Note: {note}")
    print_text(f"Next: tailgraph check {shlex.quote(str(directory))}")


def _write_manifest(scan: DirectoryScan, path: Path) -> str:
    """Write the manifest of `scan` to `path`, and return its text."""
    manifest_text = scan.render_manifest(reserve_dataset_name(scan.directory, Workspace.at()))
    try:
        with write_atomically(path) as temporary_path:
            temporary_path.write_text(manifest_text, encoding="utf-8")
    except OSError as error:
        raise InputError(f"{path}: cannot be written: {error.strerror}.") from None
    return manifest_text

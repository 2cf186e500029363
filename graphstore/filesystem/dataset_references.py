"""Resolve a DATASET argument, which is a name or a path, without validating a manifest."""

import re
from pathlib import Path

from graphstore.filesystem.settings import read_toml

MANIFEST_FILE_NAME = "dataset.toml"
MAX_NAME_LENGTH = 64
NAME_PATTERN = rf"^[A-Za-z0-9][A-Za-z0-9_-]{{0,{MAX_NAME_LENGTH - 1}}}$"
NAME_PREFIX = "name:"  # marks the rest of the argument as a dataset's name, even if a directory has that name


def find_manifest_path(dataset: str | Path) -> Path | None:
    """Return the absolute path of the manifest if `dataset` is a file, or a directory that has a dataset.toml."""
    if str(dataset).startswith(NAME_PREFIX):
        return None
    path = Path(dataset).expanduser().resolve()
    if path.is_dir():
        path /= MANIFEST_FILE_NAME
    elif re.fullmatch(NAME_PATTERN, str(dataset)):  # a file that is named like a dataset is not its manifest
        return None
    return path if path.is_file() else None


def resolve_dataset_name(dataset: str | Path) -> str:
    """Return the `name` in the manifest that `dataset` refers to, or else `dataset` itself without `NAME_PREFIX`."""
    if manifest_path := find_manifest_path(dataset):
        return str(read_toml(manifest_path).get("name", dataset))
    return str(dataset).removeprefix(NAME_PREFIX)

"""Choose the name of a new dataset. The name keys its graph, snapshots, runs and deployments."""

import re
import tomllib
import unicodedata
from collections.abc import Iterator
from contextlib import suppress
from importlib.resources import files
from pathlib import Path

from graphstore.errors import InputError
from graphstore.filesystem.dataset_references import MANIFEST_FILE_NAME, MAX_NAME_LENGTH, NAME_PATTERN
from graphstore.filesystem.hashing import hash_text
from graphstore.filesystem.settings import read_toml
from graphstore.manifest import list_built_in_manifests
from graphstore.workspace import Workspace

_GENERIC_NAMES = frozenset(
    tomllib.loads((files("graphstore.discovery") / "generic_directory_names.toml").read_text(encoding="utf-8"))["names"]
)
_MAX_PATH_COMPONENTS = 3
_HASH_LENGTH = 8


def derive_dataset_name(directory: Path) -> str:
    """Return a name that depends only on the path: `shop` for shop/, and `north-data` for north/data/."""
    return next(_iter_candidate_names(directory.resolve()))


def reserve_dataset_name(directory: Path, workspace: Workspace) -> str:
    """Return a name that no other directory has in `workspace`, and record it there.

    A directory that is initialized again keeps its name, even after a move, unless another dataset uses that name.
    """
    directory = directory.resolve()
    try:
        with workspace.acquire_lock("names"):
            name = _find_reusable_name(directory, workspace) or next(
                name
                for name in _iter_candidate_names(directory)
                if workspace.find_dataset_directory(name) in (None, directory)
            )
            workspace.register_dataset_directory(name, directory)
    except InputError, OSError:  # `init` needs no writable workspace, and ingest rejects a duplicate name
        return derive_dataset_name(directory)
    return name


def _find_reusable_name(directory: Path, workspace: Workspace) -> str | None:
    """Return the name in the directory's existing manifest, unless a built-in or another directory has it."""
    with suppress(InputError):
        name = str(read_toml(directory / MANIFEST_FILE_NAME).get("name", ""))
        if re.fullmatch(NAME_PATTERN, name) and name.lower() not in list_built_in_manifests():
            owner_directory = workspace.find_dataset_directory(name)
            if owner_directory in (None, directory) or not (owner_directory / MANIFEST_FILE_NAME).is_file():
                return name
    return None


def _iter_candidate_names(directory: Path) -> Iterator[str]:
    """Yield names of increasingly many trailing components of `directory`, and finally one with a hash of its path."""
    ambiguous_names = _GENERIC_NAMES | list_built_in_manifests().keys()
    slugs = [_make_slug(component) for component in directory.parts[1:]]
    for component_count in range(1, min(len(slugs), _MAX_PATH_COMPONENTS) + 1):
        trailing_slugs = slugs[-component_count:]
        name = "-".join(trailing_slugs)
        is_specific = any(slug.lower() not in ambiguous_names for slug in trailing_slugs)
        if is_specific and all(trailing_slugs) and len(name) <= MAX_NAME_LENGTH:
            yield name
    prefix = _make_slug(directory.name)[: MAX_NAME_LENGTH - _HASH_LENGTH - 1] or "dataset"
    yield f"{prefix}-{hash_text(ascii(str(directory)), _HASH_LENGTH)}"


def _make_slug(text: str) -> str:
    """Return `text` with only the characters of a dataset name. The result is empty for a non-Latin script."""
    ascii_text = unicodedata.normalize("NFKD", text).encode("ascii", "ignore").decode()
    return re.sub(r"[^A-Za-z0-9_-]+", "-", ascii_text).strip("-_")

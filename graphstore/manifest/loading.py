"""Load and validate a manifest from a built-in name or a path, and apply overrides."""

import filecmp
import os
import shlex
from collections.abc import Mapping
from importlib.resources import files
from pathlib import Path
from typing import Any

from graphstore.errors import InputError
from graphstore.filesystem.arguments import StrPath, convert_path, make_type_error
from graphstore.filesystem.dataset_references import MANIFEST_FILE_NAME, NAME_PREFIX, find_manifest_path
from graphstore.filesystem.settings import apply_overrides, is_graph_option, read_toml
from graphstore.manifest.manifest import Manifest
lazy from graphstore.workspace import Workspace


def list_built_in_manifests() -> dict[str, Path]:
    """Return the path of each built-in manifest by dataset name."""
    manifest_paths = sorted(Path(str(files("graphstore") / "manifests")).glob("*.toml"))
    sample_path = Path(str(files("tailgraph") / "sample" / MANIFEST_FILE_NAME))
    return {"sample": sample_path} | {path.stem: path for path in manifest_paths}


def resolve_data_directory(data: StrPath | None = None) -> Path | None:
    """Return `data`, or else TAILGRAPH_DATA, as an absolute path. Return None if neither is set."""
    directory = data or os.environ.get("TAILGRAPH_DATA")
    return convert_path(directory, "data").resolve() if directory else None


def _apply_mirror(values: Any) -> Any:
    """Rewrite each https://HOST/PATH in `values` to MIRROR/HOST/PATH, if TAILGRAPH_MIRROR is set."""
    mirror_url = os.environ.get("TAILGRAPH_MIRROR", "").rstrip("/")
    if isinstance(values, dict):
        return {key: _apply_mirror(value) for key, value in values.items()}
    if isinstance(values, list):
        return [_apply_mirror(value) for value in values]
    return values.replace("https://", f"{mirror_url}/", 1) if mirror_url and isinstance(values, str) else values


def split_overrides(overrides: Mapping[str, Any]) -> tuple[dict[str, Any], dict[str, Any]]:
    """Partition `overrides` into the manifest's options and all other options."""
    manifest_overrides = {key: value for key, value in overrides.items() if is_graph_option(key, value)}
    return manifest_overrides, {key: value for key, value in overrides.items() if key not in manifest_overrides}


def load_manifest(
    dataset: StrPath, data: StrPath | None = None, overrides: Mapping[str, Any] | None = None
) -> Manifest:
    """Load the manifest of `dataset`: a manifest's path, a directory that contains dataset.toml, or a built-in name.

    A directory takes precedence over a built-in dataset of the same name, which `name:NAME` still selects.
    `data` is the data directory of the built-in datasets; without one, their `published` sources are used.
    `overrides` maps dotted keys, such as `graph.hops`, to values.
    """
    dataset = dataset if isinstance(dataset, str) and dataset else convert_path(dataset, "dataset")
    if not isinstance(overrides, Mapping | None):
        raise make_type_error("overrides", 'a mapping such as {"graph.hops": 2}', overrides)
    if path := find_manifest_path(dataset):
        reference, values = str(path), read_toml(path) | {"base_directory": path.parent}
    else:
        path = _find_built_in_manifest(str(dataset))
        values = _read_built_in_values(path, resolve_data_directory(data))
        reference = NAME_PREFIX + values["name"]
    manifest = Manifest.validate_values(values, str(path))
    if overrides:
        # An override that selects a method replaces the manifest's method.
        if overrides.keys() & {"split.fold", "split.test_start"} and manifest.split.method != "cold-items":
            overrides = {"split.method": None, "split.test_start": None, **overrides}
        elif overrides.get("split.method", "time") not in ("time", "cold-items"):
            overrides = {"split.test_start": None, **overrides}
        manifest = Manifest.validate_values(apply_overrides(values, overrides), "--set")
    return manifest.with_reference(reference)


def make_built_in_reference(name: str) -> str:
    """Return the shortest DATASET argument that selects the built-in dataset `name` in the working directory."""
    return NAME_PREFIX + name if Path(name).is_dir() else name


def _find_built_in_manifest(dataset: str) -> Path:
    """Return the path of the built-in manifest `dataset`. Raise `InputError` if it names a directory of other data."""
    built_in_paths, directory = list_built_in_manifests(), Path(dataset).expanduser()
    path = built_in_paths.get(dataset.removeprefix(NAME_PREFIX))
    if directory.is_dir() and not (path and _is_built_in_directory(directory, path)):
        built_in_hint = f", or pass {NAME_PREFIX}{directory.name} for the built-in dataset"
        raise InputError(
            f"No dataset '{dataset}': that directory has no {MANIFEST_FILE_NAME}. Write one with "
            f"`tailgraph init {shlex.quote(dataset)}`{built_in_hint if directory.name in built_in_paths else ''}."
        )
    if not path:
        raise InputError(
            f"No dataset '{dataset}'. Pass the path of a dataset.toml, or one of {', '.join(built_in_paths)}."
        )
    return path


def _is_built_in_directory(directory: Path, manifest_path: Path) -> bool:
    """Return whether `directory`, which is named like a built-in dataset, holds its files or no data at all."""
    if directory.resolve() == Workspace.at().home or not any(directory.glob("[!.]*")):
        return True
    if _is_bundled(manifest_path):
        file_names = [path.name for path in directory.glob("[!.]*") if path.is_file()]
        return bool(file_names) and filecmp.cmpfiles(directory, manifest_path.parent, file_names)[0] == file_names
    # The directory is either in the data directory, or is the data directory.
    for data_directory in (directory.resolve().parent, directory.resolve()):
        manifest = Manifest.validate_values(_read_built_in_values(manifest_path, data_directory), str(manifest_path))
        sources = (*manifest.items, *manifest.dialogues, *manifest.interactions)
        if any(manifest.resolve_source_path(source).is_file() for source in sources if not source.url):
            return True
    return False


def _is_bundled(manifest_path: Path) -> bool:
    """Return whether a built-in manifest has its files beside it, rather than in the data directory."""
    return manifest_path.name == MANIFEST_FILE_NAME


def _read_built_in_values(path: Path, data_directory: Path | None) -> dict[str, Any]:
    values = read_toml(path)
    if _is_bundled(path):
        return values | {"base_directory": path.parent}
    published_sources, alternatives = values.pop("published", {}), values.pop("alternatives", {})
    values |= {} if data_directory else _apply_mirror(published_sources)
    # Each alternative replaces entries of the manifest if the data directory has the file that is its key.
    for marker_path, sources in alternatives.items():
        if data_directory and (data_directory / marker_path).is_file():
            values |= sources
    return values | {"base_directory": data_directory}

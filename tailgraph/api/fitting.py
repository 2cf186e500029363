"""`tailgraph.fit`: the pipeline of `tailgraph train`, on frames."""

import os
import re
from collections import ChainMap
from collections.abc import Collection, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import tomlkit

from flows.jobs.training import TrainingJob
from graphstore import steps
from graphstore.errors import InputError
from graphstore.filesystem.arguments import StrPath, convert_integer, convert_number, make_type_error
from graphstore.filesystem.cache import hash_file, use_workspace_cache
from graphstore.filesystem.dataset_references import MANIFEST_FILE_NAME, MAX_NAME_LENGTH, NAME_PATTERN
from graphstore.filesystem.hashing import hash_text
from graphstore.manifest import Manifest, list_built_in_manifests
from graphstore.manifest.source import Source
from graphstore.workspace import Workspace
from tailgraph.api.frame_schema import FrameSchema
from tailgraph.api.frames import Frame
from tailgraph.api.ids import IdType
from tailgraph.api.model import Model
from tailgraph.api.sources import ROLE_BY_PARAMETER, FrameSource, build_entries, split_columns, write_frame
from tailgraph.api.staging import log_reader_notes, open_staging_directory

_NAME_HASH_LENGTH = 10
_LOCATION_KEYS = {"path", "url", "member", "format", "columns"}  # the keys of a source that are not reader options


def fit(
    interactions: Frame | None = None,
    items: Frame | None = None,
    *,
    dialogues: Frame | None = None,
    facts: Frame | None = None,
    reviews: Frame | None = None,
    columns: Mapping[str, Any] | None = None,
    reader_options: Mapping[str, Mapping[str, Any]] | None = None,
    language: str = "en",
    name: str | None = None,
    home: StrPath | None = None,
    model: str | None = None,
    preset: StrPath | None = None,
    seed: int | None = None,
    device: str = "auto",
    tail: float | None = None,
    start_from: Model | StrPath | None = None,
    force: bool = False,
    overrides: Mapping[str, Any] | None = None,
    **options: Any,
) -> Model:
    """Load the frames into the graph, train and evaluate a model, and return it. It becomes the run `latest`.

    Args:
        interactions: A row for each order line, rating or event, with `user_id` and `item_id`.
        items: The catalogue, with `item_id` and usually `title`. Defaults to the items of `interactions`.
        dialogues: A row for each message (`dialogue_id`, `role`, `text`), or a record for each dialogue.
        facts: The columns `head`, `relation` and `tail`. A head may be an item's id.
        reviews: The columns `item_id` and `text`.
        columns: The names of unrecognized columns, in any frame, as in `{"user_id": "buyer"}`, or in one frame, as in
            `{"items": {"item_id": "code"}}`.
        reader_options: The keys of a manifest's source by frame, as in `{"interactions": {"rating_scale": [1, 5]}}`.
        language: The language code of the text.
        name: The dataset's name. Calls with one name share posted items, feedback and deletions, and update one graph.
            Defaults to a hash of the frames.
        home: The workspace directory. Defaults to TAILGRAPH_HOME, and then to `.tailgraph`.
        model: The model to train. Defaults to hycorec with `dialogues`, and otherwise to awing.
        preset: A named set of options, such as paper, or a .toml file.
        seed: The random seed. Defaults to 0.
        device: cpu, cuda, cuda:N, or auto for a GPU if there is one.
        tail: The strength of the tail penalty, at least 0. By default, it is selected on validation data.
        start_from: A model, or a run's id or directory or `latest`, whose weights to start from.
        force: Replace another dataset of this name, and accept the loss of other applications' data in Neo4j.
        overrides: Model or graph options, such as `{"epochs": 5, "graph.hops": 1}`.
        options: Further overrides, such as `epochs=5` or `graph={"hops": 1}`.
    """
    arguments = {
        "items": items,
        "interactions": interactions,
        "dialogues": dialogues,
        "reviews": reviews,
        "facts": facts,
    }
    frames = {parameter: frame for parameter, frame in arguments.items() if frame is not None}
    if interactions is None and (dialogues is None or items is None):
        raise InputError("Pass interactions, or both dialogues and items.")
    for parameter, value in {"overrides": overrides, "reader_options": reader_options}.items():
        if not isinstance(value, Mapping | None):
            raise make_type_error(parameter, "a mapping", value)
    workspace, options_by_role = Workspace.at(home), _validate_reader_options(reader_options or {}, frames)
    if name is not None:
        _check_name(workspace, name, force=force)
    if isinstance(start_from, Model):
        start_from = start_from.run_directory
    elif start_from == "latest" and name is None:  # these frames' own dataset may have no run yet
        start_from = workspace.find_run("latest")
    with open_staging_directory(workspace) as directory, use_workspace_cache(workspace.home):
        job = TrainingJob(
            dataset=str(directory / MANIFEST_FILE_NAME),
            home=str(workspace.home),
            model=model,
            device=str(device),
            preset=os.fspath(preset) if preset else None,
            seed=None if seed is None else convert_integer(seed, "seed"),
            overrides=_flatten_options({**(overrides or {}), **options}),
            tail=None if tail is None else convert_number(tail, "tail"),
            start_from=os.fspath(start_from) if start_from else None,
        )
        with log_reader_notes(directory, *frames.keys() - {"items"}):  # the items' notes list each unlinked item
            source_by_role = _write_frames(frames, directory, columns or {})
            entries = build_entries(source_by_role, options_by_role)
            _write_manifest(directory, {"name": name or _derive_name(directory), "language": language}, entries)
            job.validate_options()
            # The store identifies a dataset by its manifest's reference, and `directory` differs in each call.
            manifest = job.get_manifest().with_reference(f"tailgraph.fit in {workspace.home}")
            snapshot_directory = steps.build_dataset(workspace, manifest, force=force, allow_shrinkage=True)
        run_directory = job.run_training(snapshot_directory)
    _build_schema(source_by_role, options_by_role).save(run_directory)
    return Model(run_directory, workspace)


def _check_name(workspace: Workspace, name: object, *, force: bool) -> None:
    if not (isinstance(name, str) and re.fullmatch(NAME_PATTERN, name)):
        raise make_type_error("name", f"up to {MAX_NAME_LENGTH} letters, digits, hyphens and underscores", name)
    directory = workspace.find_dataset_directory(name)
    manifest_path = directory / MANIFEST_FILE_NAME if directory else list_built_in_manifests().get(name.lower())
    if manifest_path and manifest_path.is_file() and not force:
        raise InputError(
            f"name: '{name}' is the dataset of {manifest_path}. Pass another name, or force=True to replace its graph."
        )


def _flatten_options(options: Mapping[str, Any]) -> dict[str, Any]:
    """Return `options` as --set would: with dotted keys for the graph's tables, and with Python's own numbers."""
    overrides: dict[str, Any] = {}
    for key, value in options.items():
        if key in ("graph", "link", "split") and isinstance(value, Mapping):
            overrides |= _flatten_options({f"{key}.{subkey}": subvalue for subkey, subvalue in value.items()})
        else:
            overrides[key] = value.item() if isinstance(value, np.generic) else value
    return overrides


def _check_frames_are_passed(parameter: str, keys: Collection[str], frames: Collection[str]) -> None:
    if absent_keys := [key for key in keys if key not in frames]:
        raise InputError(f"{parameter} has the key {absent_keys[0]!r}, but the frames are {', '.join(frames)}.")


def _write_frames(frames: Mapping[str, Frame], directory: Path, columns: object) -> dict[str, FrameSource]:
    """Write `frames`, which are keyed by parameter, and return their sources by role."""
    shared_columns, columns_by_parameter = split_columns(columns)
    _check_frames_are_passed("columns", columns_by_parameter, frames)
    source_by_role = {
        role: write_frame(
            frames[parameter], directory, parameter, role, columns_by_parameter.get(parameter, {}), shared_columns
        )
        for parameter, role in ROLE_BY_PARAMETER.items()
        if parameter in frames
    }
    used_columns = {pair for source in source_by_role.values() for pair in source.named_columns.items()}
    for column, name in shared_columns.items() - used_columns:
        raise InputError(f"columns: no frame has a column {name!r} that can be read as `{column}`.")
    return source_by_role


def _validate_reader_options(reader_options: Mapping[str, Any], frames: Collection[str]) -> dict[str, dict[str, Any]]:
    """Return `reader_options`, which are keyed by parameter, by role."""
    _check_frames_are_passed("reader_options", reader_options, frames)
    for parameter, options in reader_options.items():
        origin = f'reader_options["{parameter}"]'
        if not isinstance(options, Mapping) or options.keys() & _LOCATION_KEYS:
            raise make_type_error(origin, f"a mapping without the keys {', '.join(sorted(_LOCATION_KEYS))}", options)
        Source.validate_values({"path": parameter, **options}, origin)
    return {ROLE_BY_PARAMETER[parameter]: dict(options) for parameter, options in reader_options.items()}


def _derive_name(directory: Path) -> str:
    """Return a name that differs for different frames, so that they share neither a graph nor posted changes."""
    file_hashes = [(path.name, hash_file(path)) for path in sorted(directory.iterdir())]
    return f"frames-{hash_text(repr(file_hashes), _NAME_HASH_LENGTH)}"


def _write_manifest(directory: Path, values: dict[str, str], entries: Mapping[str, list[dict[str, Any]]]) -> None:
    sources = {
        role: [Source.model_validate(entry).model_dump(mode="json", exclude_defaults=True) for entry in role_entries]
        for role, role_entries in entries.items()
    }
    Manifest.validate_values(values | sources, "fit")  # so that an error does not name the file
    (directory / MANIFEST_FILE_NAME).write_text(tomlkit.dumps(values | sources), encoding="utf-8")


def _build_schema(
    source_by_role: Mapping[str, FrameSource], options_by_role: Mapping[str, dict[str, Any]]
) -> FrameSchema:
    id_types = ChainMap(*(source.id_types for source in source_by_role.values()))
    return FrameSchema(
        user_id=id_types.get("user_id"),
        item_id=id_types.get("item_id", IdType()),
        columns={role: dict(source.named_columns) for role, source in source_by_role.items()},
        reader_options=dict(options_by_role),
    )

"""Validate the inputs that flows and commands share: the manifest, the store and the device."""

from collections.abc import Mapping
from typing import Any

from graphstore.engines import open_store
from graphstore.errors import InputError
from graphstore.manifest import SOURCE_ROLES, Manifest, load_manifest, split_overrides
from graphstore.workspace import Workspace
lazy from models.tensors.device import choose_device


def load_validated_manifest(
    dataset: str, data_directory: str | None, overrides: Mapping[str, Any] | None = None
) -> Manifest:
    """Load the manifest of `dataset` with the graph options in `overrides`, and check that its local files exist."""
    graph_overrides, other_overrides = split_overrides(overrides or {})
    if other_overrides:
        valid_keys = [key for key in Manifest.list_option_keys() if "." in key]
        raise InputError(f"--set: '{next(iter(other_overrides))}' is not a graph option. Try: {', '.join(valid_keys)}.")
    manifest = load_manifest(dataset, data_directory, graph_overrides)
    for role in SOURCE_ROLES:
        list(manifest.iter_sources(role))
    manifest.load_hyperedge_queries()
    return manifest


def has_dialogues(manifest: Manifest) -> bool:
    """Return whether `manifest` has a dialogue source."""
    return any(manifest.iter_sources("dialogues"))


def check_store(workspace: Workspace) -> None:
    """Raise `InputError` if the workspace's store cannot be opened and read."""
    with open_store(workspace) as store:
        store.read_datasets()


def check_device(device: str) -> None:
    """Raise `InputError` if `device` is invalid or unavailable."""
    if device not in ("auto", "cpu"):  # these are always valid, and the check would import torch
        choose_device(device)

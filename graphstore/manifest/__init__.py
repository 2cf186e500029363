"""Parse and validate a dataset.toml. The built-in manifests are in graphstore/manifests/."""

from graphstore.manifest.loading import (
    list_built_in_manifests,
    load_manifest,
    make_built_in_reference,
    resolve_data_directory,
    split_overrides,
)
from graphstore.manifest.manifest import SOURCE_ROLES, Manifest
from graphstore.manifest.options import GraphOptions, SplitOptions

__all__ = [
    "SOURCE_ROLES",
    "GraphOptions",
    "Manifest",
    "SplitOptions",
    "list_built_in_manifests",
    "load_manifest",
    "make_built_in_reference",
    "resolve_data_directory",
    "split_overrides",
]

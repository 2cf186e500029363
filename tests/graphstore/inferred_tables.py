"""Helpers that build graph tables from a directory of files, using the manifest that `tailgraph init` infers."""

from graphstore.discovery import scan_directory
from graphstore.manifest import load_manifest
from graphstore.schema import Edge
from graphstore.tables import build_tables


def build_inferred_tables(directory):
    """Write the inferred manifest to `directory` and build its tables."""
    (directory / "dataset.toml").write_text(scan_directory(directory).render_manifest(), encoding="utf-8")
    return build_tables(load_manifest(directory))


def get_sorted_rows(tables):
    """Return the sorted rows of every node and edge table, by node label or `Edge`.

    The items' attributes and SKUs are left out, as each export format has other columns.
    """
    frames = tables.nodes | tables.edges | {"Item": tables.nodes["Item"].drop(columns=["attributes", "skus"])}
    return {name: sorted(frame.to_numpy().tolist()) for name, frame in frames.items()}


def get_edge_endpoints(tables, *edge):
    """Return the (source id, target id) pairs of `edge`, given as source label, relationship type and target label."""
    return {tuple(key.split(":", 2)[2] for key in row[:2]) for row in get_sorted_rows(tables)[Edge(*edge)]}

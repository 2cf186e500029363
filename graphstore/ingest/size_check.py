"""Reject sources that are much smaller than at the last ingest, which suggests a failed export or download."""

from collections import Counter
from collections.abc import Mapping
from typing import Any

from graphstore.errors import InputError
from graphstore.manifest import SOURCE_ROLES, Manifest

MIN_SIZE_RATIO = 0.5  # current size divided by previous size


def measure_source_sizes(manifest: Manifest, record_counts: Mapping[str, int]) -> dict[str, Any]:
    """Return the sizes of each source role, as they are stored with the dataset.

    `listed` counts the role's entries in `manifest`, and `present` counts its existing files. `bytes` is by file name.
    """
    sizes = {}
    for role in SOURCE_ROLES:
        paths = [source.path for source in manifest.iter_sources(role)]
        bytes_by_name = sum((Counter({path.name: path.stat().st_size}) for path in paths), Counter[str]())
        sizes[role] = {
            "listed": len(getattr(manifest, role)),
            "present": len(paths),
            "records": record_counts.get(role, 0),
            "bytes": {path.name: bytes_by_name[path.name] for path in paths},
        }
    return sizes


def validate_source_sizes(previous_sizes: Mapping[str, Any], current_sizes: Mapping[str, Any]) -> None:
    """Raise `InputError` if a source lost a file, or fell below `MIN_SIZE_RATIO` of its previous size."""
    for role, previous in previous_sizes.items():
        if shrinkage := _describe_shrinkage(previous, current_sizes[role]):
            raise InputError(
                f"The source `{role}` has shrunk since the last ingest: {shrinkage}. Nothing was written. "
                "If this is intended, pass --force, or force=true to a flow."
            )


def _describe_shrinkage(previous: Mapping[str, Any], current: Mapping[str, Any]) -> str | None:
    if current["listed"] >= previous["listed"]:  # otherwise, a file was deliberately removed from the manifest
        if current["present"] < previous["present"]:
            return f"{', '.join(sorted(previous['bytes'].keys() - current['bytes'].keys())) or 'a file'} is missing"
        if current["records"] < MIN_SIZE_RATIO * previous["records"]:
            return f"{', '.join(current['bytes'])} had {previous['records']:,} records, and now {current['records']:,}"
    if previous["present"] > 1:  # records are counted per role, so the total can hide the truncation of one file
        for name, byte_count in current["bytes"].items():
            if byte_count < MIN_SIZE_RATIO * previous["bytes"].get(name, 0):
                return f"{name} had {previous['bytes'][name]:,} bytes, and now {byte_count:,}"
    return None

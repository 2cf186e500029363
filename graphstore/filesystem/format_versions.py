"""Format version checks, which reject a store, snapshot or run that a newer tailgraph wrote."""

import json
from pathlib import Path
from typing import Any

from graphstore.errors import InputError

SNAPSHOT_FORMAT = 2


class NewerFormatError(InputError):
    """The data is in a newer format. It may be valid, so callers must not modify or delete it."""


def check_format(subject: str | Path, version: int, max_version: int) -> None:
    """Raise NewerFormatError, with a message about `subject`, if `version` exceeds `max_version`."""
    if version > max_version:
        raise NewerFormatError(
            f"{subject} is in format {version}, and this tailgraph reads up to {max_version}. Upgrade tailgraph."
        )


def read_header(path: Path, kind: str, max_version: int) -> dict[str, Any]:
    """Read the JSON file that marks its directory as a complete `kind`, "snapshot" or "run", and check its format."""
    try:
        header: dict[str, Any] = json.loads(path.read_bytes())
        check_format(path.parent, header["format"], max_version)
    except (OSError, ValueError, KeyError, TypeError):
        raise InputError(f"{path.parent} is not a {kind}: it has no readable {path.name}.") from None
    return header


def read_snapshot_header(directory: Path) -> dict[str, Any]:
    """Read the snapshot.json in `directory` and check its format."""
    return read_header(directory / "snapshot.json", "snapshot", SNAPSHOT_FORMAT)

"""The workspace entries that `status` lists and `remove` deletes. Their field names are keys of the JSON output."""

from dataclasses import dataclass, field
from datetime import datetime
from pathlib import Path
from typing import Any, ClassVar

from graphstore.errors import InputError
from graphstore.filesystem.format_versions import NewerFormatError


@dataclass(frozen=True, kw_only=True)
class Entry:
    """The fields that all kinds of entry share."""

    kind: ClassVar[str]
    name: str
    state: str = "ready"
    problem: str | None = None  # the error message, if the entry is damaged or has a newer format
    in_use: bool = False
    bytes: int | None = None  # size on disk


@dataclass(frozen=True, kw_only=True)
class DatasetEntry(Entry):
    """A dataset in the graph store."""

    kind = "dataset"
    nodes: int | None = None  # node count
    snapshot: str | None = None  # the name of the snapshot that matches the stored graph
    split: str | None = None  # the method that split its interactions
    event_sequence: int = 0  # the sequence number of the latest posted change that it contains


@dataclass(frozen=True, kw_only=True)
class EventLogEntry(Entry):
    """The log of the changes that were posted to a dataset. It has the dataset's name."""

    kind = "events"
    items: int | None = None
    feedback: int | None = None
    deleted_users: int | None = None
    pending: int | None = None  # how many of these the stored dataset lacks


@dataclass(frozen=True, kw_only=True)
class DirectoryEntry(Entry):
    """An entry that consists of one or more directories."""

    folders: tuple[Path, ...]
    written: datetime  # a run's recorded time, or else the modification time


@dataclass(frozen=True, kw_only=True)
class SnapshotEntry(DirectoryEntry):
    """An exported snapshot."""

    kind = "snapshot"
    dataset: str | None = None


@dataclass(frozen=True, kw_only=True)
class RunEntry(DirectoryEntry):
    """A training run, finished or not."""

    kind = "run"
    dataset: str | None = None
    model: str | None = None
    snapshot: str | None = None
    retrained: bool = False  # whether automatic retraining started it
    metric: dict[str, float] = field(default_factory=dict)  # the primary metric by name; empty until the run finishes


class StudyEntry(DirectoryEntry):
    """A study's report."""

    kind = "study"


class CacheEntry(DirectoryEntry):
    """The download cache, or the cache of study trials."""

    kind = "cache"


def describe_read_error(error: Exception) -> dict[str, Any]:
    """Return the `state` and `problem` fields of an entry whose files raised `error` when they were read."""
    problem = str(error) if isinstance(error, InputError) else f"Its files are missing or corrupt: {error!r}."
    return {"state": "newer format" if isinstance(error, NewerFormatError) else "damaged", "problem": problem}

"""Read and write the Dataset node, which records how much of a dataset is loaded and materialized."""

import json
from collections.abc import Mapping
from dataclasses import asdict, dataclass, field, replace
from typing import Any, NamedTuple, Self

lazy import pandas as pd  # reading the state does not need it

from graphstore.engines.store import Store, check_store_format
from graphstore.errors import InputError
from graphstore.schema import STORE_FORMAT

_PROPERTY_FIELDS = (
    "language",
    "sources",
    "options",
)  # `ready` is stored as `state`, and the rest as JSON in `contents`


class ConcurrentChangeError(InputError):
    """Another process changed the source files or the graph during a run. A retry may succeed."""


class ManifestLocation(NamedTuple):
    """Where a dataset was loaded from. The field names are part of the store format."""

    host: str
    workspace: str
    manifest: str  # `Manifest.reference`


@dataclass(frozen=True)
class DatasetState:
    """The content of a Dataset node. The field names are part of the store format.

    A step clears `tables` or `parts` before it writes, so after an interruption all of them are compared or rebuilt.
    """

    language: str = ""
    sources: str = ""  # the source hashes as JSON; empty until an ingest has finished
    options: str = ""  # the graph and split options as JSON; empty until materialization has finished
    ready: bool = False  # whether readers may use the dataset
    tables: dict[str, str] = field(default_factory=dict)  # the digest of each source table
    parts: dict[str, str] = field(default_factory=dict)  # the fingerprint of each materialized part
    nodes: dict[str, int] = field(default_factory=dict)  # the node count by label when the dataset was last ready
    sizes: dict[str, Any] = field(default_factory=dict)  # the sizes of the last accepted sources
    counts: dict[str, int] = field(default_factory=dict)  # the readers' diagnostic counts

    @property
    def location(self) -> ManifestLocation | None:
        """The location of the last accepted sources, or None if it was not recorded.

        It is stored in `sizes`, which outlives an interrupted load, and whose entries may have more keys in format 2.
        """
        values = self.sizes.get("items", {}).get("location")
        return ManifestLocation(**values) if values else None

    def with_location(self, location: ManifestLocation) -> Self:
        """Return a copy of this state that has `location`, unless `sizes` is empty."""
        if not self.sizes:
            return self
        return replace(self, sizes=self.sizes | {"items": self.sizes["items"] | {"location": location._asdict()}})


def read_state(store: Store, dataset: str) -> DatasetState:
    """Return the state of `dataset`, which is empty if the store does not contain it."""
    node = store.read_datasets().get(dataset)
    return DatasetState() if node is None else parse_state(node)


def parse_state(node: Mapping[str, Any]) -> DatasetState:
    """Parse the properties of a Dataset node. Raise InputError if they are invalid or in another format."""
    name = node["dataset"]
    try:
        check_store_format(name, node["format"])
        properties = {key: node[key] for key in _PROPERTY_FIELDS}
        return DatasetState(**properties, ready=node["state"] == "ready", **json.loads(node["contents"]))
    except KeyError, TypeError, ValueError:
        raise InputError(
            f"The Dataset node of '{name}' is damaged. Run `tailgraph remove dataset {name}`, and ingest it again."
        ) from None


def write_state(store: Store, dataset: str, state: DatasetState) -> None:
    """Create or update the Dataset node of `dataset`."""
    contents = asdict(state)
    node = {"key": f"{dataset}:Dataset", "format": STORE_FORMAT} | {
        name: contents.pop(name) for name in _PROPERTY_FIELDS
    }
    node |= {"state": "ready" if contents.pop("ready") else "building", "contents": json.dumps(contents)}
    if store.count_nodes(dataset, "Dataset"):
        store.update_nodes("Dataset", pd.DataFrame([node]))
    else:
        store.create_nodes("Dataset", pd.DataFrame([node | {"dataset": dataset, "hash": 0, "lease": ""}]))

"""Prevent a dataset from overwriting a different dataset that has the same name.

A path cannot identify a dataset, because its directory may be moved or mounted elsewhere. The state therefore records
the manifest's location only to recognize the common case, and the data is compared if the location has changed.
"""

import json
import logging
import socket
from pathlib import Path
from typing import TYPE_CHECKING, NoReturn

lazy import numpy as np

from graphstore.engines.store import Store
from graphstore.errors import InputError
from graphstore.filesystem.dataset_references import resolve_dataset_name
from graphstore.manifest import Manifest
from graphstore.schema import INTERACTED
from graphstore.store.state import DatasetState, ManifestLocation
from graphstore.workspace import Workspace
lazy from graphstore.schema.digests import hash_rows

if TYPE_CHECKING:
    import pandas as pd

    from graphstore.tables.tables import GraphTables

log = logging.getLogger(__name__)

_MIN_RETAINED_FRACTION = 0.7  # of the stored rows, for files from a new location to count as the same dataset
_IDENTIFYING_ROLES = ("items", "dialogues", "interactions")


class IdentityCheck:
    """The checks that `manifest` describes the dataset that is stored under its name, whose state is `state`."""

    def __init__(self, workspace: Workspace, manifest: Manifest, state: DatasetState) -> None:
        self._workspace, self._manifest, self._state = workspace, manifest, state
        self._stored_location = state.location
        self._location = ManifestLocation(socket.gethostname(), str(workspace.home), manifest.reference)

    def reject_other_manifest(self, source_hashes: str) -> None:
        """Raise `InputError` if this workspace loaded other files from another manifest that still has this name."""
        stored_location = self._stored_location
        if (
            stored_location
            and stored_location.workspace == self._location.workspace
            and self._has_other_manifest(stored_location)
            and not self._has_same_files(source_hashes)
        ):
            self._raise_name_conflict("That manifest still exists, and its files differ")

    def reject_unrelated_tables(self, store: Store, tables: GraphTables, source_hashes: str) -> None:
        """Raise `InputError` if `tables` come from a new location and lack many of the stored rows."""
        self.reject_other_manifest(source_hashes)
        stored_location, dataset = self._stored_location, self._manifest.name
        is_same_path = stored_location is not None and stored_location.manifest == self._location.manifest
        if (stored_location and is_same_path and stored_location.host == self._location.host) or self._has_same_files(
            source_hashes
        ):
            return
        self._check_retained_rows("items", (store.read_nodes(dataset, "Item")[["key", "name"]], tables.nodes["Item"]))
        # Each new container is another host, and its files may cover a later period, so a known path is sufficient.
        if not is_same_path:
            self._check_retained_rows(
                "interactions and messages",
                (store.read_edges(dataset, INTERACTED)[["source", "target"]], tables.edges[INTERACTED]),
                (store.read_nodes(dataset, "Message")[["text"]], tables.nodes["Message"]),
            )
            if stored_location:
                log.warning("Updating %s, which was last loaded from %s", dataset, stored_location.manifest)

    def claim_location(self, *, replace_original: bool) -> ManifestLocation:
        """Return the location to store with the dataset, and reserve the name in the workspace.

        Unless `replace_original` is set, the location of a manifest that still exists is kept.
        """
        if not replace_original and self._stored_location and self._has_other_manifest(self._stored_location):
            return self._stored_location
        if (manifest_path := Path(self._location.manifest)).is_absolute():
            self._workspace.register_dataset_directory(self._manifest.name, manifest_path.parent)
        return self._location

    def _has_other_manifest(self, stored_location: ManifestLocation) -> bool:
        """Return whether `stored_location` is another manifest that exists on this host and still has this name."""
        try:
            return (
                stored_location.manifest != self._location.manifest
                and resolve_dataset_name(stored_location.manifest) == self._manifest.name
            )
        except InputError:
            return False

    def _has_same_files(self, source_hashes: str) -> bool:
        return bool(self._state.sources) and _get_file_hashes(self._state.sources) == _get_file_hashes(source_hashes)

    def _check_retained_rows(self, description: str, *frame_pairs: tuple[pd.DataFrame, pd.DataFrame]) -> None:
        """Compare each pair of stored and new rows by the columns of the stored frame."""
        if all(stored.empty for stored, _ in frame_pairs):
            return
        is_retained = np.concatenate(
            [hash_rows(stored).isin(hash_rows(new[list(stored.columns)])).to_numpy() for stored, new in frame_pairs]
        )
        if (retained_count := int(is_retained.sum())) < _MIN_RETAINED_FRACTION * len(is_retained):
            self._raise_name_conflict(
                f"These files have only {retained_count:,} of its {len(is_retained):,} {description}"
            )

    def _raise_name_conflict(self, reason: str) -> NoReturn:
        location = self._stored_location
        origin = f", loaded from {location.manifest} on {location.host}" if location else ""
        raise InputError(
            f"The store already holds a different dataset named '{self._manifest.name}'{origin}. {reason}. Nothing "
            f"was written. To keep both, change `name` in {self._location.manifest}. To replace the stored dataset, "
            "ingest with --force, or pass force=true to a flow."
        )


def _get_file_hashes(source_hashes: str) -> set[str]:
    """Return the content hashes of the files that identify a dataset, from the result of `compute_source_hashes`."""
    fingerprints_by_role = json.loads(source_hashes)
    return {fingerprint["sha256"] for role in _IDENTIFYING_ROLES for fingerprint in fingerprints_by_role[role]}

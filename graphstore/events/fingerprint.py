"""The entry of a source fingerprint that identifies the state of the dataset's event log."""

import json
from collections.abc import Mapping
from typing import Any

from graphstore.events.log import EventLog
from graphstore.filesystem.hashing import hash_text


def fingerprint_log(log: EventLog, source_hashes: Mapping[str, Any]) -> dict[str, Any]:
    """Return the entry to add to `source_hashes`, the fingerprint of the files. An empty log adds nothing."""
    if not (sequence := log.read_last_sequence()):
        return {}
    # Files that return to an earlier content must not bring back the posted values that were superseded meanwhile.
    superseded_count = log.count_superseded_fields(hash_catalogue(source_hashes))
    return {"events": {"sequence": sequence, "superseded": superseded_count}}


def hash_catalogue(source_hashes: Mapping[str, Any]) -> str:
    """Return a hash of the catalogue files in the fingerprint `source_hashes`."""
    return hash_text(json.dumps(source_hashes["items"], sort_keys=True), 32)


def get_event_sequence(source_hashes_json: str) -> int:
    """Return the sequence number of the latest change that a serialized fingerprint covers, or 0 if there is none."""
    return int(json.loads(source_hashes_json or "{}").get("events", {}).get("sequence", 0))

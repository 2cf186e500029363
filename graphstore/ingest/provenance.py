"""Fingerprint a dataset's sources and options. The store and each snapshot record the result to detect staleness."""

import json
from typing import Any

from graphstore.events.fingerprint import fingerprint_log
from graphstore.events.log import EventLog
from graphstore.filesystem.cache import hash_file
from graphstore.filesystem.hashing import hash_text
from graphstore.manifest import SOURCE_ROLES, Manifest
from graphstore.manifest.source import Source
from graphstore.mentions.tagger import WEIGHTS_DIRECTORY
from graphstore.remote.fetch import fetch_sources
from graphstore.text.word_vectors import WORD_VECTORS_PATH

# Increment this when the same files and options would produce a different graph, so that stores are rebuilt.
GRAPH_REVISION = 8


def compute_source_hashes(manifest: Manifest, event_log: EventLog | None = None) -> str:
    """Update the cached remote sources, and return JSON that changes whenever ingest would write a different graph."""
    fetch_sources(manifest, "changed")
    hashes: dict[str, Any] = {"revision": GRAPH_REVISION, "language": manifest.language}
    hashes |= manifest.split.model_dump(mode="json", exclude={"fold"}, exclude_defaults=True)
    hashes["base_method"] = manifest.split.base_method
    hashes |= {role: [_compute_fingerprint(source) for source in manifest.iter_sources(role)] for role in SOURCE_ROLES}
    if hashes["dialogues"]:  # the taggers find the messages' titles and polarities
        paths = [WORD_VECTORS_PATH, *sorted(WEIGHTS_DIRECTORY.glob("*.safetensors"))]
        hashes["taggers"] = hash_text("".join(map(hash_file, paths)), 32)
    if hashes["knowledge"] or hashes["conceptnet"]:
        graph_options = manifest.graph
        hashes |= {
            "hops": graph_options.ingest_hops,
            "hub_degree": graph_options.hub_degree,
            "link": manifest.link.model_dump(),
        }
    hashes |= fingerprint_log(event_log, hashes) if event_log else {}
    return json.dumps(hashes, sort_keys=True)


def _compute_fingerprint(source: Source) -> dict[str, Any]:
    """Return the file name, content hash and reader options of `source`. Its directory and URL are excluded."""
    options = source.model_dump(exclude={"path", "url", "sha256", "refresh", "links"}, exclude_defaults=True)
    options |= {"links": _compute_fingerprint(source.links)} if source.links else {}
    return {"file": source.path.name, "sha256": hash_file(source.path)} | options

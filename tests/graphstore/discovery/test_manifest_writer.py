"""Serialization of the manifest that `tailgraph init` writes."""

import tomllib
from pathlib import Path

from graphstore.discovery.scan import DirectoryScan


def test_manifest_round_trips_keys_and_values_that_need_quoting():
    entry = {"path": 'a "b"\\c\x7f.csv', "columns": {"item_id": "Art.-Nr."}, "skip": {"order status": ["é"], "a.b": []}}
    sources = {"items": [entry], "interactions": [entry, {"path": "orders.csv"}]}
    assert tomllib.loads(DirectoryScan(Path("My Shop"), sources, {}, has_orders=True).render_manifest()) == {
        "name": "My-Shop",
        "language": "en",
        "items": entry,
        "interactions": [entry, "orders.csv"],
        "split": {"method": "last"},
    }

"""Validate a dataset's sources as ingest does, without writing to the store, and report the result."""

from collections.abc import Iterator
from dataclasses import asdict
from typing import Any

import pandas as pd

from graphstore.events.log import EventLog
from graphstore.events.posted_changes import PostedChanges
from graphstore.manifest import Manifest
from graphstore.readers.diagnostics import Diagnostics, SourceLocation, capture_file_errors, collect_diagnostics
from graphstore.schema import Edge
from graphstore.snapshot.types import SPLITS
from graphstore.splitting.folds import find_splits
from graphstore.tables import GraphTables, build_tables


def check_sources(manifest: Manifest, event_log: EventLog | None = None) -> dict[str, Any]:
    """Return the report of `tailgraph check`.

    Its `problems` would stop an ingest, and its `notes` would not. Its `counts` exclude the invalid records.
    """
    counts: dict[str, int] = {}
    link_rates: dict[str, float] = {}
    with collect_diagnostics(Diagnostics(continue_on_error=True)) as diagnostics, capture_file_errors():
        tables = build_tables(manifest, PostedChanges(manifest, event_log))
        counts, link_rates = _count_records(manifest, tables), _compute_link_rates(manifest, tables)
        counts |= diagnostics.counts
        for warning in _iter_training_warnings(tables, counts, link_rates):
            SourceLocation().report_note(warning)
    entries_by_severity = {
        severity: [
            asdict(entry) | {"file": str(entry.file)}
            for entry in sorted(entries, key=lambda entry: (str(entry.file), entry.line or 0))
        ]
        for severity, entries in {"problems": diagnostics.errors, "notes": diagnostics.notes}.items()
    }
    return {
        "dataset": manifest.name,
        "ok": not diagnostics.errors,
        "counts": counts,
        "link_rates": link_rates,
    } | entries_by_severity


def _iter_training_warnings(tables: GraphTables, counts: dict[str, int], link_rates: dict[str, float]) -> Iterator[str]:
    """Yield a message for each condition that ingest accepts, but that would impair or prevent training."""
    if link_rates.get("items with facts") == 0:
        hint = "Give the items a `uri` that the knowledge files use, or give those files an `item_prefix`."
        yield f"No item has a fact. {hint}"
    keys_with_items = tables.edges[Edge("Message", "MENTIONS", "Item")]["source"].unique()
    messages = tables.nodes["Message"]
    has_item_reply = messages["key"][messages["role"] == "assistant"].isin(keys_with_items).any()
    if "dialogues" in counts and not has_item_reply:
        yield "No assistant reply names an item by its title or SKU, so the dialogues have no recommendation to learn."


def _count_records(manifest: Manifest, tables: GraphTables) -> dict[str, int]:
    nodes, edges = tables.nodes, tables.edges
    split_counts = nodes["Dialogue"]["split"].value_counts()
    pairs = edges[Edge("User", "INTERACTED", "Item")]
    weights = pairs["weight"]
    pair_splits = find_splits(pairs["fold"].to_numpy(), pairs["source"], pairs["target"], manifest.split.fold)
    counts = {
        "items": len(nodes["Item"]),
        "users": len(nodes["User"]),
        "interactions": int((weights > 0).sum()),
        **{f"{name} interactions": int((weights[pair_splits == split] > 0).sum()) for split, name in enumerate(SPLITS)},
        "dislikes": int((weights < 0).sum()),
        "dialogues": len(nodes["Dialogue"]),
        **{f"{split} dialogues": int(split_counts.get(split, 0)) for split in SPLITS},
        "messages": len(nodes["Message"]),
        "reviews": len(nodes["Review"]),
        "entities": len(nodes["Entity"]),
        "facts": len(edges[Edge("Entity", "RELATED", "Entity")]),
        "concepts": len(nodes["Concept"]),
    }
    return {name: count for name, count in counts.items() if count}


def _compute_link_rates(manifest: Manifest, tables: GraphTables) -> dict[str, float]:
    """Return the fraction of nodes that have each type of link. A rate is omitted if its source is absent."""
    item_keys, message_keys, edges = tables.nodes["Item"]["key"], tables.nodes["Message"]["key"], tables.edges
    facts = edges[Edge("Entity", "RELATED", "Entity")]
    facts = facts[~facts["target"].str.startswith(f"{manifest.name}:Entity:genre:")]  # genres come from the catalogue
    item_entities = edges[Edge("Item", "SAME_AS", "Entity")]["target"]
    item_mentions = edges[Edge("Message", "MENTIONS", "Item")]
    dialogue_by_message = edges[Edge("Dialogue", "HAS_MESSAGE", "Message")].set_index("target")["source"]
    referenced_items = pd.concat([edges[Edge("User", "INTERACTED", "Item")]["target"], item_mentions["target"]])
    definitions = {  # name -> (required source role, all keys, linked keys)
        "items with facts": ("knowledge", item_entities, pd.concat([facts["source"], facts["target"]])),
        "items with keywords": ("conceptnet", item_keys, edges[Edge("Item", "MENTIONS", "Concept")]["source"]),
        "items with reviews": ("reviews", item_keys, edges[Edge("Review", "REVIEWS", "Item")]["target"]),
        "items used or named": ("items", item_keys, referenced_items),
        "dialogues that name an item": (
            "dialogues",
            dialogue_by_message.drop_duplicates(),
            dialogue_by_message[item_mentions["source"]],
        ),
        "messages that name an item": ("dialogues", message_keys, item_mentions["source"]),
    }
    return {
        name: round(float(all_keys.isin(linked_keys.unique()).mean()), 4)
        for name, (role, all_keys, linked_keys) in definitions.items()
        if len(all_keys) and getattr(manifest, role)
    }

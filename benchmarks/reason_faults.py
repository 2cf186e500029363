"""Classify a recommendation's reasons, and find their faults, from nothing but what a client receives."""

import re

FAULTS = (
    "is its own reason",
    "is from the user's dialogues",
    "shows a raw id or predicate",
    "rests on one user or dialogue",
    "cites a dialogue that did not take place",
    "contradicts its popularity label",
)
# Freebase and Wikidata ids, dotted predicates, IRIs and snake case.
RAW_TEXT_PATTERN = re.compile(r"\b[mg]\.[01]\w|\b[PQp]\d+\b|\b[a-z]{2,}\.[a-z_]{2,}\.[a-z]|://|[a-z]_[a-z]")
_RAW_EDGE_PATTERN = re.compile(r"[\d_.]|[a-z][A-Z]")
_SINGLE_COUNT_PATTERN = re.compile(r"\b(?:by|in) 1 (?:user|dialogue)\b")
_COOCCURRENCE_PATTERN = re.compile(r"chosen by .* who also chose |named together with ")


def classify_reason(text, path):
    """Return the kind of the reason that has `text` and `path`."""
    labels = [node.label for node in path.nodes[1:]]
    if not labels:
        return "no path"
    if _COOCCURRENCE_PATTERN.match(text):
        return "co-occurrence"
    if labels == ["Entity"]:
        return "named entity"
    return {"Popularity": "popularity", "Concept": "word"}.get(labels[0], "shared fact")


def find_faults(item, dialogue_item_ids):
    """Return the `FAULTS` of the recommendation `item`, for a user whose stored dialogues name `dialogue_item_ids`."""
    reasons, is_in_dialogues = item.reasons, item.item_id in dialogue_item_ids
    nodes = [node for path in item.paths for node in path.nodes]
    later_nodes = [node for path in item.paths for node in path.nodes[1:]]
    opposite_labels = ("from the long tail", "less known") if item.is_popular else ("popular",)
    conditions = (
        any(node.item_id == item.item_id for node in later_nodes),
        is_in_dialogues,
        any(map(RAW_TEXT_PATTERN.search, [*reasons, *(node.name for node in nodes)]))
        or any(node.name == node.item_id for node in nodes)
        or any(_RAW_EDGE_PATTERN.search(name) for path in item.paths for name in (*path.edges, path.aspect)),
        any(map(_SINGLE_COUNT_PATTERN.search, reasons)),
        not is_in_dialogues and any("earlier dialogue" in reason for reason in reasons),
        any(reason.partition(":")[0] in opposite_labels for reason in reasons),
    )
    return [fault for fault, is_present in zip(FAULTS, conditions, strict=True) if is_present]

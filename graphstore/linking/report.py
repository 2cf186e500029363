"""Count the items that the knowledge graph has facts about, and give the reason for each other item."""

import logging
from collections import Counter
from collections.abc import Container, Mapping
from pathlib import Path

from graphstore.linking.items import ItemLinks
from graphstore.readers.diagnostics import SourceLocation, get_diagnostics
from graphstore.readers.triples.terms import get_local_name

log = logging.getLogger(__name__)

_MAX_CANDIDATES_PER_NOTE = 5


def report_links(
    links: ItemLinks, entities_with_facts: Container[str], titles: Mapping[str, str], catalogue_path: Path
) -> None:
    """Record and log the link counts, and add a diagnostic note for each item without a fact."""
    result = links.title_result
    unlinked_items = sorted(item for item in titles if links.entity_by_item[item] not in entities_with_facts)
    method_counts = Counter(links.method_by_item.get(item, "id") for item in titles.keys() - unlinked_items)
    ambiguous_count = len(result.ambiguous.keys() & unlinked_items)
    counts = {f"linked by {method}": method_counts[method] for method in ("uri", "id", "title")}
    counts |= {"ambiguous": ambiguous_count, "missed": len(unlinked_items) - ambiguous_count}
    get_diagnostics().counts["items linked"] = method_counts.total()
    get_diagnostics().counts |= {f"items {outcome}": count for outcome, count in counts.items()}
    log.info(
        "Of %s items, %s%s",
        len(titles),
        ", ".join(f"{count} {outcome}" for outcome, count in counts.items() if count),
        f" (titles matched as type {' or '.join(sorted(result.kinds))})" if result.kinds else "",
    )
    for item in sorted(unlinked_items, key=lambda item: item not in result.ambiguous):
        outcome = "ambiguous" if item in result.ambiguous else "missed"
        note = f"{outcome}: the item '{item}', {titles[item]}{_describe_cause(links, item)}"
        SourceLocation(catalogue_path).report_note(note)


def _describe_cause(links: ItemLinks, item: str) -> str:
    if item in links.method_by_item:
        return f"; the knowledge files have no fact about {links.entity_by_item[item]}"
    for description, nodes_by_item in (
        ("the candidates are", links.title_result.ambiguous),
        ("candidates with another year or type are", links.title_result.missed),
    ):
        if nodes := nodes_by_item.get(item):
            return f"; {description} {', '.join(map(get_local_name, nodes[:_MAX_CANDIDATES_PER_NOTE]))}"
    return ""

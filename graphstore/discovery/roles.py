"""Select the files for each source role."""

from collections import defaultdict
from collections.abc import Iterable
from itertools import chain

from graphstore.discovery.file_types import DetectedSource
from graphstore.discovery.given_splits import set_dialogue_splits
from graphstore.discovery.interaction_sources import select_interaction_sources
from graphstore.discovery.item_sources import select_item_sources
from graphstore.discovery.wide_orders import split_wide_orders
from graphstore.filesystem.compression import get_extension


def assign_source_roles(detected_sources: Iterable[DetectedSource]) -> dict[str, list[DetectedSource]]:
    """Return the selected sources by role. Their `columns` and `options` are updated in place."""
    sources_by_role: dict[str, list[DetectedSource]] = defaultdict(list)
    for source in chain.from_iterable(map(split_wide_orders, detected_sources)):
        sources_by_role[source.role].append(source)
    sources_by_role["interactions"] = interaction_sources = select_interaction_sources(sources_by_role)
    sources_by_role["items"] = item_sources = select_item_sources(
        sources_by_role["items"], interaction_sources, sources_by_role["reviews"]
    )
    # RecBole also drops interactions with unknown items, and a shop's history refers to deleted products.
    is_recbole = bool(item_sources) and get_extension(item_sources[0].path) == "item"
    if is_recbole or any("order_id" in source.columns for source in interaction_sources):
        for source in (*interaction_sources, *sources_by_role["reviews"]):
            if "item_id" in source.columns:
                source.options["unknown_items"] = "skip"
    set_dialogue_splits(sources_by_role["dialogues"])
    return sources_by_role

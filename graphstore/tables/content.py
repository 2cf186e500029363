"""Build the tables that depend neither on the interactions nor on the items' attributes."""

from collections.abc import Collection

import pandas as pd

from graphstore.events.posted_changes import PostedChanges
from graphstore.linking.knowledge import read_knowledge
from graphstore.manifest import Manifest
from graphstore.mentions.linker import MentionLinker
from graphstore.readers.catalogue.items import Catalogue
from graphstore.readers.catalogue.reviews import read_reviews
from graphstore.readers.diagnostics import get_diagnostics
from graphstore.readers.dialogues import read_dialogues
from graphstore.readers.triples.conceptnet import ConceptNet
from graphstore.schema.digests import compute_table_digests
from graphstore.schema.table_cache import CacheEntry
from graphstore.splitting.dialogues import assign_splits
from graphstore.tables.concepts import add_concepts
from graphstore.tables.entities import add_entities
from graphstore.tables.messages import add_dialogues
from graphstore.tables.tables import GraphTables

CONTENT_ROLES = ("dialogues", "reviews", "knowledge", "conceptnet")


def build_content_tables(
    manifest: Manifest, posted: PostedChanges, items: pd.DataFrame, catalogue: Catalogue, core_ids: Collection[str]
) -> CacheEntry:
    """Read the sources of `CONTENT_ROLES`, and return their tables by name, with their digests as the values.

    Two more frames have the `descriptions` of the items that are kept, and the `users` of the dialogues. Under
    `split.core`, the items outside `core_ids` are dropped.
    """
    tables = GraphTables(manifest.name, get_diagnostics())
    dialogues = posted.filter_dialogues(read_dialogues(manifest.iter_sources("dialogues"), catalogue))
    assign_splits(dialogues)
    reviews = read_reviews(manifest.iter_sources("reviews"), catalogue)
    if manifest.split.core and not dialogues:  # with dialogues, all items stay, as a message may mention any of them
        items = items[items.index.isin(core_ids)]
        reviews = reviews[reviews["item_id"].isin(items.index)]

    knowledge = posted.apply_to_knowledge(read_knowledge(manifest, items))
    items = items.assign(description=knowledge.descriptions).reset_index()
    nameable_entities = add_entities(tables, items, knowledge)

    reviews = reviews.assign(id=reviews["item_id"] + ":" + reviews.groupby("item_id").cumcount().astype("str"))
    tables.set_nodes("Review", reviews[["id", "text"]])
    tables.set_edges("Review", "REVIEWS", "Item", reviews[["id", "item_id"]])
    concepts = add_concepts(tables, ConceptNet(manifest), items, reviews, dialogues)

    linker = MentionLinker(catalogue.titles, nameable_entities if dialogues else {}, concepts, catalogue.item_by_alias)
    add_dialogues(tables, dialogues, linker)

    frames = tables.nodes | {str(edge): frame for edge, frame in tables.edges.items()}
    users = pd.DataFrame({"user_id": [dialogue.user for dialogue in dialogues if dialogue.user]}, dtype="str")
    other_frames = {"descriptions": items[["item_id", "description"]], "users": users}
    return CacheEntry(frames | other_frames, compute_table_digests(frames))

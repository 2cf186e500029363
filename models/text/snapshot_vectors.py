"""Fill a snapshot's sentence vectors from the texts in its directory."""

import logging
from dataclasses import replace

import numpy as np

from graphstore.filesystem.format_versions import read_snapshot_header
from graphstore.snapshot import Ragged, Snapshot, archive
from models.text.encoder import TextEncoder
from models.text.passages import (
    MAX_ITEM_TOKENS,
    MAX_MESSAGE_TOKENS,
    MAX_REVIEW_TOKENS,
    MAX_REVIEWS_PER_ITEM,
    format_item,
    format_message,
    format_review,
)
from models.text.vector_cache import encode_with_cache

log = logging.getLogger(__name__)


def has_item_text(snapshot: Snapshot) -> bool:
    """Return whether any item has a title other than its id, a genre, a description or a review."""
    if snapshot.graph.titles != snapshot.graph.item_ids:
        return True
    item_passages, review_passages, _ = _read_item_passages(snapshot)
    return any(item_passages) or any(review_passages)


def add_item_vectors(snapshot: Snapshot, encoder: TextEncoder) -> Snapshot:
    """Return `snapshot` with `item_vectors` and `review_vectors`."""
    if snapshot.directory and read_snapshot_header(snapshot.directory)["format"] == 1:
        log.warning(
            "%s is in format 1, so only its items' titles are encoded. After `tailgraph remove snapshot %s`, "
            "the next export includes descriptions and reviews.",
            snapshot.name,
            snapshot.name,
        )
    item_passages, review_passages, reviews = _read_item_passages(snapshot)
    item_vectors = encode_with_cache(encoder, item_passages, MAX_ITEM_TOKENS, "items")
    vectors = encode_with_cache(encoder, review_passages, MAX_REVIEW_TOKENS, "reviews")
    sums = reviews.matrix(len(vectors)) @ vectors.astype(np.float32)
    review_vectors = (sums / np.linalg.norm(sums, axis=1, keepdims=True).clip(min=1e-6)).astype(np.float16)
    graph = replace(
        snapshot.graph,
        item_vectors=item_vectors if item_vectors.size else np.zeros_like(review_vectors),
        review_vectors=review_vectors if review_vectors.size else np.zeros_like(item_vectors),
    )
    return replace(snapshot, graph=graph)


def add_message_vectors(snapshot: Snapshot, encoder: TextEncoder) -> Snapshot:
    """Return `snapshot` with `message_vectors`."""
    assert snapshot.directory
    passages = [format_message(text) for text in archive.read_message_texts(snapshot.directory)]
    vectors = encode_with_cache(encoder, passages, MAX_MESSAGE_TOKENS, "messages")
    if not vectors.size:
        vectors = np.zeros((len(passages), snapshot.graph.item_vectors.shape[1]), np.float16)
    return replace(snapshot, dialogues=replace(snapshot.dialogues, message_vectors=vectors))


def _read_item_passages(snapshot: Snapshot) -> tuple[list[str], list[str], Ragged]:
    """Return the items' passages, the reviews' passages, and each item's indices into those as `[item_count, *]`."""
    assert snapshot.directory
    graph = snapshot.graph
    texts = archive.read_item_texts(snapshot.directory, graph.items)
    item_passages = list(map(format_item, graph.item_ids, graph.titles, texts.genres, texts.descriptions))
    item_by_review = np.array(texts.item_by_review, np.int64)
    reviews = Ragged.from_pairs(item_by_review, np.arange(len(item_by_review)), graph.items)
    reviews = reviews.truncate_rows(MAX_REVIEWS_PER_ITEM)
    review_passages = [format_review(texts.reviews[review]) for review in reviews.values.tolist()]
    return item_passages, review_passages, Ragged(reviews.offsets, np.arange(len(review_passages)))

"""BLEU-2, token F1 and Dist-n of texts, each of which is a row of token indices."""

import re
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from graphstore.snapshot import IntArray, Ragged
from graphstore.snapshot.types import SLOT_INDEX, SPECIAL_WORDS


def tokenize_vocabulary(vocabulary: Sequence[str]) -> Ragged:
    """Return the token indices of each word, followed by a row that maps the repeat slot to `SLOT_INDEX`.

    Words are split at punctuation, as is conventional for these metrics: `don't` is three tokens.
    """
    index_by_token = {word: index for index, word in enumerate(SPECIAL_WORDS)}
    tokenized_words = [[word] if word in SPECIAL_WORDS else re.findall(r"\w+|[^\w\s]", word) for word in vocabulary]
    rows = ([index_by_token.setdefault(token, len(index_by_token)) for token in tokens] for tokens in tokenized_words)
    return Ragged.from_lists([*rows, [SLOT_INDEX]])


def extract_ngrams(texts: Ragged, n: int) -> Ragged:
    """Return the n-grams of each text as ids. Within one call, equal n-grams get the same id."""
    is_start = texts.positions + n <= texts.lengths[texts.row_indices]
    starts = np.flatnonzero(is_start)
    ngram_ids = np.zeros(len(starts), np.int64)
    for offset in range(n):
        keys = ngram_ids * (texts.values.max(initial=0) + 1) + texts.values[starts + offset]
        ngram_ids = np.unique(keys, return_inverse=True)[1]
    return Ragged(texts.filter_values(is_start).offsets, ngram_ids)


def _count_shared_ngrams(texts: Ragged, n: int, group_size: int, reference_count: int) -> NDArray[np.float64]:
    """Return `[group_count, group_size, reference_count]`: the clipped n-gram matches of each text and reference."""
    ngrams = extract_ngrams(texts, n)
    id_count = ngrams.values.max(initial=0) + 1
    keys = np.sort(ngrams.row_indices * id_count + ngrams.values)
    # With one column per (occurrence index, group, n-gram), the dot product of two rows is their multiset intersection.
    occurrence_indices: IntArray = np.arange(len(keys)) - keys.searchsorted(keys)
    columns = (occurrence_indices * len(texts) + ngrams.row_indices // group_size) * id_count + keys % id_count
    incidence = Ragged(ngrams.offsets, np.unique(columns, return_inverse=True)[1]).matrix(max(len(keys), 1))
    reference_rows = np.flatnonzero(np.arange(len(texts)) % group_size < reference_count)
    intersections = (incidence @ incidence[reference_rows].T).tocoo()
    match_counts = np.zeros((len(texts), reference_count))
    match_counts[intersections.row, intersections.col % reference_count] = intersections.data
    return match_counts.reshape(-1, group_size, reference_count)


def compute_pairwise_overlaps(
    texts: Ragged, group_size: int, reference_count: int
) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
    """Return BLEU-2 and F1 of each of `group_size` consecutive texts, against the first `reference_count` of them.

    Both are `[group_count, group_size, reference_count]`, indexed by group, hypothesis and reference.
    """
    hypothesis_lengths = texts.lengths.reshape(-1, group_size, 1)
    reference_lengths = texts.lengths.reshape(-1, 1, group_size)[..., :reference_count]
    brevity_penalty = np.exp(np.minimum(0, 1 - reference_lengths / hypothesis_lengths.clip(min=1)))
    unigram_matches, bigram_matches = (_count_shared_ngrams(texts, n, group_size, reference_count) for n in (1, 2))
    bleu = brevity_penalty * bigram_matches / (hypothesis_lengths - 1).clip(min=1)
    return bleu, 2 * unigram_matches / (hypothesis_lengths + reference_lengths).clip(min=1)


def compute_reply_metrics(replies: Ragged, references: Ragged) -> dict[str, float]:
    """Return the reply count, mean BLEU-2 and F1 against `references`, and Dist-n: distinct n-grams per reply."""
    interleaved_rows = np.concatenate([2 * replies.row_indices, 2 * references.row_indices + 1])
    pairs = Ragged.from_pairs(interleaved_rows, np.concatenate([replies.values, references.values]), 2 * len(replies))
    bleu, f1 = compute_pairwise_overlaps(pairs, 2, 2)
    diversity = {f"dist{n}": len(np.unique(extract_ngrams(replies, n).values)) / len(replies) for n in (2, 3, 4)}
    return {"replies": len(replies), "bleu2": float(bleu[:, 0, 1].mean()), "f1": float(f1[:, 0, 1].mean())} | diversity

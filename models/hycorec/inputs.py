"""Conversion of contexts to HyCoRec's inputs, which depend on no parameter and are therefore computed once."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from graphstore.snapshot import BoolArray, FloatArray, IntArray, Ragged
from graphstore.snapshot.ragged import HalfArray
from graphstore.snapshot.types import ASSISTANT
from models.dialogues.contexts import Contexts, Histories, Mentions
from models.hycorec.config import HyCoRecConfig
from models.hycorec.structure import ITEM_ASPECT, HyCoRecStructure
from models.layers.hconv import HypergraphBatch
from models.matrices import Matrix, build_weighted_matrix, normalized

MENTION_FEATURE_COUNT = 22  # one-hot age (8), position (6) and occurrence count (3), and five flags
COPY_FEATURE_COUNT = 7  # see `_build_copy_candidates`
WORD_GROUP_COUNT = 4  # the latest message; the message before it; the user's earlier words; the assistant's
MESSAGE_GROUP_COUNT = 3  # the latest message; the message before it; the earlier ones
_SAMPLES_PER_CHUNK = 8192
_MAX_MENTIONED_ITEMS = 32  # per sample; the limit for entities is a quarter of this
_MAX_COPY_CANDIDATES = 192  # per history
_HISTORY_DECAY = 0.97  # per item
_WORD_DECAY = 0.9  # per message
_MESSAGE_DECAY = 0.75


@dataclass(frozen=True)
class RaggedFeatures:
    """Variable-length lists of indices, with a feature vector for each index."""

    indices: Ragged
    features: NDArray[Any]  # [len(indices.values), feature_count]

    def filter_values(self, mask: BoolArray) -> Self:
        """Return the entries where `mask`, which is aligned with `indices.values`, is True."""
        return type(self)(self.indices.filter_values(mask), self.features[mask])


@dataclass(frozen=True)
class HyCoRecInputs:
    """The precomputed inputs of a set of samples. Samples that share a history share its rows in `aspects`."""

    speaker: IntArray  # [sample_count]
    # By sample: the embedding rows of the mentioned items and entities. One further feature marks each distinct item.
    mentions: RaggedFeatures
    words: Matrix  # [sample_count * WORD_GROUP_COUNT, word_count]
    keywords: Matrix | None  # [sample_count, word_count]
    messages: HalfArray | None  # [sample_count, MESSAGE_GROUP_COUNT * text_dim]: sums of sentence vectors
    reviewed_items: Ragged | None  # by sample
    copy_candidates: RaggedFeatures | None  # by sample: the items of its history
    history_by_sample: IntArray  # [sample_count]
    aspects: dict[str, Matrix]  # by kind, [history_count * rows_per_history, item_count]: weights of hyperedge means
    rows_per_history: int
    history_weights: FloatArray  # [sample_count, history_row_count]: the node or word count behind each row of P_h


def build_inputs(contexts: Contexts, structure: HyCoRecStructure, config: HyCoRecConfig) -> HyCoRecInputs:
    """Build the inputs of `contexts` in chunks, because the hypergraphs need several times the result's memory."""
    if len(contexts) <= _SAMPLES_PER_CHUNK:
        return _build_chunk(contexts, structure, config)
    sample_chunks = np.array_split(np.arange(len(contexts)), len(contexts) // _SAMPLES_PER_CHUNK + 1)
    chunks = [_build_chunk(contexts.take_rows(samples), structure, config) for samples in sample_chunks]
    history_offsets = np.cumsum([0, *(chunk.history_by_sample.max() + 1 for chunk in chunks[:-1])])
    for chunk, offset in zip(chunks, history_offsets, strict=True):
        chunk.history_by_sample[:] += offset
    inputs: HyCoRecInputs = _concatenate_chunks(chunks)
    return inputs


def _concatenate_chunks(chunks: list[Any]) -> Any:
    """Concatenate `chunks` along their rows, recursing into fields. A scalar or None comes from the first chunk."""
    match first_chunk := chunks[0]:
        case Ragged():
            return Ragged.concatenate(chunks)
        case HyCoRecInputs() | RaggedFeatures():
            return type(first_chunk)(**_concatenate_chunks([vars(chunk) for chunk in chunks]))
        case dict():  # `pop` frees each field, so that at most one field is in memory twice
            return {key: _concatenate_chunks([chunk.pop(key) for chunk in chunks]) for key in list(first_chunk)}
        case np.ndarray():
            return np.concatenate(chunks)
    return Matrix(sparse.vstack(chunks)) if isinstance(first_chunk, Matrix) else first_chunk


def _build_chunk(contexts: Contexts, structure: HyCoRecStructure, config: HyCoRecConfig) -> HyCoRecInputs:
    histories = contexts.histories
    recent_items = histories.items.truncate_rows(config.history_items)
    rows_per_history = config.history_items if config.pooling == "attention" else 1
    aspects = {}
    history_weights: list[IntArray] = [np.zeros((len(contexts), 0), np.int64)]
    row_mask = np.arange(rows_per_history) < recent_items.lengths[:, None]
    for kind in structure.hyperedge_kinds:
        aspects[kind], node_counts = _build_aspect(kind, histories, recent_items, structure, config)
        history_weights.append((row_mask * node_counts[:, None])[histories.of_sample])
    reviewed_items = None
    if config.review_items:
        reviewed_items = _select_reviewed_items(contexts, recent_items, structure, config)
        history_weights.append(reviewed_items.lengths[:, None] * config.review_words)
    mentions, copy_candidates = _build_mention_features(contexts, structure), None
    if config.history_copy:
        copy_candidates = _build_copy_candidates(contexts, structure.item_count)
        if config.repeats:  # a mentioned item gets the repeat score instead
            mentioned_keys = _encode_entries(mentions.indices, structure.row_count)
            is_mentioned = np.isin(_encode_entries(copy_candidates.indices, structure.row_count), mentioned_keys)
            copy_candidates = copy_candidates.filter_values(~is_mentioned)
    return HyCoRecInputs(
        speaker=contexts.speaker,
        mentions=mentions,
        words=_build_word_weights(contexts.words, structure.row_count - structure.entity_count),
        keywords=_build_keyword_weights(contexts.keywords, structure, config.hconv_layers),
        messages=_sum_message_groups(contexts) if structure.text_vectors.numel() else None,
        reviewed_items=reviewed_items,
        copy_candidates=copy_candidates,
        history_by_sample=histories.of_sample,
        aspects=aspects,
        rows_per_history=rows_per_history,
        history_weights=np.hstack(history_weights).astype(np.float32),
    )


def _encode_entries(lists: Ragged, column_count: int) -> IntArray:
    """Return one integer per value of `lists`, which identifies its row and the value."""
    return lists.row_indices * column_count + lists.values


def _build_aspect(
    kind: str, histories: Histories, recent_items: Ragged, structure: HyCoRecStructure, config: HyCoRecConfig
) -> tuple[Matrix, IntArray]:
    """Return the matrix `HyCoRecInputs.aspects[kind]` and the node count of each history's hypergraph."""
    if kind == ITEM_ASPECT:
        hyperedges = histories.hyperedges
        keys = histories.dialogues.row_indices[hyperedges.row_indices] * structure.item_count + hyperedges.values
        recent_keys = recent_items.row_indices * structure.item_count + recent_items.values
        hyperedges = hyperedges.filter_values(np.isin(keys, recent_keys))
        hypergraphs = HypergraphBatch(histories.dialogues, hyperedges, structure.item_count)
    else:
        hypergraphs = HypergraphBatch(recent_items, structure.item_hyperedges[kind], structure.row_count)

    indices = np.arange(len(recent_items.values))
    if config.pooling == "mean":
        readout = hypergraphs.build_mean_readout()
    elif config.pooling == "attention":  # one row per item, padded to `history_items` rows per history
        rows = recent_items.row_indices * config.history_items + recent_items.positions
        padded_rows = Ragged.from_pairs(rows, indices, len(recent_items) * config.history_items)
        readout = padded_rows.matrix(len(indices)) @ hypergraphs.build_node_readout(recent_items)
    else:
        recency_weights = build_weighted_matrix(
            Ragged(recent_items.offsets, indices), _HISTORY_DECAY**recent_items.positions, len(indices)
        )
        readout = normalized(recency_weights) @ hypergraphs.build_node_readout(recent_items)
    weights = hypergraphs.propagate_readout(readout, config.hconv_layers)
    if kind == ITEM_ASPECT:  # these hyperedges are specific to one history, so their means become weights on items
        weights = weights @ normalized(hyperedges.matrix(structure.item_count))
    return weights, hypergraphs.node_counts


def _build_mention_features(contexts: Contexts, structure: HyCoRecStructure) -> RaggedFeatures:
    """Return the embedding rows and features of each sample's latest items, followed by its latest entities."""
    items = contexts.items.truncate_rows(_MAX_MENTIONED_ITEMS)
    entities = contexts.entities.filter_values(
        structure.first_row_by_node[contexts.entities.what.values] >= 0
    ).truncate_rows(_MAX_MENTIONED_ITEMS // 4)
    features = []
    for mentions, is_item in ((items, True), (entities, False)):
        nodes = mentions.what
        flags = [
            mentions.role == ASSISTANT,
            mentions.polarity < 0,
            np.full(len(mentions.age), is_item),
            mentions.role == contexts.speaker[nodes.row_indices],
            nodes.positions == nodes.lengths[nodes.row_indices] - 1,  # the oldest in its list
        ]
        age_buckets = np.digitize(mentions.age, [1, 2, 3, 4, 6, 9, 14])
        one_hot_features = [
            np.eye(width, dtype=bool)[values.clip(max=width - 1)]
            for width, values in ((8, age_buckets), (6, nodes.positions), (3, mentions.times - 1))
        ]
        features.append(np.column_stack([*one_hot_features, *flags]))
    samples = np.concatenate([items.what.row_indices, entities.what.row_indices])
    order = Ragged.from_pairs(samples, np.arange(len(samples)), len(contexts))
    rows = structure.first_row_by_node[np.concatenate([items.what.values, entities.what.values])]
    rows_by_sample = Ragged(order.offsets, rows[order.values])
    # An entity may share its row with an item. The last occurrence of the row stands for that item.
    is_last = np.zeros(len(rows), bool)
    is_last[::-1][np.unique(_encode_entries(rows_by_sample, structure.row_count)[::-1], return_index=True)[1]] = True
    is_distinct_item = is_last & (rows_by_sample.values < structure.item_count)
    return RaggedFeatures(rows_by_sample, np.column_stack([np.concatenate(features)[order.values], is_distinct_item]))


def _build_word_weights(words: Mentions, word_count: int) -> Matrix:
    """Return one bag of words per sample and word group, `[sample_count * WORD_GROUP_COUNT, word_count]`."""
    rows = words.what.row_indices * WORD_GROUP_COUNT + np.where(words.age < 2, words.age, 2 + words.role)
    weights = (_WORD_DECAY ** (words.age - 2).clip(min=0)).astype(np.float32)
    weights /= np.sqrt(np.bincount(rows, weights))[rows]
    return Matrix((weights, (rows, words.what.values)), (len(words.what) * WORD_GROUP_COUNT, word_count))


def _sum_message_groups(contexts: Contexts) -> HalfArray:
    """Return the sum of each group's sentence vectors, `[sample_count, MESSAGE_GROUP_COUNT * text_dim]`."""
    age = contexts.messages.age
    group_weights = age == 0, age == 1, (age > 1) * _MESSAGE_DECAY ** (age - 2.0) / 2
    return np.hstack([contexts.sum_message_vectors(weights) for weights in group_weights], dtype=np.float16)


def _build_keyword_weights(keywords: Mentions, structure: HyCoRecStructure, layer_count: int) -> Matrix | None:
    """Return the readout of each dialogue's word hypergraph at its latest keywords, `[sample_count, word_count]`."""
    if structure.keyword_hyperedges is None:
        return None
    nodes = keywords.what.values
    keywords = keywords.filter_values(
        (structure.keyword_hyperedges.lengths[nodes] > 0) & (structure.first_row_by_node[nodes] >= 0)
    ).truncate_rows(8)
    concepts = keywords.what
    hypergraphs = HypergraphBatch(concepts, structure.keyword_hyperedges, structure.row_count)
    indices = Ragged(concepts.offsets, np.arange(len(concepts.values)))
    recency_weights = normalized(build_weighted_matrix(indices, _WORD_DECAY**keywords.age, len(concepts.values)))
    concept_rows = Ragged(concepts.offsets, structure.first_row_by_node[concepts.values])
    readout = recency_weights @ hypergraphs.build_node_readout(concept_rows)
    return Matrix(hypergraphs.propagate_readout(readout, layer_count) @ structure.keyword_means)


def _select_reviewed_items(
    contexts: Contexts, recent_items: Ragged, structure: HyCoRecStructure, config: HyCoRecConfig
) -> Ragged:
    """Return each sample's latest history items that have reviews. With gated pooling, mentioned items come first."""
    sources = [recent_items.take_rows(contexts.histories.of_sample)]
    if config.pooling == "gated":
        sources.insert(0, contexts.items.what)
    samples = np.concatenate([source.row_indices for source in sources])
    items = np.concatenate([source.values for source in sources])
    has_reviews = structure.review_words[items, 0] >= 0
    return Ragged.from_pairs(samples[has_reviews], items[has_reviews], len(contexts)).truncate_rows(config.review_items)


def _build_copy_candidates(contexts: Contexts, item_count: int) -> RaggedFeatures:
    """Return the items of each sample's history, with log-scaled features that predict another mention.

    The features are the item's dialogue count and its count of assistant suggestions, both plain and decayed by age;
    whether it is in the latest dialogue; the history's length; and the overlap of its dialogues with the current one.
    """
    histories = contexts.histories
    hyperedges, dialogues = histories.hyperedges, histories.dialogues
    history_indices, age = dialogues.row_indices[hyperedges.row_indices], dialogues.positions[hyperedges.row_indices]
    items = histories.items.truncate_rows(_MAX_COPY_CANDIDATES)
    # A key stands for a distinct (history, item) pair.
    keys, key_indices = np.unique(history_indices * item_count + hyperedges.values, return_inverse=True)
    counts: list[NDArray[Any]] = [
        np.ones(len(age)),
        histories.suggested,
        0.8**age,
        0.8**age * histories.suggested,
        age == 0,
    ]
    features_by_key = np.column_stack(
        [
            *(np.log1p(np.bincount(key_indices, count, len(keys))) for count in counts),
            np.log1p(dialogues.lengths[keys // item_count]) / 2,
            np.zeros(len(keys)),
        ]
    ).astype(np.float32)
    candidates = Ragged(items.offsets, keys.searchsorted(_encode_entries(items, item_count)))
    candidates = candidates.take_rows(histories.of_sample)
    features = features_by_key[candidates.values]

    # An earlier dialogue that shares items with the current one predicts its other items.
    mentioned = contexts.items.what
    mentioned_keys = histories.of_sample[mentioned.row_indices] * item_count + mentioned.values
    related_keys = (
        Ragged(mentioned.offsets, keys.searchsorted(mentioned_keys))
        .filter_values(np.isin(mentioned_keys, keys))
        .expand_values(Ragged.from_pairs(key_indices, hyperedges.row_indices, len(keys)))
        .expand_values(Ragged(hyperedges.offsets, key_indices))
    )
    related, entries = np.sort(_encode_entries(related_keys, len(keys))), _encode_entries(candidates, len(keys))
    features[:, -1] = np.log1p(related.searchsorted(entries, "right") - related.searchsorted(entries))
    return RaggedFeatures(Ragged(candidates.offsets, keys[candidates.values] % item_count), features)

"""The copies of a batch of dialogue contexts that each lack one input."""

from collections.abc import Iterable, Iterator, Sequence
from enum import IntEnum
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from graphstore.snapshot import BoolArray, Ragged
from graphstore.snapshot.types import USER
from models.dialogues.contexts import Contexts, Histories, Mentions

_MAX_ABLATED_ITEMS = 3
_MAX_ABLATED_ENTITIES = 2
_MAX_HISTORY_SOURCES = 48


class InputKind(IntEnum):
    """The kind of input that an ablation removes."""

    ITEM, ENTITY, WORDS, HISTORY = range(4)


class Ablation(NamedTuple):
    """A sample's context with one input removed."""

    sample: int
    removed_input: InputKind
    sources: tuple[int, ...]  # the removed nodes or words that a reason may cite
    source_weights: tuple[float, ...] = ()


def iter_ablations(contexts: Contexts, samples: Iterable[int], item_count: int) -> Iterator[Ablation]:
    """Yield the ablations of `samples`: each of the latest items and entities, all words together, and the history."""
    items, entities, words = contexts.items, contexts.entities, contexts.words
    # A reason says that the user named an entity or a word, so those of the assistant are not cited.
    liked_items = _list_values(items, items.polarity > 0)
    named_entities = _list_values(entities, (entities.polarity > 0) & (entities.role == USER))
    user_words = _list_values(words, words.role == USER)
    history_weights = contexts.histories.compute_recency_weights(item_count)
    for sample in samples:
        yield from (Ablation(sample, InputKind.ITEM, (item,)) for item in liked_items[sample][:_MAX_ABLATED_ITEMS])
        for node in named_entities[sample][:_MAX_ABLATED_ENTITIES]:
            yield Ablation(sample, InputKind.ENTITY, (node,))
        if user_words[sample]:
            yield Ablation(sample, InputKind.WORDS, (*user_words[sample],))
        history = contexts.histories.of_sample[sample]
        start, end = history_weights.indptr[history : history + 2].tolist()
        if start < end:
            entries = start + np.argsort(-history_weights.data[start:end], kind="stable")[:_MAX_HISTORY_SOURCES]
            sources, weights = history_weights.indices[entries].tolist(), history_weights.data[entries].tolist()
            yield Ablation(sample, InputKind.HISTORY, (*sources,), (*weights,))


def _list_values(mentions: Mentions, mask: BoolArray) -> list[list[int]]:
    """Return each sample's values where `mask`, which is aligned with `mentions.what.values`, is True."""
    rows = mentions.what.filter_values(mask)
    values = rows.values.tolist()
    return [values[start:end] for start, end in pairwise(rows.offsets.tolist())]


def build_ablated_contexts(contexts: Contexts, ablations: Sequence[Ablation]) -> Contexts:
    """Return a batch with one sample per ablation."""
    samples, removed_inputs = np.array([ablation[:2] for ablation in ablations]).T
    removed_nodes = np.array([ablation.sources[0] for ablation in ablations])

    def ablate_mentions(mentions: Mentions, input_kind: InputKind) -> Mentions:
        mentions = mentions.take_rows(samples)
        rows = mentions.what.row_indices
        is_removed: BoolArray = removed_inputs[rows] == input_kind
        if input_kind != InputKind.WORDS:
            is_removed &= mentions.what.values == removed_nodes[rows]
        return mentions.filter_values(~is_removed)

    # Append an empty history, for the ablations that remove theirs.
    histories = contexts.histories
    dialogues = histories.dialogues
    padded_dialogues = Ragged(np.append(dialogues.offsets, dialogues.offsets[-1]), dialogues.values)
    history_by_sample = np.where(removed_inputs == InputKind.HISTORY, len(dialogues), histories.of_sample[samples])
    return Contexts(
        contexts.speaker[samples],
        contexts.turn[samples],
        ablate_mentions(contexts.items, InputKind.ITEM),
        ablate_mentions(contexts.entities, InputKind.ENTITY),
        ablate_mentions(contexts.keywords, InputKind.WORDS),
        ablate_mentions(contexts.words, InputKind.WORDS),
        Histories(history_by_sample, padded_dialogues, histories.hyperedges, histories.suggested),
        ablate_mentions(contexts.messages, InputKind.WORDS),
        contexts.message_vectors,
    )

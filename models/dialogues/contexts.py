"""The only inputs that a score may depend on: a dialogue's earlier messages and its user's earlier dialogues."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from graphstore.snapshot import FloatArray, IntArray, Ragged
from graphstore.snapshot.ragged import HalfArray, concatenate_ranges
from models.matrices import Matrix, build_weighted_matrix


@dataclass(frozen=True)
class Mentions:
    """The nodes, words or messages of each sample's dialogue. The arrays are aligned with `what.values`."""

    what: Ragged  # one row per sample: node, vocabulary or message indices, latest first
    age: IntArray  # in messages; 0 is the latest message
    role: IntArray  # USER or ASSISTANT
    polarity: IntArray  # negative for a rejection
    times: IntArray  # occurrence count; 1 until `deduplicate_values` merges the occurrences

    def filter_values(self, mask: NDArray[np.bool_]) -> Self:
        """Return the mentions where `mask`, which is aligned with `what.values`, is True."""
        return type(self)(
            self.what.filter_values(mask), self.age[mask], self.role[mask], self.polarity[mask], self.times[mask]
        )

    def take_rows(self, samples: IntArray) -> Self:
        """Return the mentions of `samples`, in that order."""
        rows = self.what.take_rows(samples)
        indices = concatenate_ranges(self.what.offsets[samples], rows.lengths)
        return type(self)(rows, self.age[indices], self.role[indices], self.polarity[indices], self.times[indices])

    def truncate_rows(self, max_length: int) -> Self:
        """Return the latest `max_length` mentions of each sample."""
        return self.filter_values(self.what.positions < max_length)

    def compute_position_weights(self, decay: float) -> FloatArray:
        """Return a weight per mention: 1 for a sample's latest, and `decay` times its successor's for each other."""
        return np.power(decay, self.what.positions, dtype=np.float32)

    def deduplicate_values(self) -> Self:
        """Return the latest occurrence of each value in each sample, with its occurrence count in `times`."""
        keys = self.what.row_indices * (self.what.values.max(initial=0) + 1) + self.what.values
        _, latest_indices, counts = np.unique(keys, return_index=True, return_counts=True)
        occurrences = np.zeros_like(self.times)
        occurrences[latest_indices] = counts
        return type(self)(self.what, self.age, self.role, self.polarity, occurrences).filter_values(occurrences > 0)


@dataclass(frozen=True)
class Histories:
    """The user's earlier dialogues, for each sample. The samples of one dialogue share one history."""

    of_sample: IntArray  # [sample_count]: the index of each sample's history
    dialogues: Ragged  # one row per history: rows of `hyperedges`, latest first
    hyperedges: Ragged  # the items of each of those dialogues
    suggested: IntArray  # aligned with hyperedges.values: 1 where the assistant mentioned the item first

    @cached_property
    def items(self) -> Ragged:
        """Return the distinct items of each history, latest dialogue first."""
        return self.dialogues.expand_values(self.hyperedges).deduplicate_values()

    def compute_recency_weights(self, item_count: int) -> Matrix:
        """Return weights that decay with a dialogue's age, `[history_count, item_count]`. Non-empty rows sum to 1."""
        dialogues, items = self.dialogues, self.dialogues.expand_values(self.hyperedges)
        weights, rows = (0.9**dialogues.positions).repeat(self.hyperedges.lengths[dialogues.values]), items.row_indices
        matrix = build_weighted_matrix(items, weights / np.bincount(rows, weights)[rows], item_count)
        matrix.sum_duplicates()
        return matrix

    @classmethod
    def from_hyperedges(cls, of_sample: IntArray, dialogues: Ragged, hyperedges: Ragged, suggested: IntArray) -> Self:
        """Build histories by copying the rows that `dialogues` lists from the larger table `hyperedges`."""
        renumbered_dialogues = Ragged(dialogues.offsets, np.arange(len(dialogues.values)))
        suggested_flags = Ragged(hyperedges.offsets, suggested).take_rows(dialogues.values).values
        return cls(of_sample, renumbered_dialogues, hyperedges.take_rows(dialogues.values), suggested_flags)

    def take_rows(self, samples: IntArray) -> Self:
        """Return only the histories that `samples` use, renumbered."""
        used_histories, history_by_sample = np.unique(self.of_sample[samples], return_inverse=True)
        return self.from_hyperedges(
            history_by_sample, self.dialogues.take_rows(used_histories), self.hyperedges, self.suggested
        )


@dataclass(frozen=True)
class Contexts:
    """A batch of dialogue contexts, with one sample per message to predict."""

    speaker: IntArray  # [sample_count]: the role that writes the message
    turn: IntArray  # [sample_count]: the number of earlier messages in the dialogue
    items: Mentions  # every distinct item, whereas the next three hold only recent mentions
    entities: Mentions
    keywords: Mentions
    words: Mentions
    histories: Histories
    messages: Mentions  # the latest messages that have a sentence vector, as rows of `message_vectors`
    message_vectors: HalfArray  # [message_count, text_dim], shared by all batches; empty without a text encoder

    def __len__(self) -> int:
        return len(self.speaker)

    def take_rows(self, samples: IntArray) -> Self:
        """Return the contexts of `samples`, in that order."""
        return replace(
            self,
            speaker=self.speaker[samples],
            turn=self.turn[samples],
            items=self.items.take_rows(samples),
            entities=self.entities.take_rows(samples),
            keywords=self.keywords.take_rows(samples),
            words=self.words.take_rows(samples),
            histories=self.histories.take_rows(samples),
            messages=self.messages.take_rows(samples),
        )

    def is_new(self, items: Ragged) -> NDArray[np.bool_]:
        """Return whether each of `items.values` is still unmentioned in its dialogue. `items` has a row per sample."""
        mentioned, sample_count = self.items.what, len(self)
        return ~np.isin(
            items.values * sample_count + items.row_indices, mentioned.values * sample_count + mentioned.row_indices
        )

    def named_items(self, items: int, decay: float) -> Matrix:
        """Return the mentioned items as a `[sample_count, items]` matrix, where `items` is the item count.

        The latest item has weight 1, and each earlier one has `decay` times the weight of its successor.
        """
        return build_weighted_matrix(self.items.what, self.items.compute_position_weights(decay), items)

    def sum_message_vectors(self, weights: NDArray[Any]) -> FloatArray:
        """Return each sample's sum of message vectors, `[sample_count, text_dim]`. `weights` has one per message."""
        rows, indices = np.unique(self.messages.what.values, return_inverse=True)
        matrix = build_weighted_matrix(Ragged(self.messages.what.offsets, indices), weights, len(rows))
        return np.asarray(matrix @ self.message_vectors[rows].astype(np.float32))

    def build_profile_matrix(self, item_count: int) -> Matrix:
        """Return the binary `[sample_count, item_count]` matrix of the mentioned items.

        A sample without mentioned items gets the items of its history, if it has any.
        """
        mentioned, history_items = self.items.what, self.histories.items.take_rows(self.histories.of_sample)
        fallback_items = history_items.filter_values((mentioned.lengths == 0).repeat(history_items.lengths))
        rows = np.concatenate([mentioned.row_indices, fallback_items.row_indices])
        items = np.concatenate([mentioned.values, fallback_items.values])
        return Ragged.from_pairs(rows, items, len(self)).matrix(item_count)

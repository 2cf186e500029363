"""The samples and contexts of stored dialogues, for training and evaluation."""

from typing import Any

import numpy as np

from graphstore.snapshot import Dialogues, Graph, IntArray, Interactions, Ragged
from graphstore.snapshot.ragged import concatenate_ranges
from graphstore.snapshot.types import ASSISTANT
from models.dialogues.contexts import Contexts, Histories
from models.dialogues.item_dialogues import add_interactions
from models.dialogues.message_index import MessageIndex

MAX_HISTORY_DIALOGUES = 64


def mark_suggested_items(dialogues: Dialogues, item_count: int) -> IntArray:
    """Return 1 for each of `dialogues.hyperedge.values` that the assistant mentioned before the user did, else 0."""
    items = dialogues.mentions.filter_values(dialogues.mentions.values < item_count)
    messages = items.row_indices
    # A key encodes a (dialogue, item) pair.
    keys, first_indices = np.unique(
        dialogues.dialogue_by_message[messages] * item_count + items.values, return_index=True
    )
    member_keys = dialogues.hyperedge.row_indices * item_count + dialogues.hyperedge.values
    return np.isin(member_keys, keys[dialogues.role[messages[first_indices]] == ASSISTANT]).astype(np.int64)


class Corpus:
    """An index over dialogues that selects samples and builds their contexts. A sample is a message index.

    If `interactions` is passed, the index also covers the dialogues that `add_interactions` makes of them.
    """

    def __init__(self, graph: Graph, dialogues: Dialogues, interactions: Interactions | None = None) -> None:
        self.written_message_count = len(dialogues.role)  # any later messages stand for interactions
        dialogues = add_interactions(dialogues, interactions, graph.items) if interactions else dialogues
        self.graph, self.dialogues = graph, dialogues
        self._message_index = MessageIndex(graph, dialogues)
        self.dialogue_by_message = self._message_index.dialogue_by_message
        # The distinct items of each message.
        self.targets = dialogues.mentions.filter_values(dialogues.mentions.values < graph.items).deduplicate_values()

        # Sorted by user, each dialogue directly follows its user's earlier dialogues.
        self._sorted_dialogues = np.argsort(dialogues.user, kind="stable")
        self._sorted_positions = np.argsort(self._sorted_dialogues)
        first_positions = dialogues.user[self._sorted_dialogues].searchsorted(dialogues.user)
        self._history_lengths = self._sorted_positions - first_positions
        self._history_lengths[dialogues.user < 0] = 0

        # A key encodes a (dialogue, item) pair.
        keys = np.unique(self.dialogue_by_message[self.targets.row_indices] * graph.items + self.targets.values)
        self.baskets = Ragged.from_pairs(keys // graph.items, keys % graph.items, len(dialogues.ids))
        self._suggested = mark_suggested_items(dialogues, graph.items)

    def _select_responses(self, splits: tuple[int, ...], *, assistant_only: bool) -> IntArray:
        mask = np.isin(self.dialogues.split[self.dialogue_by_message], splits)
        mask &= np.arange(len(mask)) > self.dialogues.starts[self.dialogue_by_message]
        return np.flatnonzero(mask & (self.dialogues.role == ASSISTANT) if assistant_only else mask)

    def select_messages(self, *splits: int, assistant_only: bool = True) -> IntArray:
        """Return the indices of the written messages in `splits`, except the first message of each dialogue."""
        messages = self._select_responses(splits, assistant_only=assistant_only)
        return messages[messages < self.written_message_count]

    def select_samples(self, *splits: int, assistant_only: bool = True) -> IntArray:
        """Return the messages in `splits` that mention an item, except the first message of each dialogue."""
        messages = self._select_responses(splits, assistant_only=assistant_only)
        return messages[self.targets.lengths[messages] > 0]

    def select_baskets(self, *splits: int, written_only: bool = False) -> Ragged:
        """Return the distinct items of each dialogue in `splits`. `written_only` omits those of the interactions."""
        dialogues = self.dialogues
        mask = np.isin(dialogues.split, splits)
        if written_only:
            mask &= dialogues.starts[:-1] < self.written_message_count
        return self.baskets.take_rows(np.flatnonzero(mask))

    def compute_popularity(self, *splits: int) -> IntArray:
        """Return the number of dialogues in `splits` that mention each item, `[item_count]`."""
        return np.bincount(self.select_baskets(*splits).values, minlength=self.graph.items)

    def get_message_keys(self, messages: IntArray) -> list[dict[str, Any]]:
        """Return the dialogue id and turn that identify each of `messages` in a run's files."""
        dialogue_indices = self.dialogue_by_message[messages]
        turns = (messages - self.dialogues.starts[dialogue_indices]).tolist()
        return [
            {"dialogue": self.dialogues.ids[index], "turn": turn}
            for index, turn in zip(dialogue_indices, turns, strict=True)
        ]

    def build_contexts(self, messages: IntArray, *, use_history: bool = True) -> Contexts:
        """Build the context that precedes each of `messages`. Histories are empty unless `use_history` is set."""
        histories = self._build_histories(messages, MAX_HISTORY_DIALOGUES if use_history else 0)
        return self._message_index.build_contexts(messages, histories)

    def _build_histories(self, messages: IntArray, max_dialogue_count: int) -> Histories:
        current_dialogues, history_by_sample = np.unique(self.dialogue_by_message[messages], return_inverse=True)
        lengths = self._history_lengths[current_dialogues].clip(max=max_dialogue_count)
        positions = -concatenate_ranges(1 - self._sorted_positions[current_dialogues], lengths)  # descending
        histories = Ragged.from_lengths(lengths, self._sorted_dialogues[positions])
        # A held-out dialogue must not leak into training through a history, even if it is earlier in time.
        split = self.dialogues.split
        histories = histories.filter_values(split[histories.values] <= split[current_dialogues][histories.row_indices])
        return Histories.from_hyperedges(history_by_sample, histories, self.dialogues.hyperedge, self._suggested)

"""The part of a context that comes from its own dialogue. Stored and live dialogues share this code."""

import numpy as np

from graphstore.snapshot import BoolArray, Dialogues, Graph, IntArray, Ragged
from graphstore.snapshot.ragged import concatenate_ranges
from models.dialogues.contexts import Contexts, Histories, Mentions

MAX_RECENT_WORDS = 96
MAX_RECENT_MESSAGES = 12
_MAX_RECENT_ENTITIES = 24
_MAX_RECENT_KEYWORDS = 16

# The values mentioned in each message; then the message index and the polarity of each value.
_MentionTable = tuple[Ragged, IntArray, IntArray]


class MessageIndex:
    """The items, entities, keywords, words and sentence vector of each message of `dialogues`."""

    def __init__(self, graph: Graph, dialogues: Dialogues) -> None:
        self._dialogues, self.dialogue_by_message = dialogues, dialogues.dialogue_by_message
        nodes = dialogues.mentions.values
        self._items = self._build_mention_table(nodes < graph.items)
        self._entities = self._build_mention_table((nodes >= graph.items) & (nodes < graph.first_concept))
        self._keywords = self._build_mention_table(nodes >= graph.first_concept)
        self._words = dialogues.words, dialogues.words.row_indices, np.ones_like(dialogues.words.values)
        encoded_messages = np.flatnonzero(dialogues.message_vectors.view(np.uint16).any(1))  # faster than on float16
        message_rows = Ragged(encoded_messages.searchsorted(np.arange(len(dialogues.role) + 1)), encoded_messages)
        self._messages = message_rows, encoded_messages, np.ones_like(encoded_messages)

    def _build_mention_table(self, mask: BoolArray) -> _MentionTable:
        mentions = self._dialogues.mentions.filter_values(mask)
        return mentions, mentions.row_indices, self._dialogues.polarity[mask]

    def build_contexts(self, messages: IntArray, histories: Histories) -> Contexts:
        """Build the context that precedes each of `messages`, which are the samples of `histories`."""
        dialogues = self._dialogues
        first_messages = dialogues.starts[self.dialogue_by_message[messages]]

        def collect_mentions(table: _MentionTable, max_count: int) -> Mentions:
            """Return the latest `max_count` mentions before each of `messages` in its dialogue."""
            mentions, message_by_mention, polarity = table
            ends = mentions.offsets[messages]
            lengths = np.minimum(ends - mentions.offsets[first_messages], max_count)
            indices = -concatenate_ranges(1 - ends, lengths)  # descending from `ends - 1`
            source_messages = message_by_mention[indices]
            age = (messages - 1).repeat(lengths) - source_messages
            rows = Ragged.from_lengths(lengths, mentions.values[indices])
            return Mentions(rows, age, dialogues.role[source_messages], polarity[indices], np.ones_like(age))

        return Contexts(
            speaker=dialogues.role[messages],
            turn=messages - first_messages,
            items=collect_mentions(self._items, len(self._items[1])).deduplicate_values(),
            entities=collect_mentions(self._entities, _MAX_RECENT_ENTITIES).deduplicate_values(),
            keywords=collect_mentions(self._keywords, _MAX_RECENT_KEYWORDS).deduplicate_values(),
            words=collect_mentions(self._words, MAX_RECENT_WORDS),
            histories=histories,
            messages=collect_mentions(self._messages, MAX_RECENT_MESSAGES),
            message_vectors=dialogues.message_vectors,
        )

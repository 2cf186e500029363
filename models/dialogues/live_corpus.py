"""Conversion of live conversations to contexts, through the same `MessageIndex` as in training."""

from collections.abc import Iterator, Sequence
from functools import cached_property
from itertools import accumulate, chain
from typing import NamedTuple

import numpy as np

from graphstore.mentions.linker import Mention, MentionLinker
from graphstore.snapshot import Dialogues, Graph, Ragged
from graphstore.snapshot.ragged import HalfArray
from graphstore.snapshot.types import ASSISTANT, TEST, UNKNOWN_INDEX
from graphstore.text.tokens import tokenize_message
from models.dialogues.contexts import Contexts, Histories
from models.dialogues.corpus import MAX_HISTORY_DIALOGUES, mark_suggested_items
from models.dialogues.message_index import MAX_RECENT_MESSAGES, MessageIndex
from models.text.encoder import TextEncoder
from models.text.passages import format_message


class Message(NamedTuple):
    """A message whose item mentions are already linked."""

    text: str
    role: int
    items: Sequence[tuple[int, int, int]] = ()  # item index, start offset and end offset in `text`


class Conversation(NamedTuple):
    """A dialogue in progress."""

    messages: Sequence[Message] = ()
    user: int = -1  # index into the stored dialogues' `user_ids`; -1 for an unknown user
    history: Sequence[int] = ()  # additional items, which count as one earlier dialogue


class ConversationEncoder:
    """A builder of contexts for live conversations, with each user's history taken from `past_dialogues`."""

    def __init__(self, graph: Graph, past_dialogues: Dialogues, text_encoder: TextEncoder | None = None) -> None:
        self._graph, self._text_encoder = graph, text_encoder
        self._past_items = past_dialogues.hyperedge
        self._past_suggested = Ragged(self._past_items.offsets, mark_suggested_items(past_dialogues, graph.items))
        known_user_dialogues = np.flatnonzero(past_dialogues.user >= 0)[::-1]
        # Latest first. The extra, empty last row is for the unknown user, -1.
        self._dialogues_by_user = Ragged.from_pairs(
            past_dialogues.user[known_user_dialogues], known_user_dialogues, len(past_dialogues.user_ids) + 1
        ).truncate_rows(MAX_HISTORY_DIALOGUES)
        self._index_by_word = {word: index for index, word in enumerate(graph.vocabulary)}
        self._entity_names = {str(node): graph.entity_names[node - graph.items] for node in graph.nameable.tolist()}
        self._node_by_concept = {concept: node for node, concept in enumerate(graph.concepts, graph.first_concept)}

    @cached_property
    def _linker(self) -> MentionLinker:
        return MentionLinker({}, self._entity_names, self._node_by_concept)

    def build_contexts(self, conversations: Sequence[Conversation], *, use_history: bool) -> Contexts:
        """Build the context of the assistant's next message in each of `conversations`."""
        dialogues = [[*conversation.messages, Message("", ASSISTANT)] for conversation in conversations]
        messages, count = [message for dialogue in dialogues for message in dialogue], len(dialogues)
        words, nodes, polarity = zip(*self._encode_messages(messages), strict=True)
        table = Dialogues(
            ids=[""] * count,
            user_ids=[],
            user=np.full(count, -1),
            split=np.full(count, TEST),
            hyperedge=Ragged.from_lists([()] * count),
            starts=np.array([0, *accumulate(map(len, dialogues))]),
            role=np.array([message.role for message in messages]),
            words=Ragged.from_lists(words),
            mentions=Ragged.from_lists(nodes),
            polarity=np.fromiter(chain(*polarity), np.int64),
            message_vectors=self._build_message_vectors(dialogues),
        )
        histories = self._build_histories(conversations if use_history else [Conversation()] * count)
        return MessageIndex(self._graph, table).build_contexts(table.starts[1:] - 1, histories)

    def _build_histories(self, conversations: Sequence[Conversation]) -> Histories:
        """Return one history per conversation: its `history` as the latest dialogue, then its user's stored ones."""
        users = np.array([conversation.user for conversation in conversations]) % len(self._dialogues_by_user)
        stored = self._dialogues_by_user.take_rows(users)
        baskets = Ragged.from_lists([conversation.history for conversation in conversations])
        # The rows of both tables are one basket per conversation, then the dialogues of `stored`.
        items = Ragged.concatenate([baskets, self._past_items.take_rows(stored.values)])
        suggested = np.concatenate(
            [np.zeros_like(baskets.values), self._past_suggested.take_rows(stored.values).values]
        )
        basket_rows, samples = baskets.lengths.nonzero()[0], np.arange(len(conversations))
        rows = np.concatenate([basket_rows, np.arange(len(baskets), len(items))])
        dialogues = Ragged.from_pairs(np.concatenate([basket_rows, stored.row_indices]), rows, len(samples))
        return Histories.from_hyperedges(samples, dialogues.truncate_rows(MAX_HISTORY_DIALOGUES), items, suggested)

    def _build_message_vectors(self, dialogues: Sequence[Sequence[Message]]) -> HalfArray:
        """Return one vector per message. Only those that a context can hold are not zero."""
        vectors = np.zeros((sum(map(len, dialogues)), self._graph.item_vectors.shape[1]), np.float16)
        if self._text_encoder:
            passage_by_row, first_row = dict[int, str](), 0
            for dialogue in dialogues:
                passages = enumerate((format_message(message.text) for message in dialogue), first_row)
                passage_by_row.update([(row, passage) for row, passage in passages if passage][-MAX_RECENT_MESSAGES:])
                first_row += len(dialogue)
            encoded = self._text_encoder.encode_messages([*passage_by_row.values()])
            for row, vector in zip(passage_by_row, encoded, strict=True):
                vectors[row] = vector
        return vectors

    def _encode_messages(self, messages: Sequence[Message]) -> Iterator[tuple[list[int], list[int], list[int]]]:
        """Yield the word indices of each message, the nodes that it mentions, and the polarity of each mention."""
        linked_mentions = self._linker.link_messages(
            (text, [Mention("Item", str(item), start, end - start) for item, start, end in items])
            for text, _, items in messages
            if text
        )
        for text, _, items in messages:
            if not text:
                yield [], [item for item, _, _ in items], [1] * len(items)
                continue
            words, mentions = (
                tokenize_message(text, [(start, end - start) for _, start, end in items]),
                next(linked_mentions),
            )
            nodes = [
                self._node_by_concept[mention.id] if mention.label == "Concept" else int(mention.id)
                for mention in mentions
            ]
            word_indices = [self._index_by_word.get(word, UNKNOWN_INDEX) for word in words]
            yield word_indices, nodes, [mention.polarity for mention in mentions]

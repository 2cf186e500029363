"""Adapters that give dialogue models and interaction models one interface for scoring requests."""

from abc import ABC, abstractmethod
from collections.abc import Collection, Sequence
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from graphstore.errors import InputError
from graphstore.snapshot import Dialogues, FloatArray, IntArray, Ragged
from graphstore.snapshot.types import TRAIN, USER
from graphstore.text.english import CATEGORY_NOUNS
from models.chat.state import DialogueState
from models.dialogues.contexts import Contexts
from models.dialogues.live_corpus import Conversation, ConversationEncoder, Message
from models.explanation.baskets import Baskets
from models.explanation.dialogue_attribution import score_dialogues
from models.explanation.interaction_attribution import score_profiles
from models.interfaces.attribution import AttributedScores
from models.ranking.dialogue_ranker import DialogueRanker
from models.ranking.hycorec_ranker import HyCoRecRanker
from models.ranking.interaction_ranker import UserRanker
from models.ranking.ranker import Ranker
from models.ranking.slot_filling import generate_filled_replies, generate_introduction
from models.text.encoder import TextEncoder

_WORD_ASSOCIATION_CACHE_SIZE = 32


class ScoringRequest(NamedTuple):
    """The inputs that one row of scores is computed from."""

    state: DialogueState
    user_index: int  # -1 for an unknown user
    history: list[int]  # item rows, in addition to the user's stored history
    hidden_items: Collection[int] = ()  # removed from the stored history and from `history`
    allow_repeats: bool = False  # whether the user's own items may be recommended


class RankerAdapter(ABC):
    """A wrapper that converts requests to the contexts of one kind of ranker."""

    ranker: Ranker[Any]
    uses_message_text = False

    def __init__(
        self, ranker: Ranker[Any], user_ids: list[str], baskets: list[Baskets], dialogue_hyperedges: Ragged
    ) -> None:
        """`dialogue_hyperedges` has the items of each dialogue that may be shown to a client."""
        self.ranker, interactions = ranker, ranker.interactions
        self.index_by_user_id = {user_id: index for index, user_id in enumerate(user_ids)}
        self._disliked_items = _index_by_user(interactions.disliked, interactions.user_ids, user_ids)
        self._dialogue_items, self._liked_dialogue_items = (
            _index_by_user(items, ranker.dialogues.user_ids, user_ids)
            for items in _group_mentioned_items(ranker.dialogues, ranker.graph.items)
        )
        self._profile_pairs = Ragged.from_lists([[]] * (len(user_ids) + 1))  # indices into `interactions`
        self.baskets, self.dialogue_hyperedges = baskets, dialogue_hyperedges
        self.compute_word_association = lru_cache(_WORD_ASSOCIATION_CACHE_SIZE)(self._compute_word_association)

    def _set_profiles(self, pairs: IntArray) -> None:
        """Make the users' stored histories of those of the `pairs`, indices into `interactions`, that are served."""
        interactions = self.ranker.interactions
        pairs = pairs[np.isin(interactions.split[pairs], interactions.served_splits)]
        pairs_by_user = Ragged.from_pairs(interactions.user[pairs], pairs, len(interactions.user_ids))
        self._profile_pairs = _index_by_user(pairs_by_user, interactions.user_ids, list(self.index_by_user_id))

    def get_profile(self, user_index: int) -> tuple[IntArray, FloatArray]:
        """Return the items and the weights of a user's stored interactions."""
        pairs = self._profile_pairs[user_index % len(self._profile_pairs)]
        return self.ranker.interactions.item[pairs], self.ranker.interactions.weight[pairs]

    def get_disliked_items(self, user_index: int) -> list[int]:
        """Return the items that a user is stored to have disliked, rejected or returned."""
        return [*self._disliked_items[user_index % len(self._disliked_items)].tolist()]

    def get_dialogue_items(self, user_index: int) -> tuple[list[int], list[int]]:
        """Return the items that either side mentions in a user's stored dialogues, and those that the user liked."""
        row = user_index % len(self._dialogue_items)
        return self._dialogue_items[row].tolist(), self._liked_dialogue_items[row].tolist()

    def list_history(self, request: ScoringRequest, *further_items: int) -> list[int]:
        """Return the stored items, the history and `further_items`, except the hidden ones."""
        items = *self.get_profile(request.user_index)[0].tolist(), *request.history, *further_items
        return [item for item in items if item not in request.hidden_items]

    def _compute_word_association(self, word: str) -> Tensor:
        """Return `[item_count]`: how much the message `I like WORD movies` raises each item's score.

        The increase is converted to a z-score, reduced by 0.5 and clamped to [0, 2].
        """
        vocabulary = self.ranker.graph.vocabulary
        category_noun = next((token for token in vocabulary if token in CATEGORY_NOUNS and token.endswith("s")), "")
        states = (
            DialogueState(messages=[Message(f"I like {subject} {category_noun}", USER)]) for subject in (word, "")
        )
        word_scores, base_scores = self.score_requests([ScoringRequest(state, -1, []) for state in states]).scores
        lift = word_scores - base_scores
        return torch.clamp((lift - lift.mean()) / lift.std().clamp(min=1e-6) - 0.5, 0, 2)

    @abstractmethod
    def score_requests(self, requests: Sequence[ScoringRequest]) -> AttributedScores:
        """Return the model's scores, `[request_count, item_count]`."""

    def needs_fallback_model(self, request: ScoringRequest) -> bool:
        """Return whether another model scores any batch that contains `request`."""
        return False

    def generate_introduction(self, request: ScoringRequest, title: str) -> str | None:
        """Return a generated sentence that recommends `title`, or None if no reply model produces one."""
        return None

    def generate_reply(self, scored: AttributedScores, tail: float) -> str:
        """Return the reply model's message for the first request. Raise `InputError` if there is no reply model."""
        raise InputError("This run has no reply model. Use chat, or train hycorec with --set replies=true.")


class _DialogueAdapter(RankerAdapter):
    """The adapter for a model that was trained on dialogues."""

    ranker: DialogueRanker

    def __init__(self, ranker: DialogueRanker, text_encoder: TextEncoder | None) -> None:
        corpus = ranker.corpus
        users = ranker.dialogues.user[np.isin(ranker.dialogues.split, ranker.final_splits)]
        user_indices = np.where(users < 0, -1 - np.arange(len(users)), users)  # each anonymous dialogue has its own
        baskets = [Baskets(corpus.select_baskets(*ranker.final_splits, written_only=True), "dialogue", user_indices)]
        user_ids, interactions = corpus.dialogues.user_ids, ranker.interactions
        super().__init__(ranker, user_ids, baskets, corpus.select_baskets(TRAIN, written_only=True))
        self._encoder = ConversationEncoder(ranker.graph, corpus.dialogues, text_encoder)
        self.uses_message_text = bool(ranker.members)
        if ranker.uses_interactions:
            self._set_profiles(np.argsort(interactions.timestamp, kind="stable"))
        pairs = self._profile_pairs
        self.baskets.append(Baskets(Ragged(pairs.offsets, interactions.item[pairs.values]), "user"))

    def _build_contexts(self, requests: Sequence[ScoringRequest]) -> Contexts:
        conversations = []
        for request in requests:
            # A history alone barely changes a dialogue model's scores. Until the user mentions a liked item, the
            # history is therefore also passed as the mentions of a first message.
            state, mentions = request.state, [(item, 0, 0) for item in self.list_history(request)]
            history_messages = [Message("", USER, mentions)] if mentions and not state.liked_items else []
            # Interactions train the model on such messages alone, whereas few dialogues may have had a history.
            history = [item for item in request.history if item not in request.hidden_items]
            extra_history = [] if history_messages and self.ranker.uses_interactions else history
            conversations.append(Conversation([*history_messages, *state.messages], request.user_index, extra_history))
        return self._encoder.build_contexts(conversations, use_history=self.ranker.plan.config.history)

    def score_requests(self, requests: Sequence[ScoringRequest]) -> AttributedScores:
        contexts = self._build_contexts(requests)
        return score_dialogues(self.ranker, contexts)


class _ReplyModelAdapter(_DialogueAdapter):
    """The adapter for a HyCoRec run that has a reply model."""

    ranker: HyCoRecRanker

    def generate_introduction(self, request: ScoringRequest, title: str) -> str | None:
        return generate_introduction(self.ranker, self._build_contexts([request]), title)

    def generate_reply(self, scored: AttributedScores, tail: float) -> str:
        ranker = self.ranker
        generator = torch.Generator().manual_seed(ranker.plan.seed)
        format_item = ranker.graph.titles.__getitem__
        return generate_filled_replies(ranker, scored.contexts, scored.scores, tail, generator, format_item)[0].text


class _InteractionAdapter(RankerAdapter):
    """The adapter for a model that was trained on interactions."""

    ranker: UserRanker

    def __init__(self, ranker: UserRanker) -> None:
        splits = ranker.interaction_splits
        baskets = [Baskets(splits.get_pairs(*ranker.final_splits).items_by_user, "user")]
        super().__init__(ranker, ranker.interactions.user_ids, baskets, Ragged.from_lists([]))
        self._pairs = splits.get_pairs(*ranker.interactions.served_splits)
        self._set_profiles(np.arange(len(ranker.interactions.user)))
        self._supports_unknown_users = ranker.supports_unknown_users

    def needs_fallback_model(self, request: ScoringRequest) -> bool:
        return request.user_index < 0 and not self._supports_unknown_users

    def score_requests(self, requests: Sequence[ScoringRequest]) -> AttributedScores:
        """Score one profile per request: the user's served items, then the history and the liked items."""
        items = Ragged.from_lists([self.list_history(request, *request.state.liked_items) for request in requests])
        user_indices = np.array([request.user_index for request in requests])
        profiles = self._pairs.build_profiles(user_indices, items.deduplicate_values())
        return score_profiles(self.ranker, profiles)


def _group_mentioned_items(dialogues: Dialogues, item_count: int) -> tuple[Ragged, Ragged]:
    """Return the items in each user's dialogues, and those whose latest mention by the user is no rejection."""
    items, messages = dialogues.mentions.values, dialogues.mentions.row_indices
    users = dialogues.user[dialogues.dialogue_by_message[messages]]
    mentions = pd.DataFrame(
        {"user": users, "item": items, "role": dialogues.role[messages], "sign": dialogues.polarity}
    )
    mentions = mentions[(users >= 0) & (items < item_count)]
    latest = mentions[mentions["role"] == USER].drop_duplicates(["user", "item"], keep="last")
    all_items, liked_items = (
        Ragged.from_pairs(table["user"].to_numpy(), table["item"].to_numpy(), len(dialogues.user_ids))
        for table in (mentions.drop_duplicates(["user", "item"]), latest[latest["sign"] > 0])
    )
    return all_items, liked_items


def _index_by_user(items: Ragged, row_user_ids: list[str], user_ids: list[str]) -> Ragged:
    """Return a row of `items` for each of `user_ids`, then an empty row for the unknown user, -1.

    The rows of `items` belong to `row_user_ids`.
    """
    users = pd.Index(user_ids).get_indexer(pd.Index(row_user_ids))[items.row_indices]
    return Ragged.from_pairs(users[users >= 0], items.values[users >= 0], len(user_ids) + 1)


def make_adapter(ranker: Ranker[Any], text_encoder: TextEncoder | None = None) -> RankerAdapter:
    """Return the adapter for the type of `ranker`. `text_encoder` encodes live messages."""
    if isinstance(ranker, DialogueRanker):
        return (_ReplyModelAdapter if ranker.plan.has_replies else _DialogueAdapter)(ranker, text_encoder)
    assert isinstance(ranker, UserRanker)
    return _InteractionAdapter(ranker)

"""The signals for dialogue contexts."""

from collections.abc import Iterable, Iterator
from functools import cache, partial

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from graphstore.snapshot import Graph, Ragged
from models.baselines.ease import DialogueEASE
from models.config import NetworkConfig
from models.counting import TrainingData
from models.dialogues.content_matcher import ContentMatcher
from models.dialogues.contexts import Contexts, Mentions
from models.dialogues.examples import DialogueExamples
from models.matrices import Matrix, build_weighted_matrix
from models.signals.base import Signals
from models.signals.content_regression import ContentRegression
from models.tensors.columns import Columns
from models.tensors.device import to_device, to_tensor_index
from models.tensors.functions import apply_asinh

_MENTION_DECAY = 0.6  # the weight of a mentioned item relative to the next more recent one
_MESSAGE_DECAY = 0.7
_TEXT_SIGNAL_NAMES = ("similar text", "message text")


class DialogueSignals(Signals[Contexts]):
    """EASE, popularity and content. For an item that the dialogue has mentioned, every signal after two is 0."""

    item_feature_count, context_feature_count = 2, 3

    def __init__(self, graph: Graph, config: NetworkConfig) -> None:
        super().__init__(graph, config, uses_time=config.recency)
        self.get_matcher = cache(partial(ContentMatcher, graph))  # takes a device
        self.content_names = [
            *ContentMatcher.SIGNAL_NAMES,
            *(ContentRegression.SIGNAL_NAMES if config.content else ()),
            *(_TEXT_SIGNAL_NAMES if self.uses_text else ()),
        ]
        self.names = ["network", "already named", "popularity", "EASE", "EASE of history", *self.content_names]
        self.names += self.RECENT_POPULARITY_NAMES if self.uses_time else ()

    def learn(self, data: TrainingData) -> None:
        super().learn(data)
        if self.uses_time:
            assert isinstance(data, DialogueExamples)
            baskets = data.written_baskets  # oldest first
            self.count_recent_events(baskets.values, 1 - (baskets.row_indices + 1) / max(len(baskets), 1))

    def get_excluded_items(self, contexts: Contexts) -> Ragged:
        """Return no item, as a message can repeat one."""
        return contexts.items.what.truncate_rows(0)

    def compute_signals(
        self, logits: Tensor, contexts: Contexts, ease: DialogueEASE, columns: Columns
    ) -> Iterator[Tensor]:
        items, matcher = contexts.items, self.get_matcher(logits.device)
        weights = items.compute_position_weights(_MENTION_DECAY)
        signals = self.compute_item_signals(items, ease)
        history_signal = _compute_ease_signal(contexts.histories.compute_recency_weights(ease.items), ease)
        signals["EASE of history"] = history_signal.index_select(
            0, to_device(contexts.histories.of_sample, ease.device)
        )
        signals |= matcher.match_entities(contexts.entities) | matcher.match_words(contexts.words)
        signals["popularity"] = ease.log_popularity.repeat(len(logits), 1)
        if self.regression:
            *predictions, expected_popularity = self.regression.compute_signals(logits, items.what, weights, columns)
            signals |= zip(ContentRegression.SIGNAL_NAMES, (*predictions, expected_popularity.clone()), strict=True)
        if self.uses_text:
            message_sums = to_device(contexts.sum_message_vectors(_MESSAGE_DECAY**contexts.messages.age), logits.device)
            signals["similar text"] = self.compute_text_similarity(items.what, weights, columns)
            signals["message text"] = columns.multiply_vectors(functional.normalize(message_sums), self.text_vectors)
        if self.uses_time:
            recent_popularity = self.recent_popularity[:, None].repeat(1, len(logits), 1)
            signals |= zip(self.RECENT_POPULARITY_NAMES, recent_popularity, strict=True)
        clear_mentioned_items(signals.values(), items, logits.device)
        yield logits
        yield torch.zeros_like(logits).index_put_(to_tensor_index(items.what, logits.device), logits.new_ones(()))
        yield from (signals[name] for name in self.names[2:])

    def compute_item_signals(self, items: Mentions, ease: DialogueEASE) -> dict[str, Tensor]:
        """Return the EASE and content-matching signals of the mentioned `items`, each `[sample_count, item_count]`."""
        weights = build_weighted_matrix(items.what, items.compute_position_weights(_MENTION_DECAY), ease.items)
        return {"EASE": _compute_ease_signal(weights, ease)} | self.get_matcher(ease.device).match_items(items)

    def compute_features(self, contexts: Contexts, popularity: Tensor) -> tuple[Tensor, Tensor]:
        """Return each item's rarity and whether it is cold, and each context's log counts of messages and items."""
        history_lengths = contexts.histories.items.lengths[contexts.histories.of_sample]
        counts = np.column_stack([contexts.turn, contexts.items.what.lengths, history_lengths])
        item_features = torch.stack([1 / (1 + popularity), popularity == 0], 1)
        return item_features, to_device(counts, popularity.device).float().log1p()


def clear_mentioned_items(signals: Iterable[Tensor], items: Mentions, device: torch.device) -> None:
    """Set each of `signals`, `[sample_count, item_count]`, to 0 at each sample's mentioned `items`, in place."""
    index, zero = to_tensor_index(items.what, device), torch.zeros((), device=device)
    for signal in signals:
        signal.index_put_(index, zero)


def _compute_ease_signal(item_weights: Matrix, ease: DialogueEASE) -> Tensor:
    # An EASE weight times the regularization λ approximates a co-occurrence count. asinh converts that count to the
    # logarithmic scale of a logit.
    return apply_asinh(ease.apply_weights(item_weights).mul_(float(ease.settings[0])))

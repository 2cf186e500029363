"""The signals for user profiles."""

from collections.abc import Iterator
from functools import cached_property

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from graphstore.snapshot import Graph, IntArray, Interactions, Ragged
from models.baselines.neighbours import EASE
from models.config import UserConfig
from models.counting import TrainingData
from models.interactions.splits import Pairs, Profiles, varies_within_users
from models.matrices import get_column_indices
from models.signals.base import Signals
from models.signals.content_regression import ContentRegression
from models.signals.cooccurrence import CosineNeighbours, Transitions
from models.signals.retrieval import RelatedItems, needs_shortlist, retrieve_shortlist
from models.tensors.columns import Columns
from models.tensors.device import to_device, to_tensor_index
from models.tensors.functions import apply_asinh

_LATEST_AGE, _RECENT_AGE = 3, 15  # in items, over which a weight falls by the factor e
_TIME_SIGNAL_NAMES = ("EASE of recent items", "after the latest items", "after recent items")
_PRIOR_PAIRS = 3  # shrinks the mean over an item's pairs towards 0


class ProfileSignals(Signals[Profiles]):
    """EASE, popularity and content, and the order and weights of a profile's items if the data has them."""

    item_feature_count, context_feature_count = 5, 2
    # [item_count, 3]: the means of its users' log profile size, and of its age and its strength in their profiles
    pair_means: Tensor

    def __init__(self, graph: Graph, interactions: Interactions, config: UserConfig) -> None:
        uses_time = config.recency and varies_within_users(interactions, interactions.timestamp)
        super().__init__(graph, config, uses_time=uses_time)
        self._uses_weights = config.weighted and varies_within_users(interactions, interactions.weight)
        self.transitions = Transitions(graph.items) if self.uses_time else None
        self.knn = CosineNeighbours(graph.items) if config.rerank else None
        self._uses_shortlist = config.rerank and needs_shortlist(graph.items)
        if self.knn:
            self.register_buffer("pair_means", torch.zeros(graph.items, 3))
        self.content_names = [
            *(("shared facts", *ContentRegression.SIGNAL_NAMES) if config.content else ()),
            *(("similar text",) if self.uses_text else ()),
        ]
        self.names = ["network", "popularity", "EASE", "EASE, compressed", *self.content_names]
        self.names += ("item kNN",) if self.knn else ()
        self.names += ("EASE of favourites",) if self._uses_weights else ()
        self.names += (*_TIME_SIGNAL_NAMES, *self.RECENT_POPULARITY_NAMES) if self.uses_time else ()

    def learn(self, data: TrainingData) -> None:
        super().learn(data)
        assert isinstance(data, Pairs)
        if self.transitions:
            self.transitions.learn(data)
            self.count_recent_events(data.item, 1 - pd.Series(data.timestamp).rank(pct=True).to_numpy())
        if self.knn:
            self.knn.learn(data)
            profiles = data.get_profiles(np.arange(data.users))
            sizes = profiles.items.lengths[data.user]
            values = (
                np.log(sizes) - np.log(sizes).mean(),
                self.uses_time * ((profiles.ages + 0.5) / sizes - 0.5),
                self._uses_weights * profiles.strengths,
            )
            sums = np.column_stack([np.bincount(data.item, column, data.items) for column in values])
            self.pair_means.copy_(torch.from_numpy(sums / (data.popularity[:, None] + _PRIOR_PAIRS)))

    def get_excluded_items(self, contexts: Profiles) -> Ragged:
        return contexts.items

    def get_item_signals(self, ease: EASE) -> dict[str, Tensor]:
        signals = {"popularity": ease.log_popularity}
        if self.regression:
            signals[ContentRegression.SIGNAL_NAMES[-1]] = self.regression.expected_popularity
        if self.uses_time:
            signals |= zip(self.RECENT_POPULARITY_NAMES, self.recent_popularity, strict=True)
        return signals

    def select_columns(self, logits: Tensor, contexts: Profiles, ease: EASE, is_cold: Tensor | None) -> Columns:
        if not self._uses_shortlist:
            return super().select_columns(logits, contexts, ease, is_cold)
        sources = [RelatedItems(ease.neighbours, ease.weights, np.ones(len(contexts.items.values), np.float32))]
        if self.transitions:
            recency = contexts.compute_recency_weights(_LATEST_AGE)
            sources.append(RelatedItems(self.transitions.neighbours, self.transitions.weights, recency))
        return retrieve_shortlist(logits, contexts.items, sources, is_cold)

    def compute_signals(self, logits: Tensor, contexts: Profiles, ease: EASE, columns: Columns) -> Iterator[Tensor]:
        items, ones = contexts.items, np.ones(len(contexts.items.values), np.float32)
        seen_index = to_tensor_index(columns.locate_items(items), logits.device)
        strengths = [contexts.strengths] if self._uses_weights else []
        recency_weights = map(contexts.compute_recency_weights, (_RECENT_AGE, _LATEST_AGE) if self.transitions else ())
        # [value_count, len(items.values)]. EASE reads all rows but the last, the weights of the latest items.
        values = to_device(np.stack([ones, *strengths, *recency_weights]), logits.device)

        def find_best_new_score(scores: Tensor) -> Tensor:
            return scores.index_put(seen_index, scores.new_zeros(())).amax(1, keepdim=True).clamp_(min=1e-6)

        scores = columns.take_values(logits)
        yield scores.index_put(seen_index, scores.amin(1)[seen_index[0]])
        yield columns.take_values(ease.log_popularity)
        ease_values = values[:-1] if self.transitions else values
        ease_scores = columns.sum_table_rows(ease.neighbours, ease.weights, items, ease_values)
        ease_scale = find_best_new_score(ease_scores[0])
        yield ease_scores[0].div_(ease_scale)
        yield apply_asinh(ease_scores[0] * 10)
        if self.regression:
            yield self._compute_fact_similarity(items, columns).mul_(3).log1p_()
            yield from self.regression.compute_signals(logits, items, ones, columns)
        if self.uses_text:
            yield self.compute_text_similarity(items, ones, columns)
        if self.knn:
            yield self.knn.sum_rows(items, values[:1], columns)[0].mul_(20).log1p_()
        if self._uses_weights:
            yield ease_scores[1].div_(ease_scale).clamp_(-1, 1)
        if self.transitions:
            yield apply_asinh(ease_scores[-1].mul_(5 / find_best_new_score(ease_scores[-1])))
            for scores in reversed(self.transitions.sum_rows(items, values[-2:], columns).unbind()):
                yield scores.mul_(100 / find_best_new_score(scores)).log1p_()
            yield from map(columns.take_values, self.recent_popularity)

    @cached_property
    def _facts_by_item(self) -> Ragged:
        return get_column_indices(self.content.facts)

    def _compute_fact_similarity(self, items: Ragged, columns: Columns) -> Tensor:
        """Return `[sample_count, width]`: the sum of the cosines of each item's facts with those of `items`."""
        facts, weights, device = self._facts_by_item, self.content.facts.data, columns.device
        entries = items.expand_values(Ragged(facts.offsets, self._fact_entries))
        # Only the batch's facts get a column, as a catalogue can have many more facts than items.
        slots = np.zeros(self.content.facts.shape[1], np.int64)
        batch_facts, indices = np.unique(facts.values[entries.values], return_inverse=True)
        slots[batch_facts] = np.arange(1, len(batch_facts) + 1)
        sums = torch.zeros(len(items), len(batch_facts) + 1, device=device)
        cells = to_device(entries.row_indices * sums.shape[1] + indices + 1, device)
        sums.view(-1).scatter_add_(0, cells, to_device(weights[entries.values], device))
        return columns.sum_features(facts, to_device(weights, device), to_device(slots, device), sums)

    @cached_property
    def _fact_entries(self) -> IntArray:
        return np.arange(self.content.facts.nnz)

    def compute_features(self, contexts: Profiles, popularity: Tensor) -> tuple[Tensor, Tensor]:
        """Return each item's rarity, coldness and `pair_means`, and each profile's size and mean popularity."""
        item_features = torch.column_stack([1 / (1 + popularity), popularity == 0, self.pair_means])
        rows, items = to_tensor_index(contexts.items, popularity.device)
        sizes = to_device(contexts.items.lengths, popularity.device).float()
        popularity_sums = torch.zeros_like(sizes).scatter_add_(0, rows, popularity[items].log1p())
        return item_features, torch.stack([sizes.log1p(), popularity_sums / sizes.clamp(min=1)], 1)

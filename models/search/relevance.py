"""The relevance of each item to a description, such as a plot or a use, and to example items.

A relevance is the cosine of two sentence vectors, plus a weighted share of the words or genres in common. The weights
were chosen on the development half of `benchmarks/requests`.
"""

from collections.abc import Iterable, Sequence
from functools import cached_property

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from graphstore.snapshot import BoolArray, FloatArray
from models.explanation.facts import CatalogueFacts
from models.parsing.types import Topic, TopicKind
from models.search.item_vectors import LiveItemVectors

_OWN_WORD_WEIGHT, _REVIEW_WORD_WEIGHT = 0.1, 0.2  # a word of the item's own text gets both
_WORD_FACTOR_WITHOUT_ENCODER = 3
_MAX_WORDS = 32  # of a description
_EXAMPLE_COSINE_WEIGHT, _EXAMPLE_GENRE_WEIGHT = 0.3, 0.15
_MAX_EXAMPLES = 4  # only the most recent count


class RelevanceIndex:
    """A scorer of one catalogue's items. Without `vectors`, only shared words and genres count."""

    def __init__(self, facts: CatalogueFacts, vectors: LiveItemVectors | None) -> None:
        self._facts, self._vectors = facts, vectors

    def score_description(self, description: str, content_words: Sequence[str]) -> FloatArray:
        """Return `[item_count]`: the relevance to `description`, whose distinct `content_words` are given."""
        topics = [Topic(TopicKind.WORD, word) for word in content_words[-_MAX_WORDS:]]
        own_share, any_share = (
            self._compute_share(self._facts.match_items(topic, is_broad_match=includes_reviews) for topic in topics)
            for includes_reviews in (False, True)
        )
        word_scores = _OWN_WORD_WEIGHT * own_share + _REVIEW_WORD_WEIGHT * any_share
        if not self._vectors:
            return _WORD_FACTOR_WITHOUT_ENCODER * word_scores
        return word_scores + self._multiply_table(torch.from_numpy(self._vectors.encode_description(description)))

    def score_examples(self, examples: Sequence[int]) -> FloatArray:
        """Return `[item_count]`: how much each item is about the same as the items `examples`, on average."""
        facts, scores = self._facts, []
        for item in examples[-_MAX_EXAMPLES:]:
            genres = {node for relation, node in facts.get_item_facts(item) if facts.is_genre_relation[relation]}
            masks = (facts.match_items(Topic(TopicKind.GENRE, "", frozenset([node]))) for node in sorted(genres))
            cosines = self._compare_item(item) if self._vectors else np.float32(0)
            scores.append(_EXAMPLE_GENRE_WEIGHT * self._compute_share(masks) + _EXAMPLE_COSINE_WEIGHT * cosines)
        return np.asarray(np.mean(scores, axis=0), np.float32)

    def _compute_share(self, masks: Iterable[BoolArray]) -> FloatArray:
        """Return `[item_count]`: the share of `masks` that have each item, weighted by inverse document frequency."""
        shares, total_weight = np.zeros(self._facts.graph.items, np.float32), 1e-6
        for mask in masks:
            weight = self._facts.compute_rarity(int(np.count_nonzero(mask)))
            shares += np.float32(weight) * mask
            total_weight += weight
        return shares / np.float32(total_weight)

    def _compare_item(self, item: int) -> FloatArray:
        """Return the cosines with what distinguishes `item` from the mean item, or zeros if it has no text."""
        vector = self._table[item]
        return self._multiply_table(functional.normalize(vector - self._mean_vector, dim=0).half() * vector.any())

    @cached_property
    def _table(self) -> Tensor:
        assert self._vectors
        return self._vectors.build_table(self._facts.graph)

    @cached_property
    def _mean_vector(self) -> Tensor:
        return self._table.mean(0).float()

    def _multiply_table(self, vector: Tensor) -> FloatArray:
        cosines: FloatArray = (self._table @ vector).float().numpy()
        return cosines

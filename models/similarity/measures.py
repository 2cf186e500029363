"""The measures that `ItemSimilarity` combines. Each compares one item with the entire catalogue."""

from collections.abc import Sequence
from typing import Protocol

import numpy as np
import torch
from scipy import sparse

from graphstore.snapshot import FloatArray, Graph, Ragged
from graphstore.snapshot.ragged import HalfArray
from models.explanation.baskets import Baskets
from models.features.item_content import centre_vectors
from models.features.item_facts import group_facts_by_item
from models.matrices import Matrix, build_selection_matrix, build_weighted_matrix

_BASKET_SHRINKAGE = 20  # baskets, added to the variance of each item's count
_MIN_COSINE_FRACTION = 0.01  # keeps the similarity positive for items that share fewer baskets than chance predicts
_WORD_POSITION_EXPONENT = -0.3  # the title's words come first, and say more than the description's


class Measure(Protocol):
    """A similarity from 0, for items that have nothing in common, to 1."""

    def compare_item(self, item: int) -> FloatArray:
        """Return the similarity of `item` to each item, `[item_count]`."""

    def build_features(self) -> Matrix | FloatArray:
        """Return `[item_count, feature_count]`, whose rows' dot products approximate the similarities."""


class BasketMeasure:
    """The correlation (phi coefficient) of two items' occurrences in baskets, shrunk for rare items.

    Unlike the cosine, it discounts the baskets that two popular items share by chance.
    """

    def __init__(self, baskets: Sequence[Baskets], item_count: int) -> None:
        self._baskets, self._item_count = baskets, item_count
        counts = sum((kind.count_by_item(item_count) for kind in baskets), np.zeros(item_count)).astype(np.float32)
        basket_count = sum(int(np.count_nonzero(kind.items.lengths)) for kind in baskets)
        self._counts, self._frequencies = counts, counts / max(basket_count, 1)
        self._scales = (counts * (1 - self._frequencies) + _BASKET_SHRINKAGE) ** -0.5

    def compare_item(self, item: int) -> FloatArray:
        shared_counts = np.zeros(self._item_count, np.float32)
        for kind in self._baskets:
            shared_counts += kind.count_shared(item, self._item_count)
        excess = np.maximum(
            shared_counts - self._counts[item] * self._frequencies, _MIN_COSINE_FRACTION * shared_counts
        )
        return np.asarray(excess * self._scales * self._scales[item], np.float32)

    def build_features(self) -> Matrix:
        blocks = [kind.select_items(range(self._item_count)) for kind in self._baskets]
        incidence = sparse.hstack([Matrix((self._item_count, 0), dtype=np.float32), *blocks])
        return Matrix(sparse.diags_array(self._scales) @ incidence)


class FeatureMeasure:
    """The cosine of two items' features, weighted by inverse document frequency (IDF) and shrunk for short rows."""

    def __init__(self, features: Matrix, idf_exponent: float, shrinkage: float) -> None:
        """Take ownership of `features`, `[item_count, feature_count]`, which has no duplicate entries.

        Each row's norm counts `shrinkage` additional features of the highest IDF, so that a single common feature does
        not make two items identical. A feature of only one item is ignored.
        """
        item_count = features.shape[0]
        item_counts = np.bincount(features.indices, minlength=features.shape[1])
        idf = np.log((item_count + 1) / item_counts.clip(min=1)) ** idf_exponent * (item_counts > 1)
        features.data *= idf.astype(np.float32)[features.indices]
        squared_norms = features.power(2).sum(axis=1) + shrinkage * np.log(item_count + 1) ** (2 * idf_exponent)
        features.data *= (squared_norms**-0.5).astype(np.float32).repeat(np.diff(features.indptr))
        features.eliminate_zeros()
        self._features, self._items_by_feature = features, Matrix(features.T)

    def compare_item(self, item: int) -> FloatArray:
        entries = slice(*self._features.indptr[item : item + 2])
        weights, feature_indices = self._features.data[entries], self._features.indices[entries]
        feature_rows = self._items_by_feature[feature_indices]
        similarities = weights @ feature_rows
        return np.asarray(similarities)

    def build_features(self) -> Matrix:
        return self._features


class SentenceMeasure:
    """The amount by which the cosine of two sentence vectors exceeds the first item's mean cosine, scaled to 1."""

    def __init__(self, vectors: HalfArray) -> None:
        self._vectors = vectors

    def compare_item(self, item: int) -> FloatArray:
        vectors = torch.from_numpy(self._vectors)  # unlike NumPy, torch multiplies float16 quickly and without a copy
        cosines = (vectors @ vectors[item]).float().numpy()
        mean = cosines.sum() / max(np.count_nonzero(cosines), 1)  # of the items that have text
        return np.asarray(((cosines - mean) / max(1 - mean, 1e-2)).clip(0, 1) * (cosines > 0), np.float32)

    def build_features(self) -> FloatArray:
        return centre_vectors(self._vectors)


def build_fact_measure(graph: Graph) -> FeatureMeasure:
    """Return the measure of shared neighbours. An item neighbours its own entity, so that a direct link counts."""
    edges = group_facts_by_item(graph)
    neighbours = Ragged(edges.offsets, graph.facts.tail[edges.values])
    features = neighbours.matrix(graph.nodes) + build_selection_matrix(graph.item_entity, graph.nodes)
    features.sum_duplicates()
    features.data[:] = 1
    return FeatureMeasure(Matrix(features), idf_exponent=1.5, shrinkage=1)


def build_word_measure(graph: Graph) -> FeatureMeasure:
    """Return the measure of shared words in titles, genres, descriptions and years."""
    words = graph.item_words
    weights = np.arange(1, words.lengths.max(initial=0) + 1, dtype=np.float32) ** _WORD_POSITION_EXPONENT
    features = build_weighted_matrix(words, weights[words.positions], len(graph.vocabulary))
    return FeatureMeasure(features, idf_exponent=1, shrinkage=0.5)

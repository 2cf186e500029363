"""Vectors that describe items without their interactions: facts, words and sentence vectors."""

from collections.abc import Callable
from functools import cached_property

import numpy as np
import torch
from scipy import sparse
from torch import Tensor

from graphstore.snapshot import FloatArray, Graph, IntArray
from graphstore.snapshot.ragged import HalfArray
from models.features.knowledge_graph import KnowledgeGraph
from models.layers.sparse import Sparse
from models.matrices import Matrix, compute_tf_idf, select_columns

_TEXT_WEIGHT = 0.5  # of the words' and of the sentence vectors' cosine, relative to the facts'


def centre_vectors(vectors: HalfArray | FloatArray) -> FloatArray:
    """Return `vectors`, `[row_count, text_dim]`, less their mean and scaled to length 1. Zero rows stay zero.

    All texts of one catalogue share a direction, which would otherwise dominate their cosines.
    """
    has_text = vectors.any(1, keepdims=True)
    centred = (vectors - vectors.sum(0, dtype=np.float32) / max(int(has_text.sum()), 1)) * has_text
    return np.asarray(centred / np.linalg.norm(centred, axis=1, keepdims=True).clip(min=1e-6), np.float32)


def combine_text_vectors(graph: Graph) -> FloatArray:
    """Return one centred vector of each item's own text and reviews, `[item_count, text_dim]`.

    `text_dim` is 0 without a text encoder.
    """
    if not graph.item_vectors.size:
        return np.zeros((graph.items, 0), np.float32)
    vectors = centre_vectors(graph.item_vectors)
    return centre_vectors(vectors + centre_vectors(graph.review_vectors)) if graph.review_vectors.any() else vectors


def compute_word_weights(graph: Graph) -> Matrix:
    """Return TF-IDF weights of each item's own words and review words, `[item_count, word_count]`."""
    word_count = len(graph.vocabulary)
    return compute_tf_idf(Matrix(graph.item_words.matrix(word_count) + graph.review_words.matrix(word_count)))


class ItemContent:
    """The items' content as unit vectors, each `[item_count, feature_count]` and computed at its first use."""

    def __init__(self, graph: Graph) -> None:
        self._graph = graph

    @cached_property
    def facts(self) -> Matrix:
        """Return TF-IDF weights of each item's neighbours in the knowledge graph."""
        return compute_tf_idf(KnowledgeGraph(self._graph, 2).build_item_features())

    @cached_property
    def items_by_fact(self) -> Matrix:
        """Return the transpose of `facts`."""
        return Matrix(self.facts.T)

    @cached_property
    def text_vectors(self) -> Tensor:
        """Return the sentence vectors, on the CPU."""
        return torch.from_numpy(combine_text_vectors(self._graph))

    @cached_property
    def _facts_and_words(self) -> Matrix:
        words = compute_word_weights(self._graph)
        return Matrix(sparse.hstack([self.facts, words * np.float32(_TEXT_WEIGHT**0.5)]))

    def compute_similarities(self, row_items: IntArray, column_items: IntArray) -> Tensor:
        """Return the weighted sum of the cosines of all content, `[len(row_items), len(column_items)]`."""
        features, vectors = self._facts_and_words, self.text_vectors
        similarities = torch.from_numpy((features[row_items] @ features[column_items].T).toarray())
        return similarities.addmm_(vectors[row_items], vectors[column_items].T, alpha=_TEXT_WEIGHT)

    def make_similarity_product(self, column_items: IntArray, matrix: Tensor) -> Callable[[IntArray], Tensor]:
        """Return a function of `row_items` that equals `compute_similarities(row_items, column_items) @ matrix`.

        It multiplies `matrix` by the columns' features first, so a row costs time in proportion to its feature count.
        """
        features, vectors = self._facts_and_words, self.text_vectors.to(matrix.device)
        features = select_columns(features, features[column_items].sum(axis=0) > 0)
        feature_product = Sparse(Matrix(features[column_items].T)) @ matrix
        vector_product = _TEXT_WEIGHT * vectors[column_items].T @ matrix
        return lambda items: (Sparse(features[items]) @ feature_product).addmm_(vectors[items], vector_product)

"""The inverted index against dense products."""

import numpy as np
import pytest
import torch

from graphstore.snapshot import Ragged
from models.matrices import Matrix, build_weighted_matrix
from models.tensors.inverted_index import InvertedIndex


@pytest.mark.parametrize("densities", [[0.9, 0.005, 0.3, 0.01, 0], [0.005] * 5, [0.5] * 5])
@pytest.mark.parametrize("queries", [[[], [0, 1, 1, 0, 4], [3], [2, 3], []], [[]]])
def test_products_equal_dense_ones_for_common_and_rare_features(densities, queries):
    rng = np.random.default_rng(0)
    features = (rng.normal(size=(400, 5)) * (rng.random((400, 5)) < densities)).astype(np.float32)
    index, rows = InvertedIndex(Matrix(features), torch.device("cpu")), Ragged.from_lists(queries)
    weights = rng.normal(size=len(rows.values)).astype(np.float32)
    dense_queries = build_weighted_matrix(rows, weights, 5).toarray()
    np.testing.assert_allclose(index.match_features(rows, weights), dense_queries @ features.T, atol=1e-5)
    np.testing.assert_allclose(index.match_items(rows, weights), dense_queries @ features[:5] @ features.T, atol=1e-5)

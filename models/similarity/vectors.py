"""Dense item vectors: a truncated singular value decomposition (SVD) of the features that `ItemSimilarity` compares."""

import numpy as np
from scipy import linalg

from graphstore.snapshot import FloatArray
from models.matrices import Matrix
from models.similarity.item_similarity import TERMS, ItemSimilarity

_MAX_DIMENSION = 256
_POWER_ITERATIONS = 2
_COLUMNS_PER_CHUNK = 64  # bounds the intermediate `[feature_count, column_count]` products
_MIN_RELATIVE_EIGENVALUE = 1e-5  # smaller ones are rounding errors of float32


def factorize_similarity(similarity: ItemSimilarity) -> FloatArray:
    """Return unit vectors `[item_count, min(item_count, 256)]` whose dot products rank items like `similarity`.

    An item that has no feature gets a zero vector. This is a randomized SVD with a fixed seed, so its cost is linear in
    the number of items and features.
    """
    blocks: list[Matrix | FloatArray] = [measure.build_features() for measure in similarity.measures.values()]
    # A dot product cannot apply a term's exponent, which shrinks the term. Dividing by it has a similar effect.
    weights = [TERMS[name].weight / TERMS[name].exponent for name in similarity.measures]

    def multiply_by_gram_matrix(vectors: FloatArray) -> FloatArray:
        products = np.zeros(vectors.shape, np.float32)
        for start in range(0, vectors.shape[1], _COLUMNS_PER_CHUNK):
            columns = slice(start, start + _COLUMNS_PER_CHUNK)
            chunk = np.ascontiguousarray(vectors[:, columns])
            for weight, block in zip(weights, blocks, strict=True):
                products[:, columns] += block @ (weight * (block.T @ chunk))
        return products

    item_count = blocks[0].shape[0]
    basis = np.random.default_rng(0).standard_normal((item_count, min(item_count, _MAX_DIMENSION)), np.float32)
    for _ in range(_POWER_ITERATIONS):
        basis = linalg.qr(multiply_by_gram_matrix(basis), mode="economic", overwrite_a=True)[0]
    products = multiply_by_gram_matrix(basis)
    eigenvalues, rotation = np.linalg.eigh(basis.T @ products)
    eigenvalues[eigenvalues <= _MIN_RELATIVE_EIGENVALUE * eigenvalues[-1]] = np.inf
    vectors = products @ (rotation / np.sqrt(eigenvalues))[:, ::-1]  # the strongest direction first
    return np.asarray(vectors / np.linalg.norm(vectors, axis=1, keepdims=True).clip(min=1e-20), np.float32)
